//! The endpoint mapper, asked and served.

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use msmq_proto::rpc::Interface;
use msmq_proto::rpc::endpoint_mapper::{INTERFACE, Map, MapResponse, NOT_REGISTERED, Tower};
use tokio::net::ToSocketAddrs;

use super::{Client, ConnectOptions, Error, Handled, Incoming, Service};

/// Asks the endpoint mapper at `mapper` for the TCP port of `interface`, within `options.timeout`.
///
/// Mappers take anonymous calls unless a policy forbids it. The address in the answer is ignored,
/// so a mapper cannot send us to another host.
pub async fn map_endpoint(
    mapper: impl ToSocketAddrs,
    interface: Interface,
    options: &ConnectOptions,
) -> Result<u16, Error> {
    let options = ConnectOptions { group: None, multiplex: false, ..options.clone() };
    let lookup = async {
        let client = Client::connect(mapper, INTERFACE, &options).await?;
        let answer = client.call(&Map::new(interface)).await;
        let MapResponse { towers, status, .. } = answer.map_err(|e| Error::Mapper(Box::new(e)))?;
        let mut ports = towers.iter().map(|tower| tower.address.port());
        ports
            .find(|&port| status == 0 && port != 0)
            .ok_or(Error::NotRegistered { interface, status })
    };
    tokio::time::timeout(options.timeout, lookup)
        .await
        .or(Err(Error::HandshakeTimeout(options.timeout)))?
}

/// A [`Service`] that answers `ept_map` from a fixed table, for anonymous callers.
#[derive(Debug, Clone)]
pub struct EndpointMapper {
    ports: Vec<(Interface, u16)>,
}

impl EndpointMapper {
    /// A mapper that knows these interfaces' TCP ports.
    pub fn new(ports: impl IntoIterator<Item = (Interface, u16)>) -> Self {
        Self { ports: ports.into_iter().collect() }
    }
}

impl Service for EndpointMapper {
    fn interfaces(&self) -> &[Interface] {
        &[INTERFACE]
    }

    fn call(&self, call: Incoming<'_>) -> Handled {
        let ip = match call.caller().local.ip().to_canonical() {
            IpAddr::V4(ip) => ip,
            IpAddr::V6(_) => Ipv4Addr::UNSPECIFIED,
        };
        call.run(|Map { tower, max_towers }| {
            let towers: Vec<_> = (self.ports.iter())
                .filter(|(known, _)| tower.is_some_and(|wanted| known.serves(&wanted.interface)))
                .map(|&(interface, port)| Tower { interface, address: SocketAddrV4::new(ip, port) })
                .take(max_towers as usize)
                .collect();
            let status = if towers.is_empty() { NOT_REGISTERED } else { 0 };
            Ok(MapResponse { towers, max_towers, status })
        })
    }
}
