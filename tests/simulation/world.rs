//! A client, a server and its consumers, which steps act on.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use msmq_proto::mqqb::{AckTiming, Config, Confirm};
use msmq_proto::{Message, Mode};
use uuid::Uuid;

use super::ledger::{self, Ledger};
use super::program::{Gate, NAMES, ORDERED, PLAIN, Program, Told};
use super::step::{Batch, Step, Who, one_of};
use crate::pair::{Pair, Side};

const MINUTE: Duration = Duration::from_secs(60);

pub struct World {
    pair: Pair<Program>,
    ledger: Ledger,
    rng: Rng,
    trace: bool,
}

fn config(rng: &mut Rng, adopt_sequences: bool) -> Config {
    Config {
        guid: Uuid::from_u128(rng.u128(..)),
        window: one_of(rng, [1, 2, 3, 8, 64, 64]),
        timing: one_of(rng, [AckTiming::Prompt, AckTiming::Slow]),
        adopt_sequences,
        report_discards: adopt_sequences || rng.bool(),
        ..Config::default()
    }
}

impl World {
    pub fn new(mut rng: Rng, trace: bool) -> Self {
        let stores = rng.bool();
        let (client, server) = (config(&mut rng, true), config(&mut rng, !stores));
        if trace {
            println!("client: {client:?}\nserver: {server:?}\nstores: {stores}");
        }
        let mut pair = Pair::<Program>::between(client, server);
        let host = &mut pair.server.endpoint.host;
        (host.stores, host.budget) = (stores, one_of(&mut rng, [None, None, Some(2), Some(20)]));
        Self { pair, ledger: Ledger::default(), rng, trace }
    }

    pub fn take(&mut self, step: Step) {
        if self.trace {
            println!("{:9.3?} {step:?}", self.pair.elapsed);
        }
        let (now, pair) = (self.pair.now(), &mut self.pair);
        let (links, server) = (pair.links.len(), &mut pair.server.endpoint);
        match step {
            Step::Send(batch) => self.send(batch),
            Step::Wait(time) => pair.run_for(time),
            Step::Receive(count) => {
                let Program { ready, lent, .. } = &mut server.host;
                lent.extend(ready.drain(..count.min(ready.len())));
            }
            Step::Ack { index, count } => {
                for _ in 0..count.min(server.host.lent.len()) {
                    let message = server.host.lent.remove(index % server.host.lent.len());
                    server.settle(&message);
                    self.ledger.consumed(&message);
                }
                server.relieve();
            }
            Step::Drop { index } => {
                let Program { ready, lent, .. } = &mut server.host;
                index
                    .checked_rem(lent.len())
                    .into_iter()
                    .for_each(|i| ready.push_front(lent.remove(i)));
            }
            Step::Allow(who, bytes) => self.side(who).allowance = bytes,
            Step::Delay { .. } | Step::Cut { .. } | Step::HalfCut { .. } if links == 0 => {}
            Step::Delay { link, to, delayed } => {
                pair.links[link % links][to as usize].delayed = delayed
            }
            Step::Cut { link } => pair.cut_link(link % links),
            Step::HalfCut { link, at } => {
                let side = [&mut pair.client, &mut pair.server].into_iter().nth(at as usize);
                side.unwrap().close(&mut pair.links[link % links][at as usize], now);
            }
            Step::Reachable(reachable) => pair.reachable = reachable,
            Step::Restart(who) => self.restart(who),
            Step::Gate(queue, gate) => {
                server.host.gates[queue] = gate;
                server.relieve();
            }
            Step::Window(window) => server.set_window(window),
            Step::Withdraw => self.withdraw(),
        }
        // Now and then, the next step comes before the drivers have had their turn.
        if self.rng.u8(..5) > 0 {
            self.pair.run();
        }
        self.audit();
    }

    /// Stops the faults, and checks that everything settles, nothing is lost, and all works again.
    pub fn finish(mut self) -> BTreeMap<&'static str, usize> {
        self.pair.links.iter_mut().flatten().for_each(|end| end.delayed = false);
        [Who::Client, Who::Server].into_iter().for_each(|who| self.take(Step::Allow(who, None)));
        [PLAIN, ORDERED].into_iter().for_each(|queue| self.take(Step::Gate(queue, Gate::Open)));
        self.take(Step::Reachable(true));
        self.settle();
        self.ledger.close();

