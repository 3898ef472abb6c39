//! Logs and metrics.

use std::io::{Read, Seek};
use std::sync::Arc;

use super::*;

/// Has a listener handle a good message and one with a secret that it cannot decode.
async fn handle_two() -> msmq::MessageId {
    let rig = Rig::new().await;
    let (sender, mut events) = (rig.client.sender("q").unwrap(), rig.client.events());
    sender.send(msmq::xml::encode(&7).unwrap()).await.unwrap();
    let id = sender.send(msmq::xml::encode("s3cret").unwrap()).await.unwrap();
    let listener = rig.client.listener("q").handle(|message| async move {
        tracing::info!("the handler's own line");
        message.decode::<i32>()?;
        Ok(())
    });
    let running = listener.await.unwrap();
    event(&mut events, |e| matches!(e, Event::Parked { .. })).await;
    running.stop(LONG).await.unwrap();
    id
}

#[tokio::test]
async fn logs_have_the_queue_and_the_id_and_never_the_body() {
    let (file, mut text) = (Arc::new(tempfile::tempfile().unwrap()), String::new());
    let logger = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let _logging = tracing::subscriber::set_default(logger.with_writer(Arc::clone(&file)).finish());
    // With only one subscriber alive, tracing would cache other threads' lack of interest.
    let _second = tracing::Dispatch::new(tracing_subscriber::fmt().finish());
    let id = handle_two().await.to_string();
    (&*file).rewind().and_then(|()| (&*file).read_to_string(&mut text)).unwrap();
    let in_span =
        |line: &str| [r"private$\q", &id, "own line"].iter().all(|part| line.contains(part));
    assert!(text.lines().any(in_span) && text.contains("parked a message"), "{text}");
    assert!(!text.contains("s3cret"), "{text}");
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn metrics_count_what_happens() {
    use metrics_util::debugging::{DebugValue, DebuggingRecorder};

    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    handle_two().await;
    let all = recorder.snapshotter().snapshot().into_vec();
    let total = |name: &str| -> u64 {
        let named = all.iter().filter(|(key, ..)| key.key().name() == name);
        named
            .map(|(.., value)| match value {
                DebugValue::Counter(count) => *count,
                DebugValue::Histogram(samples) => samples.len() as u64,
                DebugValue::Gauge(_) => 0,
            })
            .sum()
    };
    let names = [
        "submitted_total",
        "acks_total",
        "handler_calls_total",
        "handler_seconds",
        "given_up_total",
    ];
    assert_eq!(names.map(|name| total(&format!("msmq_{name}"))), [2, 1, 2, 2, 1]);
}
