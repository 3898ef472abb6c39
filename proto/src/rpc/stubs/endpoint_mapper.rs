//! The endpoint mapper's `ept_map` (MS-RPCE 2.2.1.2.5), which tells an interface's port.

use std::net::{Ipv4Addr, SocketAddrV4};

use uuid::{Uuid, uuid};

use crate::rpc::call::{NDR, calls};
use crate::rpc::ndr::{DecodeError, Ndr, Reader, Writer, invalid};
use crate::rpc::{ContextHandle, Interface};

/// The endpoint mapper 3.0 (C706 appendix O).
pub const INTERFACE: Interface = Interface::new(uuid!("e1af8308-5d1f-11c9-91a4-08002b14a0fa"), 3);
/// Its well-known port.
pub const PORT: u16 = 135;
/// The status when no endpoint matches.
pub const NOT_REGISTERED: u32 = 0x16C9_A0D6;

calls! {
    INTERFACE;
    3: Map => MapResponse,
}

// Protocol identifiers (C706 appendix I).
const UUID: u8 = 0x0D;
const CONNECTION_ORIENTED: u8 = 0x0B;
const TCP: u8 = 0x07;
const IP: u8 = 0x09;

/// A protocol tower (C706 appendix L) for NDR over TCP, the one kind that we use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tower {
    /// The interface.
    pub interface: Interface,
    /// Where the server believes that it listens. Behind NAT only the port is of use.
    pub address: SocketAddrV4,
}

impl Tower {
    fn to_bytes(self) -> Vec<u8> {
        let syntax = |Interface { uuid, major, minor }| {
            let left = [&[UUID][..], &uuid.to_bytes_le(), &major.to_le_bytes()].concat();
            [left, minor.to_le_bytes().into()]
        };
        let floors = [
            syntax(self.interface),
            syntax(NDR),
            [vec![CONNECTION_ORIENTED], vec![0, 0]],
            [vec![TCP], self.address.port().to_be_bytes().into()],
            [vec![IP], self.address.ip().octets().into()],
        ];
        let mut bytes = Vec::from((floors.len() as u16).to_le_bytes());
        for side in floors.as_flattened() {
            bytes.extend((side.len() as u16).to_le_bytes().iter().chain(side));
        }
        bytes
    }

    /// `None` for a tower of other protocols.
    fn parse(bytes: &[u8]) -> Result<Option<Self>, DecodeError> {
        // Nothing in a tower is aligned.
        let length = |input: &mut Reader<'_>| input.get().map(u16::from_le_bytes).map(usize::from);
        let mut input = Reader::over(bytes);
        let floors = length(&mut input)?;
        let sides =
            input.repeat(2 * floors, |input| length(input).and_then(|len| input.raw(len)))?;
        let syntax = |left: &[u8], right: &[u8]| Reader::over(&[left, right].concat()).get();
        let [
            [UUID, interface @ ..],
            minor,
            [UUID, transfer @ ..],
            transfer_minor,
            [CONNECTION_ORIENTED],
            _,
            [TCP],
            &[high, low],
            [IP],
            &[a, b, c, d],
        ] = sides[..]
        else {
            return Ok(None);
        };
        let address = SocketAddrV4::new([a, b, c, d].into(), u16::from_be_bytes([high, low]));
        let tower = Self { interface: syntax(interface, minor)?, address };
        Ok((syntax(transfer, transfer_minor)? == NDR).then_some(tower))
    }
}

/// `twr_t` (MS-RPCE 2.2.1.2.2): a conformant structure, so its length comes twice.
impl Ndr for Option<Tower> {
    fn encode(&self, out: &mut Writer<'_>) {
        let bytes = self.map_or_else(|| vec![0, 0], Tower::to_bytes);
        out.count(bytes.len()).count(bytes.len()).raw(&bytes);
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let len = input.count()?;
        input.same_count("tower_length", len)?;
        Tower::parse(input.raw(len)?)
    }
}

/// `ept_map`, for no particular object, from the start of the map.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Map {
    /// What is sought, or `None` if the client wants other protocols.
    pub tower: Option<Tower>,
    /// How many endpoints to return at most.
    pub max_towers: u32,
}

impl Map {
    /// Asks for the TCP endpoints of `interface`.
    pub fn new(interface: Interface) -> Self {
        let address = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0);
        Self { tower: Some(Tower { interface, address }), max_towers: 4 }
    }
}

impl Ndr for Map {
    fn encode(&self, out: &mut Writer<'_>) {
        // These are full pointers, whose ids hold for the whole call. Numbering them 1 and 2 keeps
        // them apart from those of our own answer.
        out.put(&1u32).put(&Uuid::nil()).put(&2u32).put(&self.tower);
        out.put(&ContextHandle::NULL).put(&self.max_towers);
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let _object = input.pointer()?.then(|| input.get::<Uuid>()).transpose()?;
        let tower = if input.pointer()? { input.get()? } else { None };
        match (input.get::<ContextHandle>()?, input.get()?) {
            (_, max_towers @ 0..=500) => Ok(Self { tower, max_towers }),
            _ => invalid("max_towers", "is out of range"),
        }
    }
}

/// The answer to [`Map`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MapResponse {
    /// The endpoints, without any of other protocols.
    pub towers: Vec<Tower>,
    /// The request's [`Map::max_towers`].
    pub max_towers: u32,
    /// Zero, [`NOT_REGISTERED`] or another failure.
    pub status: u32,
}

impl Ndr for MapResponse {
    fn encode(&self, out: &mut Writer<'_>) {
        let count = self.towers.len();
        out.put(&ContextHandle::NULL).count(count).put(&self.max_towers).count(0).count(count);
        let out = self.towers.iter().fold(out, |out, _| out.pointer(true));
        self.towers.iter().fold(out, |out, &tower| out.put(&Some(tower))).put(&self.status);
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (_handle, count) = (input.get::<ContextHandle>()?, input.count()?);
        let (max_towers, _offset) = (input.get()?, input.count()?);
        input.same_count("num_towers", count)?;
        // Full pointers with one id share one referent (C706 14.3.11.1).
        let mut referents: std::collections::HashSet<u32> =
            input.repeat(count, Reader::get)?.into_iter().collect();
        referents.remove(&0);
        let towers = input.repeat(referents.len(), Reader::get::<Option<Tower>>)?;
        Ok(Self {
            towers: towers.into_iter().flatten().collect(),
            max_towers,
            status: input.get()?,
        })
    }
}