        // An unanswered confirmation holds back the next for up to an hour.
        self.take(Step::Wait(60 * MINUTE));
        let first = self.ledger.next_tag();
        for (queue, mode) in
            [(PLAIN, Mode::Express), (PLAIN, Mode::Recoverable), (ORDERED, Mode::Transactional)]
        {
            for confirm in [Confirm::Queued, Confirm::Transferred] {
                let (timeout, lifetime) = (Some(10 * MINUTE), None);
                self.take(Step::Send(Batch {
                    queue,
                    count: 2,
                    size: 1,
                    mode,
                    confirm,
                    timeout,
                    lifetime,
                }));
            }
        }
        self.settle();
        self.ledger.all_went_well(first);

        self.take(Step::Wait(10 * MINUTE));
        assert!(self.pair.links.is_empty(), "a connection stays open with nothing to do");
        self.ledger.seen
    }

    /// Has consumers ack whatever comes, until neither side holds anything.
    fn settle(&mut self) {
        let mut pause = Duration::from_secs(1);
        loop {
            self.take(Step::Receive(usize::MAX));
            let came = !self.pair.server.endpoint.host.lent.is_empty();
            self.take(Step::Ack { index: 0, count: usize::MAX });
            pause = if came { Duration::from_secs(1) } else { 2 * pause };
            self.take(Step::Wait(pause));
            if self.pair.held() == 0 && self.pair.server.endpoint.host.ready.is_empty() {
                return;
            }
            assert!(pause < 60 * MINUTE, "{} messages never settle", self.pair.held());
        }
    }

    fn side(&mut self, who: Who) -> &mut Side<Program> {
        match who {
            Who::Client => &mut self.pair.client,
            Who::Server => &mut self.pair.server,
        }
    }

    fn send(&mut self, batch: Batch) {
        self.pair.aim_at(NAMES[batch.queue]);
        for index in 0..batch.count {
            let tag = self.ledger.next_tag();
            let mut message =
                Message::new(ledger::body(tag, batch.size)).application_tag(tag as u32);
            (message.mode, message.time_to_reach_queue) = (batch.mode, batch.lifetime);
            let place = (index == 0, index + 1 == batch.count);
            let ticket = self.pair.submit_part(message, place, batch.confirm, batch.timeout);
            self.ledger.submitted(self.pair.client.endpoint.id_of(ticket), batch);
        }
    }

    fn withdraw(&mut self) {
        let (now, client) = (self.pair.now(), &mut self.pair.client.endpoint);
        for lane in client.lanes().collect::<Vec<_>>() {
            client.withdraw(lane, u64::MAX, now.instant);
        }
    }

    /// The other side may take a while to notice.
    fn restart(&mut self, who: Who) {
        let (now, pair) = (self.pair.now(), &mut self.pair);
        match who {
            Who::Client => {
                pair.links.iter_mut().for_each(|[near, _]| pair.client.close(near, now));
                // That tells the ledger which messages were in the client's memory.
                self.withdraw();
                self.audit();
                self.pair.client = Side::new(config(&mut self.rng, true), now);
            }
            Who::Server if pair.server.endpoint.host.stores => {
                pair.server.endpoint.halt(now);
                pair.links.iter_mut().for_each(|[_, far]| pair.server.close(far, now));
                pair.server.endpoint.resume(now);
                let Program { ready, lent, .. } = &mut pair.server.endpoint.host;
                ready.extend(lent.drain(..));
                let express = ready.iter().filter(|message| message.mode() == Mode::Express);
                express.for_each(|message| self.ledger.forgotten(message));
                ready.retain(|message| message.mode() != Mode::Express);
            }
            Who::Server => {
                pair.links.iter_mut().for_each(|[_, far]| pair.server.close(far, now));
                let new = Side::new(config(&mut self.rng, true), now);
                let old = std::mem::replace(&mut pair.server, new).endpoint.host;
                pair.server.endpoint.host.budget = old.budget;
                old.ready
                    .iter()
                    .chain(&old.lent)
                    .for_each(|message| self.ledger.forgotten(message));
                self.ledger.new_life();
            }
        }
        if self.rng.bool() {
            self.pair.cut();
        }
    }

    /// Enters in the ledger what the server has done, and then what the client has made of it.
    fn audit(&mut self) {
        let (server, client) = (&mut self.pair.server.endpoint, &mut self.pair.client.endpoint);
        let sender = client.id_of(0).source;
        for told in server.host.told.drain(..).chain(client.host.told.drain(..)) {
            if self.trace {
                println!("{:12}{told}", "");
            }
            match told {
                Told::Admitted(message) => self.ledger.admitted(&message),
                Told::Discarded(message, why) => self.ledger.discarded(&message, why),
                Told::Outcome(outcome) => self.ledger.outcome(sender, outcome),
            }
        }
    }
}
