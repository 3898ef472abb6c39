//! The store's thread. Whatever gathers while one commit is being written goes into the next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use msmq_proto::mqqb::{LaneId, Progress, Server};
use msmq_proto::{Address, AddressKind, Class, Computer};

use super::batch::Batch;
use super::disk::{Disk, Failure};
use super::outbox_tables::{self, Destination};
use super::spool::{Arrival, Endings, Spool};
use super::{List, StoreError, inbox_tables};
use crate::Event;
use crate::host::{Endpoint, Node};
use crate::inbox::cost;

/// How much of a destination's backlog is in memory. What has ended counts until that is on disk,
/// so that a restart loads every message that can still be acknowledged.
const LOADED_MESSAGES: usize = 4096;
const LOADED_BYTES: usize = 32 * 1024 * 1024;
/// The pause before what could not be written is tried again.
const RETRY: Duration = Duration::from_secs(1);

/// What the home server calls itself, and where it is now.
pub(crate) type Home = Option<(Computer, Server)>;

pub(super) struct Worker {
    node: Node,
    disk: Disk,
    home: Home,
    patience: Duration,
    outboxes: HashMap<Address, Outbound>,
    /// By inbox, the place of the last message that was loaded.
    loaded: HashMap<Arc<str>, u64>,
    /// The inboxes as the disk has them.
    declared: Vec<(String, bool)>,
}

struct Outbound {
    destination: Destination,
    lane: LaneId,
    /// Ticket, size, and whether the disk knows that it is confirmed.
    loaded: VecDeque<(u64, usize, bool)>,
    newest: u64,
}

/// The worker runs only for a client that has a spool.
fn with_spool<R: Default>(endpoint: &mut Endpoint, act: impl FnOnce(&mut Spool) -> R) -> R {
    endpoint.host.spool.as_deref_mut().map(act).unwrap_or_default()
}

impl Worker {
    /// Opens the store and puts what it holds back in place, before any connection is accepted.
    pub(super) fn start(
        node: Node,
        folder: &std::path::Path,
        home: Home,
        patience: Duration,
    ) -> Result<(), crate::Error> {
        let now = node.clock().now().unix;
        let mut disk =
            Disk::open(folder, now, |t| outbox_tables::prepare(t).and(inbox_tables::prepare(t)))?;
        // Only tidying, which a full disk must not turn into a failure to open.
        let _tidied =
            disk.write(|transaction, _| inbox_tables::forget_old_positions(transaction, now));
        let (declared, senders, destinations) = disk.read(|t| {
            Ok((
                inbox_tables::queues(t)?,
                inbox_tables::senders(t)?,
                outbox_tables::destinations(t)?,
            ))
        })?;
        node.with(|endpoint| {
            endpoint.restore_history(&senders.ids, &senders.positions);
            let spilled = declared.iter().map(|(path, _)| path.as_str().into()).collect();
            let inherited = senders.ids.into_iter().collect();
            endpoint.host.spool = Some(Box::new(Spool { spilled, inherited, ..Spool::default() }));
            let mut open = |(path, kind): &(String, bool)| {
                endpoint.host.queues.open(&format!(r".\{path}"), *kind).map(drop)
            };
            declared.iter().try_for_each(&mut open)
        })?;

        let (outboxes, loaded) = Default::default();
        let mut worker =
            Self { node: node.clone(), disk, home, patience, outboxes, loaded, declared };
        node.with(|endpoint| worker.track(endpoint, destinations));
        worker.load()?;
        let thread = thread::Builder::new().name("msmq-store".to_owned()).spawn(|| worker.run());
        let thread = thread
            .map_err(|e| StoreError::Disk { folder: folder.to_owned(), source: Arc::new(e) })?;
        node.with(|endpoint| {
            with_spool(endpoint, |spool| spool.worker = Some(thread.thread().clone()))
        });
        thread.thread().unpark();
        Ok(())
    }

    fn run(mut self) {
        let (node, mut retry_at) = (self.node.clone(), Instant::now());
        loop {
            let (batch, stopping) =
                node.with(|endpoint| self.gather(endpoint, Instant::now() >= retry_at));
            let idle = batch.is_empty();
            let written = if idle { Ok(()) } else { self.commit(batch) };
            let result = written.and(self.load());
            if let Err(error) = &result {
                tracing::error!(%error, "the store failed; trying again");
                retry_at = Instant::now() + RETRY;
            }
            node.with(|endpoint| {
                if !idle || result.is_err() {
                    let before = with_spool(endpoint, |spool| {
                        std::mem::replace(&mut spool.status.store_error, result.clone().err())
                    });
                    if let (None, Err(error)) = (before, result) {
                        let _unheard = endpoint.host.events.send(Event::StoreFailed(error));
                    }
                }
                endpoint.host.progress.raise();
            });
            match retry_at.checked_duration_since(Instant::now()) {
                _ if stopping => break,
                Some(pause) => thread::park_timeout(pause),
                None if idle => thread::park(),
                None => {}
            }
        }
        drop(self);
        // Whatever still waits gets `Closed`.
        let _dropped_unlocked = node.with(|endpoint| {
            with_spool(endpoint, |spool| {
                spool.worker = None;
                (
                    std::mem::take(&mut spool.stopped),
                    std::mem::take(&mut spool.pages),
                    std::mem::take(&mut spool.endings),
                )
            })
        });
    }

