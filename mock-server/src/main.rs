//! The mock as a program, for tests in other languages and processes.

#![forbid(unsafe_code)]

mod config;

use std::error::Error;
use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use msmq_mock_server::{Builder, MockServer};

/// An MSMQ queue manager for tests. Prints one line of JSON when it is ready, and logs what it
/// discards to stderr.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "IP")]
    bind: Option<IpAddr>,
    /// The port of the binary protocol; 0 picks a free one
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The port of remote read and management
    #[arg(long, value_name = "N")]
    rpc_port: Option<u16>,
    /// The port of the endpoint mapper
    #[arg(long, value_name = "N")]
    epm_port: Option<u16>,
    /// An account; with none, one is made up. The first goes into the URL
    #[arg(long, value_name = r"DOMAIN\USER:PASSWORD")]
    user: Vec<String>,
    /// Take anonymous, unsealed calls, which stock Windows refuses
    #[arg(long)]
    allow_anonymous: bool,
    /// What the server calls itself; it also answers to its own IP address [default: localhost]
    #[arg(long, value_name = "HOST")]
    name: Option<String>,
    /// A queue to create: private, unless written .\NAME
    #[arg(long, value_name = "NAME")]
    queue: Vec<String>,
    /// A transactional queue to create
    #[arg(long, value_name = "NAME")]
    transactional_queue: Vec<String>,
    /// A TOML file of queues, users, rights, routes, faults and messages; other flags add to it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    match run(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> Result<(), Box<dyn Error>> {
    let mut builder = MockServer::builder();
    for user in &options.user {
        let (name, password) = user.split_once(':').ok_or(r"--user takes DOMAIN\user:password")?;
        builder = builder.user(name, password);
    }
    if let Some(path) = &options.config {
        let plain = options.queue.iter().map(|name| (name.as_str(), false));
        let transactional = options.transactional_queue.iter().map(|name| (name.as_str(), true));
        builder = config::apply(builder, path, &plain.chain(transactional).collect::<Vec<_>>())?;
    }
    builder = options.bind.into_iter().fold(builder, Builder::bind);
    builder = options.port.into_iter().fold(builder, Builder::port);
    builder = options.rpc_port.into_iter().fold(builder, Builder::rpc_port);
    builder = options.epm_port.into_iter().fold(builder, Builder::epm_port);
    builder = options.name.into_iter().fold(builder, Builder::name);
    if options.allow_anonymous {
        builder = builder.allow_anonymous();
    }
    for name in options.queue {
        builder = builder.queue(name);
    }
    for name in &options.transactional_queue {
        builder = builder.transactional_queue(name);
    }
    let stop = msmq_transport::stop_signal()?;
    let server = builder.start().await?;
    let ready = serde_json::json!({ "url": server.url(), "port": server.port(), "rpc_port": server.rpc_port(), "epm_port": server.epm_port() });
    writeln!(std::io::stdout(), "{ready}")?;
    stop.await;
    server.shut_down().await;
    Ok(())
}
