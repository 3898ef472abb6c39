//! A trigger that takes the urgent orders out of a queue, and leaves the others.

use std::time::Duration;

use msmq::triggers::{Comparison, Condition, Rule, Trigger, Triggers};
use msmq::{Client, Message};
use msmq_mock_server::MockServer;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = MockServer::builder().queue("orders").queue("pager").start().await?;
    server.put("orders", Message::new("one crate").label("rush"))?;
    server.put("orders", Message::new("two boxes").label("rush").priority(7))?;
    let client = Client::new(server.url())?;

    let pager = client.sender("pager")?;
    let page = Rule::new("page", move |order| {
        let pager = pager.clone();
        async move {
            pager.send(format!("urgent: {}", order.text()?)).await?;
            Ok(())
        }
    });
    let triggers = Triggers::new(&client);
    triggers.define(
        page.when(Condition::LabelContains("rush".into()))
            .when(Condition::Priority(Comparison::GreaterThan, 4)),
    );
    triggers.add([Trigger::new("urgent", "orders").receive().rule("page")]).await?;

    let paged = server.wait_for("pager", 1).await?;
    triggers.stop(Duration::from_secs(10)).await?;
    println!("{}", String::from_utf8_lossy(paged[0].raw_body()));
    assert_eq!(server.count("orders")?, 1);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
