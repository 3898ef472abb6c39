//! The verification trailer (MS-RPCE 2.2.2.13): inside a sealed request, the client repeats what
//! it said in the unprotected bind.

use super::call::NDR;
use super::ndr::{DecodeError, Reader, Writer};
use super::pdu::{DREP, kind};
use super::{Fault, Interface};

const SIGNATURE: [u8; 8] = [0x8A, 0xE3, 0x13, 0x71, 0x02, 0xF4, 0x36, 0x71];
const BITMASK: u16 = 1;
const CONTEXT: u16 = 2;
const HEADER: u16 = 3;
const END: u16 = 0x4000;
const MUST_PROCESS: u16 = 0x8000;
const SUPPORTS_HEADER_SIGNING: u32 = 1;

/// The most that [`write`] adds.
pub const MAX_LEN: usize = 3 /* padding */ + 8 /* signature */ + 8 /* bitmask */ + 44 /* context */;

pub fn write(out: &mut Writer<'_>, interface: Interface) {
    out.align(4).put(&SIGNATURE);
    out.put(&BITMASK).put(&4u16).put(&SUPPORTS_HEADER_SIGNING);
    out.put(&(CONTEXT | END)).put(&40u16).put(&interface).put(&NDR);
}

/// What the server saw of a request and its bind.
#[derive(Debug, Clone, Copy)]
pub struct Seen {
    pub header_signing: bool,
    pub interface: Interface,
    pub call_id: u32,
    pub context_id: u16,
    pub opnum: u16,
}

impl Seen {
    /// Checks the trailer, if there is one in what follows the arguments.
    pub fn verify(&self, mut input: Reader<'_>) -> Result<(), Fault> {
        while !input.align(4).rest().starts_with(&SIGNATURE) {
            if input.raw(4).is_err() {
                return Ok(());
            }
        }
        if self.agrees(input) == Ok(true) { Ok(()) } else { Err(Fault::ACCESS_DENIED) }
    }

    fn agrees(&self, mut input: Reader<'_>) -> Result<bool, DecodeError> {
        input.raw(SIGNATURE.len())?;
        loop {
            let (command, len) = (input.get::<u16>()?, input.get::<u16>()?);
            let mut body = Reader::over(input.raw(len.into())?);
            let agrees = match command & !(END | MUST_PROCESS) {
                BITMASK => body.get::<u32>()? & SUPPORTS_HEADER_SIGNING == 0 || self.header_signing,
                CONTEXT => (body.get()?, body.get()?) == (self.interface, NDR),
                HEADER => {
                    let [kind, ..] = body.get::<[u8; 4]>()?;
                    (kind, body.get()?, body.get()?, body.get()?, body.get()?)
                        == (kind::REQUEST, DREP, self.call_id, self.context_id, self.opnum)
                }
                _ => command & MUST_PROCESS == 0,
            };
            if !agrees || command & END != 0 {
                return Ok(agrees);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;

    use super::*;
    use crate::rpc::{management, remote_read};

    const SEEN: Seen = Seen {
        header_signing: true,
        interface: remote_read::INTERFACE,
        call_id: 7,
        context_id: 1,
        opnum: 9,
    };

    #[test]
    fn an_altered_bind_is_caught_behind_any_padding() {
        let mut stub = BytesMut::new();
        write(Writer::new(&mut stub).raw(&[0; 13]), remote_read::INTERFACE);
        assert_eq!(SEEN.verify(Reader::over(&stub)), Ok(()));
        for altered in [
            Seen { header_signing: false, ..SEEN },
            Seen { interface: management::INTERFACE, ..SEEN },
        ] {
            assert_eq!(altered.verify(Reader::over(&stub)), Err(Fault::ACCESS_DENIED));
        }
    }

    #[test]
    fn commands_are_checked_ignored_or_refused() {
        let passes =
            |command: &[u8]| SEEN.verify(Reader::over(&[&SIGNATURE, command].concat())).is_ok();
        let header =
            |opnum| [3, 0x40, 16, 0, 0, 0, 0, 0, 0x10, 0, 0, 0, 7, 0, 0, 0, 1, 0, opnum, 0];
        assert!(passes(&header(9)) && !passes(&header(8)));
        assert!(passes(&[99, 0x40, 0, 0]), "unknown");
        assert!(!passes(&[99, 0xC0, 0, 0]), "unknown, and must be processed");
        assert!(!passes(&[99, 0, 0, 0]), "no last command");
    }
}
