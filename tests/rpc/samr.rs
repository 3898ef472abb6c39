//! Three methods of MS-SAMR, which Samba serves and MSMQ's interfaces are not: a stand-in with
//! context handles, and with requests and responses as long as we like.

use msmq_proto::rpc::ndr::{DecodeError, Ndr, Reader, Writer};
use msmq_proto::rpc::{Call, ContextHandle, Interface};
use msmq_transport::rpc::{CallError, Client};
use uuid::uuid;

pub const INTERFACE: Interface = Interface::new(uuid!("12345778-1234-abcd-ef00-0123456789ac"), 1);
const MAXIMUM_ALLOWED: u32 = 0x0200_0000;

/// A stub that is built and read by hand.
struct Stub<const OPNUM: u16>(Vec<u8>);

impl<const OPNUM: u16> Ndr for Stub<OPNUM> {
    fn encode(&self, out: &mut Writer<'_>) {
        out.raw(&self.0);
    }

    fn decode(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self(input.rest().to_vec()))
    }
}

impl<const OPNUM: u16> Call for Stub<OPNUM> {
    const INTERFACE: Interface = INTERFACE;
    const OPNUM: u16 = OPNUM;
    type Response = Self;
}

/// Makes a call, asserts that its status is success, and returns what precedes the status.
async fn call<const OPNUM: u16>(
    client: &Client,
    arguments: impl FnOnce(&mut Writer<'_>),
) -> Result<Vec<u8>, CallError> {
    let mut stub = bytes::BytesMut::new();
    arguments(&mut Writer::new(&mut stub));
    let Stub(mut response) = client.call(&Stub::<OPNUM>(stub.into())).await?;
    assert_eq!(response.split_off(response.len() - 4), [0; 4], "status of opnum {OPNUM}");
    Ok(response)
}

/// `SamrConnect` (3.1.5.1.4), then `SamrOpenDomain` (3.1.5.1.5) on S-1-5-32.
pub async fn open_builtin_domain(client: &Client) -> Result<ContextHandle, CallError> {
    let server = call::<0>(client, |out| _ = out.pointer(false).put(&MAXIMUM_ALLOWED)).await?;
    let domain = call::<7>(client, |out| {
        out.raw(&server).put(&MAXIMUM_ALLOWED).count(1).raw(&[1, 1, 0, 0, 0, 0, 0, 5]).put(&32u32);
    });
    Ok(ContextHandle(domain.await?.try_into().unwrap()))
}

/// Looks up `count` well-known groups with `SamrLookupNamesInDomain` (3.1.5.11.2), and checks each
/// number. With 1,000, the request has over 30,000 bytes and the response over 8,000.
pub async fn look_up(
    client: &Client,
    domain: ContextHandle,
    count: usize,
) -> Result<(), CallError> {
    let groups =
        [("Administrators", 544), ("Users", 545), ("Guests", 546)].into_iter().cycle().take(count);
    let response = call::<17>(client, |out| {
        out.put(&domain).count(count).count(1000).count(0).count(count);
        for (name, _) in groups.clone() {
            let bytes = 2 * name.len() as u16;
            out.put(&bytes).put(&bytes).pointer(true);
        }
        for (name, _) in groups.clone() {
            out.count(name.len()).count(0).count(name.len());
            name.encode_utf16().for_each(|unit| unit.encode(out));
        }
    })
    .await?;
    assert_eq!(response.len(), 2 * (12 + 4 * count));
    let numbers = response[12..].as_chunks().0.iter().copied().map(u32::from_le_bytes);
    assert!(numbers.take(count).eq(groups.map(|(_, number)| number)));
    Ok(())
}