    /// `retry` is whether what has failed before, and what nobody waits for, may be tried now.
    fn gather(&self, endpoint: &mut Endpoint, retry: bool) -> (Batch, bool) {
        let (mut batch, stopping) = with_spool(endpoint, |spool| {
            (
                Batch { requests: std::mem::take(&mut spool.requests), ..Batch::default() },
                spool.stopping,
            )
        });
        let awaited = with_spool(endpoint, |spool| !spool.endings.acknowledgers.is_empty());
        if !(retry || stopping || awaited) {
            return (batch, false);
        }
        (batch.arrivals, batch.endings) = with_spool(endpoint, |spool| {
            (std::mem::take(&mut spool.arrivals), std::mem::take(&mut spool.endings))
        });
        batch.declare = Some(endpoint.host.queues.all()).filter(|all| *all != self.declared);
        for (to, outbox) in &self.outboxes {
            for &(ticket, _, confirmed) in outbox.loaded.iter() {
                match endpoint.progress(outbox.lane, ticket) {
                    Progress::Waiting => {}
                    Progress::Confirmed if confirmed => {}
                    progress => batch.progress.push((to.clone(), ticket, progress)),
                }
            }
            let wanted = endpoint.wanted_permit(outbox.lane).filter(|_| !stopping);
            batch.permits.extend(wanted.map(|ticket| (to.clone(), ticket)));
        }
        (batch, stopping)
    }

    fn commit(&mut self, mut batch: Batch) -> Result<(), StoreError> {
        let (node, now) = (self.node.clone(), self.node.clock().now());
        let error =
            match self.disk.write(|transaction, meta| batch.write(transaction, meta, now.unix)) {
                Ok((answers, destinations)) => {
                    node.with(|endpoint| self.apply(endpoint, &batch, destinations));
                    batch
                        .requests
                        .into_iter()
                        .zip(answers)
                        .for_each(|((_, to), answer)| _ = to.send(answer));
                    batch.endings.acknowledgers.into_iter().for_each(|to| _ = to.send(Ok(())));
                    return Ok(());
                }
                Err(error) => error,
            };
        let had_additions = batch.has_additions();
        batch.requests.drain(..).for_each(|(_, to)| _ = to.send(Err(error.clone())));
        // Their senders still have these, and are held back until they are written.
        let arrivals = std::mem::take(&mut batch.arrivals);
        node.with(|endpoint| {
            with_spool(endpoint, |spool| drop(spool.arrivals.splice(..0, arrivals)))
        });
        if had_additions && !batch.is_empty() {
            return self.commit(batch).and(Err(error));
        }
        let Endings { removals, acknowledgers, failures, acks } = batch.endings;
        acknowledgers.into_iter().for_each(|to| _ = to.send(Err(error.clone())));
        node.with(|endpoint| {
            with_spool(endpoint, |spool| {
                spool.endings.removals.extend(removals);
                spool.endings.failures.extend(failures);
                spool.endings.acks.extend(acks);
            });
        });
        Err(error)
    }

    /// Acts on a batch that is on disk.
    fn apply(&mut self, endpoint: &mut Endpoint, batch: &Batch, destinations: Vec<Destination>) {
        let now = self.node.clock().now();
        for Arrival { message, peer, .. } in &batch.arrivals {
            endpoint.acknowledge(message, *peer, Class::ACK_REACH_QUEUE, now);
            endpoint.settle(message);
            with_spool(endpoint, |spool| spool.unwritten -= cost(message));
        }
        endpoint.relieve();
        batch.endings.acks.iter().for_each(|id| endpoint.settle_ack(*id));
        self.declared = batch.declare.clone().unwrap_or_else(|| std::mem::take(&mut self.declared));

        let progress: HashMap<u64, Progress> =
            batch.progress.iter().map(|(_, t, p)| (*t, *p)).collect();
        for outbox in self.outboxes.values_mut().filter(|_| !progress.is_empty()) {
            outbox.loaded.retain_mut(|(ticket, _, confirmed)| {
                *confirmed |= progress.contains_key(ticket);
                progress.get(ticket) != Some(&Progress::Gone)
            });
        }
        self.track(endpoint, destinations);
    }

