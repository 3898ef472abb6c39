//! The bodies of `bind`, `alter_context` and their answers (C706 12.6.4.1 to 12.6.4.5).

use uuid::Uuid;

use super::Interface;
use super::call::NDR;
use super::ndr::{DecodeError, Ndr, Reader, Writer, ndr_struct};

ndr_struct! {
    /// The fields that open all four PDUs.
    pub struct Terms {
        pub max_send: u16,
        pub max_receive: u16,
        pub group: u32,
    }

    pub struct Bind {
        pub terms: Terms,
        pub contexts: List<Proposal>,
    }

    pub struct BindAck {
        pub terms: Terms,
        pub port: SecondaryAddress,
        pub results: List<Verdict>,
    }

    /// `p_result_t`.
    pub struct Verdict {
        pub result: u16,
        pub reason: u16,
        pub transfer_syntax: Interface,
    }

    pub struct BindNak {
        pub reason: u16,
        /// A count, then each major and minor version.
        pub versions: [u8; 3],
    }
}

impl Verdict {
    pub const ACCEPTED: Self = Self { result: 0, reason: 0, transfer_syntax: NDR };
    pub const UNKNOWN_INTERFACE: Self = Self::provider_rejection(1);
    pub const UNKNOWN_TRANSFER_SYNTAX: Self = Self::provider_rejection(2);
    pub const LIMIT_EXCEEDED: Self = Self::provider_rejection(3);

    const fn provider_rejection(reason: u16) -> Self {
        Self { result: 2, reason, transfer_syntax: Interface::new(Uuid::nil(), 0) }
    }

    /// The reason means nothing beside an acceptance.
    pub fn is_accepted(&self) -> bool {
        self.result == Self::ACCEPTED.result && self.transfer_syntax == NDR
    }
}

/// `p_cont_list_t` and `p_result_list_t`: an 8-bit count, three reserved bytes and the items.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct List<T>(pub Vec<T>);

impl<T: Ndr> Ndr for List<T> {
    fn encode(&self, out: &mut Writer<'_>) {
        out.array(&self.0);
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let count = input.count()? & 0xFF;
        input.repeat(count, Reader::get).map(Self)
    }
}

/// `p_cont_elem_t`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proposal {
    pub id: u16,
    pub interface: Interface,
    pub transfer_syntaxes: Vec<Interface>,
}

impl Ndr for Proposal {
    fn encode(&self, out: &mut Writer<'_>) {
        out.put(&self.id).put(&[self.transfer_syntaxes.len() as u8, 0]).put(&self.interface);
        self.transfer_syntaxes.iter().for_each(|syntax| syntax.encode(out));
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (id, [count, _], interface) = (input.get()?, input.get::<[u8; 2]>()?, input.get()?);
        Ok(Self { id, interface, transfer_syntaxes: input.repeat(count.into(), Reader::get)? })
    }
}

/// `port_any_t`: the server's port as terminated text, or nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SecondaryAddress(Vec<u8>);

impl SecondaryAddress {
    pub fn new(port: u16) -> Self {
        Self(format!("{port}\0").into_bytes())
    }
}

impl Ndr for SecondaryAddress {
    fn encode(&self, out: &mut Writer<'_>) {
        out.put(&(self.0.len() as u16)).raw(&self.0);
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let len = input.get::<u16>()?;
        Ok(Self(input.raw(len.into())?.to_vec()))
    }
}
