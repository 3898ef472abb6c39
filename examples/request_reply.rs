//! A service that answers requests, and a caller who has several out at once.

use std::time::Duration;

use futures_util::future::try_join_all;
use msmq::{Client, Error, xml};
use msmq_mock_server::MockServer;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = MockServer::builder().queue("squares").queue("replies").start().await?;
    let client = Client::new(server.url())?;

    let service = client.listener("squares").handle(|request| async move {
        let number: i32 = request.decode()?;
        request.reply(xml::encode(&(number * number))?).await?;
        Ok(())
    });
    let service = service.await?;

    let squares = client.requester("squares", "replies").await?.timeout(Duration::from_secs(30));
    let square = async |number: i32| {
        let answer = squares.request(xml::encode(&number)?).await?;
        let square: i32 = answer.decode()?;
        answer.ack().await?;
        Ok::<_, Error>(square)
    };
    let answers = try_join_all([2, 3, 4].map(square)).await?;
    println!("{answers:?}");
    assert_eq!(answers, [4, 9, 16]);
    Ok(service.stop(Duration::from_secs(10)).await?)
}

#[test]
fn runs() {
    main().unwrap();
}
