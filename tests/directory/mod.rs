//! Work in a domain: the directory against the mock and against Samba, and Kerberos.

#[cfg(feature = "kerberos")]
mod kerberos;
#[cfg(feature = "directory")]
mod lookups;
#[cfg(feature = "directory")]
mod mock;
#[cfg(feature = "directory")]
mod samba;

use std::time::Duration;

use msmq::{Address, Client, Uuid};
use msmq_mock_server::MockServer;

#[tokio::test]
async fn without_a_directory_the_error_for_another_servers_queue_asks_for_one() {
    let server = MockServer::start().await.unwrap();
    let client = Client::new(server.url()).unwrap();
    for queue in [Address::public(Uuid::new_v4()), Address::private(Uuid::new_v4(), 20)] {
        let sender = client.sender(&queue).unwrap().timeout(Duration::from_millis(500));
        let errors = [
            client.receiver(&queue).await.unwrap_err().to_string(),
            sender.send("lost").await.unwrap_err().to_string(),
            Client::builder().build().unwrap().sender(&queue).unwrap_err().to_string(),
        ];
        assert!(errors.iter().all(|e| e.contains("give the client a directory")), "{errors:#?}");
    }
    assert!(!client.receiver("missing").await.unwrap_err().to_string().contains("directory"));
}
