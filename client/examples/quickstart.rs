//! A message out to a queue, and back to an inbox, against the embedded mock.

use msmq::{Client, Message};
use msmq_mock_server::MockServer;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = MockServer::builder().queue("orders").start().await?;
    let client = Client::new(format!("{}?listen=127.0.0.1:0", server.url()))?;

    let id = client.sender("orders")?.send(Message::new("two boxes").label("rush")).await?;
    println!("{id} is in the queue");

    // The mock stands in for a Windows application that sends the order on to us.
    let inbox = client.inbox("shipping")?;
    server.route("127.0.0.1", client.local_addr().ok_or("not listening")?);
    let order = server.take("orders")?.ok_or("no order")?;
    server.forward(&inbox.address()?, order.to_copy()?).await?;

    let delivery = inbox.receive().await?;
    println!("received {:?}: {}", delivery.label(), str::from_utf8(delivery.raw_body())?);
    delivery.ack().await?;
    Ok(client.close().await?)
}
