//! A typed worker whose effect happens exactly once, without MS DTC: the message's id is committed
//! in the same transaction as its work, and only then is the message acknowledged.
//!
//! `cargo run --example sqlite_worker --features sqlite`

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use msmq::{Client, Failure, Incoming, Policy, xml};
use msmq_mock_server::{Fault, MockServer};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Order {
    customer: String,
    boxes: u32,
}

fn book(database: &Mutex<Connection>, message: &Incoming) -> Result<(), Failure> {
    let order: Order = message.decode()?; // a body that cannot be decoded is parked at once
    let mut database = database.lock().unwrap_or_else(PoisonError::into_inner);
    let transaction = database.transaction()?; // any other error is retried
    let id = message.id().to_string();
    if transaction.execute("INSERT OR IGNORE INTO handled VALUES (?)", [id])? == 1 {
        transaction.execute("INSERT INTO orders VALUES (?, ?)", (order.customer, order.boxes))?;
    }
    Ok(transaction.commit()?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let database = Connection::open_in_memory()?;
    database.execute_batch(
        "CREATE TABLE handled (id TEXT PRIMARY KEY); CREATE TABLE orders (customer, boxes);",
    )?;
    let database = Arc::new(Mutex::new(database));

    // The mock delivers the order twice, as a crash between the commit and the ack would.
    let server = MockServer::builder().queue("orders").fault(Fault::Duplicate(1)).start().await?;
    let client = Client::new(server.url())?;
    let order = Order { customer: "Contoso".to_owned(), boxes: 2 };
    client.sender("orders")?.send(xml::encode(&order)?).await?;
    assert_eq!(server.count("orders")?, 2);

    let shared = Arc::clone(&database);
    let policy =
        Policy::default().attempts(10).backoff(Duration::from_secs(1), Duration::from_mins(1));
    let worker = client.listener("orders").concurrency(4).policy(policy).handle(move |message| {
        let database = Arc::clone(&shared);
        async move { tokio::task::spawn_blocking(move || book(&database, &message)).await? }
    });
    let worker = worker.await?;
    server.wait_until_empty("orders").await?;
    worker.stop(Duration::from_secs(10)).await?;

    let database = database.lock().unwrap_or_else(PoisonError::into_inner);
    let boxes: u32 = database.query_row("SELECT sum(boxes) FROM orders", (), |row| row.get(0))?;
    println!("{boxes} boxes are booked");
    assert_eq!(boxes, 2);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
