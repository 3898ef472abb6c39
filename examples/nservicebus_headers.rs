//! NServiceBus keeps its headers in a message's extension, as XmlSerializer writes a list.

use std::collections::BTreeMap;

use msmq::{Body, Client, Message, ReceivedMessage, formatters};
use msmq_mock_server::MockServer;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HeaderInfo {
    key: String,
    value: Option<String>,
}

fn headers(message: &ReceivedMessage) -> Result<BTreeMap<String, String>, formatters::Error> {
    let list: Vec<HeaderInfo> = formatters::decode(&Body::from(message.extension().to_vec()))?;
    Ok(list.into_iter().map(|header| (header.key, header.value.unwrap_or_default())).collect())
}

const EXTENSION: &str = r#"<?xml version="1.0"?>
<ArrayOfHeaderInfo>
  <HeaderInfo><Key>NServiceBus.EnclosedMessageTypes</Key><Value>Sales.PlaceOrder</Value></HeaderInfo>
  <HeaderInfo><Key>NServiceBus.ContentType</Key><Value>application/json</Value></HeaderInfo>
</ArrayOfHeaderInfo>"#;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sent = Message::new(r#"{"OrderId":42}"#).extension(EXTENSION);
    let server = MockServer::builder().queue("sales").message("sales", sent).start().await?;

    let delivery = Client::new(server.url())?.receiver("sales").await?.receive().await?;
    let headers = headers(&delivery)?;
    println!("{headers:#?}\n{}", delivery.text()?);
    assert_eq!(headers["NServiceBus.EnclosedMessageTypes"], "Sales.PlaceOrder");
    Ok(delivery.ack().await?)
}

#[test]
fn runs() {
    main().unwrap();
}
