//! An order out to a queue and back, as .NET would write and read it, against the embedded mock.

use msmq::{Client, Message, xml};
use msmq_mock_server::MockServer;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Order {
    id: u32,
    customer: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // In production: a URL from configuration.
    let server = MockServer::builder().queue("orders").start().await?;
    let client = Client::new(server.url())?;

    let order = Order { id: 42, customer: "Contoso".to_owned() };
    let orders = client.sender("orders")?; // works while the server is down
    let id = orders.send(Message::new(xml::encode(&order)?).label("rush")).await?;
    println!("sent {id}, and it is in the queue");

    let delivery = client.receiver("orders").await?.receive().await?;
    let order: Order = delivery.decode()?; // picks the formatter
    println!("received {order:?}, labelled {:?}", delivery.label());
    delivery.ack().await?; // dropped instead: back in the queue
    assert_eq!((order.id, server.count("orders")?), (42, 0));
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
