//! R_QMMgmtGetInfo (MS-MQMR 3.1.4.1), for the machine and its local queues.

use msmq_proto::rpc::management::{
    GetInfo, GetInfoResponse, Object, UnionLayout, Variant, machine, queue,
};
use msmq_proto::{Hresult, QueuePath, Suffix};
use msmq_transport::rpc::Caller;

use crate::Reading;
use crate::engine::{Contents, QueueId};
use crate::manager::Manager;

impl Manager {
    pub(super) fn get_info(
        &mut self,
        call: &GetInfo,
        caller: &Caller,
        administrator: bool,
    ) -> GetInfoResponse {
        let values = match &call.object {
            _ if !administrator => {
                self.remote
                    .refuse(caller.user.as_ref(), "management takes an administrator".to_owned());
                Err(Hresult::ACCESS_DENIED)
            }
            Object::Machine => {
                call.properties.iter().map(|id| self.machine_property(*id)).collect()
            }
            Object::Queue(format) => self.resolve(format, caller).and_then(|queue| {
                let values = call.properties.iter().map(|id| self.queue_property(queue, *id));
                let values = values.collect();
                self.forget_if_unused(queue);
                values
            }),
            Object::Session => Err(Hresult::INVALID_PARAMETER),
        };
        let ms_union = self.remote.readings.has(Reading::MsUnion);
        GetInfoResponse {
            result: values.as_ref().err().copied().unwrap_or(Hresult::OK),
            values: values.unwrap_or_else(|_| vec![Variant::Null; call.properties.len()]),
            layout: if ms_union { UnionLayout::MsUnion } else { UnionLayout::Idl },
        }
    }

    fn is_active(&self, id: QueueId, contents: &Contents) -> bool {
        contents.len() > 0 || self.is_open(id)
    }

    fn path_name(&self, contents: &Contents) -> String {
        format!(r"{}\{}", self.name, contents.path)
    }

    fn machine_property(&self, id: u32) -> Result<Variant, Hresult> {
        let queues = self.engine.ordinary();
        Ok(match id {
            machine::ACTIVE_QUEUES => Variant::Strings(
                queues
                    .filter(|(id, contents)| self.is_active(*id, contents))
                    .filter_map(|(id, contents)| match contents.path {
                        QueuePath::Public(_)
                            if self.remote.readings.has(Reading::ActiveQueuesByDirectName) =>
                        {
                            Some(format!("DIRECT=OS:{}", self.path_name(contents)))
                        }
                        _ => Some(self.engine.format_name(id)?.to_string()),
                    })
                    .collect(),
            ),
            machine::PRIVATE_QUEUES => Variant::Strings(
                queues
                    .filter(|(_, contents)| matches!(contents.path, QueuePath::Private(_)))
                    .map(|(_, contents)| self.path_name(contents))
                    .collect(),
            ),
            machine::DIRECTORY_SERVER => Variant::Null,
            machine::CONNECTED => text("CONNECTED"),
            machine::TYPE => text(""),
            machine::BYTES_IN_ALL_QUEUES => Variant::I64(self.engine.bytes as i64),
            _ => return Err(Hresult::ILLEGAL_PROPID),
        })
    }

    fn queue_property(&self, id: QueueId, property: u32) -> Result<Variant, Hresult> {
        let contents = self.engine.get(id).ok_or(Hresult::QUEUE_NOT_FOUND)?;
        let readings = self.remote.readings;
        // So says MQMgmtGetInfo's documentation, though MS-MQMR reads as if the call succeeded.
        if !self.is_active(id, contents) && !readings.has(Reading::IdleQueueAnswers) {
            let not_active = readings.has(Reading::IdleQueueIsNotActive);
            return Err(if not_active { Hresult::QUEUE_NOT_ACTIVE } else { Hresult::ERROR });
        }
        let mut handles = self.remote.handles.values().filter(|handle| handle.queue == id);
        if readings.has(Reading::ExclusiveQueueIsSilent) && handles.any(|handle| handle.exclusive) {
            return Err(Hresult::ERROR);
        }
        let parts = || self.engine.parts(id).filter_map(|part| self.engine.get(part));
        let journal = || parts().find(|part| part.suffix == Some(Suffix::Journal));
        let subqueues = || {
            parts().filter_map(|part| match &part.suffix {
                Some(Suffix::Subqueue(name)) => Some(name.clone()),
                _ => None,
            })
        };
        let count = |count: usize| Variant::U32(u32::try_from(count).unwrap_or(u32::MAX));
        Ok(match property {
            queue::PATH_NAME => text(&self.path_name(contents)),
            queue::FORMAT_NAME => {
                self.engine.format_name(id).map_or(Variant::Null, |name| text(&name.to_string()))
            }
            queue::TYPE => text(match contents.path {
                QueuePath::Private(_) => "PRIVATE",
                QueuePath::Public(_) => "PUBLIC",
                QueuePath::System(_) => "MACHINE",
            }),
            queue::LOCATION => text("LOCAL"),
            queue::TRANSACTIONAL => {
                text(if contents.settings.transactional { "YES" } else { "NO" })
            }
            queue::FOREIGN => text("NO"),
            queue::MESSAGE_COUNT => count(contents.len()),
            queue::BYTES => count(contents.bytes),
            queue::JOURNAL_MESSAGE_COUNT => count(journal().map_or(0, Contents::len)),
            queue::JOURNAL_BYTES => count(journal().map_or(0, |journal| journal.bytes)),
            queue::STATE => text("LOCAL CONNECTION"),
            // These describe outgoing queues and transfers.
            12..=25 => Variant::Null,
            queue::SUBQUEUE_COUNT => count(subqueues().count()),
            queue::SUBQUEUE_NAMES => Variant::Strings(subqueues().collect()),
            _ => return Err(Hresult::ILLEGAL_PROPID),
        })
    }
}

fn text(text: &str) -> Variant {
    Variant::String(text.to_owned())
}
