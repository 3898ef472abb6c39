//! One commit's worth of changes, and writing them to the tables.

use msmq_proto::mqqb::Progress;
use msmq_proto::{Address, MessageId};
use redb::WriteTransaction;

use super::disk::{Failure, Meta};
use super::outbox_tables::{Destination, Writer};
use super::spool::{Answer, Arrival, Endings, Request};
use super::{StoreError, inbox_tables};

#[derive(Default)]
pub(super) struct Batch {
    pub(super) requests: Vec<(Request, Answer<MessageId>)>,
    pub(super) arrivals: Vec<Arrival>,
    pub(super) declare: Option<Vec<(String, bool)>>,
    pub(super) endings: Endings,
    pub(super) progress: Vec<(Address, u64, Progress)>,
    pub(super) permits: Vec<(Address, u64)>,
}

type Written = (Vec<Result<MessageId, StoreError>>, Vec<Destination>);

impl Batch {
    pub(super) fn has_additions(&self) -> bool {
        !self.requests.is_empty() || !self.arrivals.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        let Endings { removals, acknowledgers, acks, .. } = &self.endings;
        !self.has_additions()
            && self.declare.is_none()
            && removals.len()
                + acknowledgers.len()
                + acks.len()
                + self.progress.len()
                + self.permits.len()
                == 0
    }

    pub(super) fn write(
        &self,
        transaction: &WriteTransaction,
        meta: &mut Meta,
        now: u32,
    ) -> Result<Written, Failure> {
        let mut outbox = Writer::new(transaction)?;
        for (to, ticket, progress) in &self.progress {
            match progress {
                Progress::Gone => outbox.remove(to, *ticket, self.endings.failures.get(ticket))?,
                _ => outbox.confirm(*ticket)?,
            }
        }
        self.permits.iter().try_for_each(|(to, ticket)| outbox.permit(to, *ticket))?;
        let answers =
            self.requests.iter().map(|(request, _)| serve(request, &mut outbox, meta, now));
        let answers = answers.collect::<Result<_, _>>()?;

        self.declare.iter().try_for_each(|queues| inbox_tables::declare(transaction, queues))?;
        inbox_tables::remove(transaction, &self.endings.removals)?;
        if !self.arrivals.is_empty() {
            inbox_tables::add(transaction, meta, &self.arrivals, now)?;
        }
        Ok((answers, outbox.finish()?))
    }
}

fn serve(
    request: &Request,
    outbox: &mut Writer<'_>,
    meta: &mut Meta,
    now: u32,
) -> Result<Result<MessageId, StoreError>, Failure> {
    let offer = match *request {
        Request::Add(ref offer) => offer,
        Request::Unlist { id, resend } => {
            let ticket = outbox.unlist(meta, id, resend, now)?;
            return Ok(ticket.map(|ticket| meta.id_of(ticket)).ok_or(StoreError::NotListed(id)));
        }
    };
    let mut first = None;
    for route @ (_, to) in offer.routes.iter() {
        let known = offer.key.as_ref().map(|key| outbox.find_key(to, key)).transpose()?.flatten();
        let ticket = match known {
            Some(ticket) => ticket,
            None => {
                let ticket = outbox.add(meta, route, &offer.messages, offer.confirm, now)?;
                offer.key.iter().try_for_each(|key| outbox.add_key(to, key, ticket, now))?;
                ticket
            }
        };
        first.get_or_insert(meta.id_of(ticket));
    }
    Ok(first.ok_or(StoreError::Closed))
}