    /// Takes note of destinations as they now are on disk, and gives each a lane while it needs one.
    fn track(&mut self, endpoint: &mut Endpoint, destinations: Vec<Destination>) {
        for destination in destinations {
            let to = destination.address.clone();
            let outbox = self.outboxes.entry(to.clone()).or_insert_with(|| {
                let is_home = |(name, _): &&(Computer, Server)| match to.kind() {
                    AddressKind::Direct { computer, .. } => {
                        computer.host().eq_ignore_ascii_case(&name.host())
                    }
                    _ => false,
                };
                // The home server may have moved since the message was stored.
                let server = self
                    .home
                    .as_ref()
                    .filter(is_home)
                    .map_or(&destination.server, |home| &home.1)
                    .clone();
                let lane =
                    endpoint.open_stored_lane(server, &to, self.disk.meta.identity, self.patience);
                Outbound {
                    destination: destination.clone(),
                    lane,
                    loaded: VecDeque::new(),
                    newest: 0,
                }
            });
            outbox.destination = destination;
            endpoint.permit(outbox.lane, outbox.destination.permitted, self.node.clock().now());
            if outbox.destination.messages == 0 {
                endpoint.release_lane(outbox.lane);
                self.outboxes.remove(&to);
            }
        }
        with_spool(endpoint, |spool| {
            spool.lanes = self.outboxes.values().map(|outbox| outbox.lane).collect();
            spool.status.waiting =
                self.outboxes.values().map(|outbox| outbox.destination.messages).sum();
        });
    }

    /// Brings messages from the disk into the lanes and inboxes that have room, and answers readers.
    fn load(&mut self) -> Result<(), StoreError> {
        let Self { node, disk, outboxes, loaded, .. } = self;
        let pages =
            node.with(|endpoint| with_spool(endpoint, |spool| std::mem::take(&mut spool.pages)));
        for (list, after, answer) in pages {
            let _unwanted = answer.send(disk.read(|t| outbox_tables::page(t, list, after)));
        }
        disk.read(|transaction| {
            outboxes.values_mut().try_for_each(|outbox| outbox.load(transaction, node))?;
            let spilled = node.with(|endpoint| with_spool(endpoint, |spool| spool.spilled.clone()));
            for path in spilled {
                load_inbox(transaction, node, &path, loaded.entry(Arc::clone(&path)).or_default())?;
            }
            let count = |list| outbox_tables::count(transaction, list);
            let counts = (count(List::DeadLetters)?, count(List::Unconfirmed)?);
            node.with(|e| {
                with_spool(e, |spool| {
                    (spool.status.dead_letters, spool.status.unconfirmed) = counts
                })
            });
            Ok(())
        })
    }
}

impl Outbound {
    fn load(&mut self, transaction: &redb::ReadTransaction, node: &Node) -> Result<(), Failure> {
        let (mut count, mut bytes) =
            (self.loaded.len(), self.loaded.iter().map(|(_, size, _)| size).sum::<usize>());
        if count as u64 == self.destination.messages {
            return Ok(());
        }
        let has_room = |size| {
            let room = count < LOADED_MESSAGES && bytes < LOADED_BYTES;
            (count, bytes) = (count + 1, bytes + size);
            room
        };
        let messages = outbox_tables::load(transaction, &self.destination, self.newest, has_room)?;
        node.with(|endpoint| {
            let now = node.clock().now();
            for (message, kept) in messages {
                self.loaded.push_back((kept.ticket, kept.size, kept.confirmed));
                self.newest = kept.ticket;
                endpoint.restore(self.lane, message, &kept, now);
            }
        });
        Ok(())
    }
}

fn load_inbox(
    transaction: &redb::ReadTransaction,
    node: &Node,
    path: &Arc<str>,
    loaded: &mut u64,
) -> Result<(), Failure> {
    let mut room = node.with(|endpoint| endpoint.host.queues.room(path));
    let has_room = |message: &_| {
        let left = room;
        room = left.saturating_sub(cost(message));
        left > 0
    };
    let (items, more) = inbox_tables::load(transaction, path, *loaded, has_room)?;
    *loaded = items.last().map_or(*loaded, |item| item.place);
    node.with(|endpoint| {
        endpoint.host.queues.restore(path, items);
        with_spool(endpoint, |spool| {
            if !more && !spool.arrivals.iter().any(|arrival| arrival.path == *path) {
                spool.spilled.remove(path);
            }
        });
    });
    Ok(())
}
