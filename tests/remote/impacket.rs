//! impacket's client against the mock.

use msmq_mock_server::Queue;

use super::*;
use crate::support::shared;

#[tokio::test]
#[ignore = "needs impacket and the shared peers"]
async fn impacket_drives_the_mock_through_every_call() {
    let rig =
        Rig::on(mock().user(r"LAB\alice", "secret").queue(Queue::new("orders").journal())).await;
    let sender = rig.client.sender("orders").unwrap();
    for n in 0..6u8 {
        let message = Message::new(vec![b'0' + n; if n == 0 { 100_000 } else { 5 }]);
        sender.send(message.label(format!("m{n}")).time_to_reach_queue(LONG)).await.unwrap();
    }
    let python = std::env::var_os("MSMQ_IMPACKET_PYTHON").expect("source .ci/peers/impacket.sh");
    let status = tokio::process::Command::new(python)
        .args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/remote/drive_mock.py")])
        .arg(rig.server.rpc_port().to_string())
        .env("PYTHONPATH", shared("peers"))
        .status();
    assert!(status.await.unwrap().success());
    assert_eq!(
        (rig.server.count("orders").unwrap(), rig.server.count("orders;JOURNAL").unwrap()),
        (0, 2)
    );
    assert_eq!(rig.server.refusals().len(), 2);
}
