//! Testing your own handler against the mock, with a bad message and a restart of the server.

use msmq::{Client, Error, Failure, Running, Sender, xml};
use msmq_mock_server::MockServer;

/// The code under test. It is given a URL, and knows nothing of the mock.
async fn start_billing(url: &str) -> Result<Running, Error> {
    let client = Client::new(url)?;
    let invoices = client.sender("invoices")?;
    client.listener("orders").handle(move |order| bill(order, invoices.clone())).await
}

async fn bill(order: msmq::Incoming, invoices: Sender) -> Result<(), Failure> {
    let boxes: u32 = order.decode()?;
    invoices.send(format!("{} EUR", 20 * boxes)).await?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = MockServer::builder().queue("orders").queue("invoices").start().await?;
    let _billing = start_billing(&server.url()).await?;

    let bad = server.put("orders", xml::encode("several")?)?;
    assert_eq!(server.wait_for("orders;poison", 1).await?[0].id(), bad);

    server.restart().await?;
    server.put("orders", xml::encode(&2)?)?;
    assert_eq!(server.wait_for("invoices", 1).await?[0].raw_body(), b"40 EUR");
    server.wait_until_empty("orders").await?;
    println!("the bad order is parked, and the good one is billed");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
