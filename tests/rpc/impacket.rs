//! impacket's client against our server.

use msmq_proto::rpc::{self as proto, AuthError, AuthLevel, remote_read};
use msmq_transport::rpc::{EndpointMapper, ServerOptions};
use tokio::process::Command;

use super::service::{Event, PASSWORD, Running, listen};
use crate::support::shared;

#[tokio::test]
#[ignore = "needs impacket and the shared peers"]
async fn impacket_maps_logs_on_and_makes_sealed_fragmented_calls() {
    let mut server = Running::start(AuthLevel::INTEGRITY, ServerOptions::default()).await;
    let mapper = EndpointMapper::new([(remote_read::INTERFACE, server.address.port())]);
    let (mapper, _) = listen(mapper, ServerOptions::default()).await;
    let python = std::env::var_os("MSMQ_IMPACKET_PYTHON").expect("source .ci/peers/impacket.sh");
    let status = Command::new(python)
        .args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/rpc/drive_server.py")])
        .args([&mapper.port().to_string(), PASSWORD])
        .env("PYTHONPATH", shared("peers"))
        .status();
    assert!(status.await.unwrap().success());

    let refusals: Vec<_> = std::iter::from_fn(|| server.events.try_recv().ok())
        .filter_map(|event| if let Event::Refused(error) = event { Some(error) } else { None })
        .collect();
    use proto::Error::Auth;
    assert!(
        matches!(
            refusals[..],
            [Auth(AuthError::WrongPassword(_)), Auth(AuthError::UnknownUser(_))]
        ),
        "{refusals:?}"
    );
}
