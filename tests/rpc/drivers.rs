//! Our client against our server, for what the drivers add to the protocol.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use msmq_proto::Hresult;
use msmq_proto::rpc::remote_read::{self, *};
use msmq_proto::rpc::{
    self as proto, AuthError, AuthLevel, ClientLimits, ContextHandle, Credentials, Fault,
    QueueFormat, QueueId, ServerConfig, management,
};
use msmq_transport::rpc::{
    Auth, CallError, Client, ConnectOptions, EndpointMapper, Error, ServerOptions, map_endpoint,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use uuid::Uuid;

use super::service::{Event, PASSWORD, Running, USER, listen, message};

const HANDLE: ContextHandle = ContextHandle::NULL;
const BRIEF: Duration = Duration::from_millis(50);

fn sealed(password: &str) -> ConnectOptions {
    ConnectOptions { auth: Auth::Ntlm(Credentials::new(USER, password)), ..Default::default() }
}

fn exclusive() -> ServerOptions {
    let protocol = ServerConfig { multiplex: false, ..Default::default() };
    ServerOptions { protocol, ..Default::default() }
}

async fn connect(server: &Running, options: &ConnectOptions) -> Result<Client, Error> {
    Client::connect(server.address, remote_read::INTERFACE, options).await
}

async fn pair(options: ServerOptions) -> (Running, Client) {
    let server = Running::start(AuthLevel::PRIVACY, options).await;
    let client = connect(&server, &sealed(PASSWORD)).await.unwrap();
    (server, client)
}

fn echo(cursor: u32) -> CloseCursor {
    CloseCursor { handle: HANDLE, cursor }
}

fn receive(max_body_size: u32, timeout_ms: u32) -> StartReceive {
    let (lookup_id, cursor, request_id, max_compound_size) = (0, 0, 0, 0);
    let (handle, action) = (HANDLE, Action::RECEIVE);
    StartReceive {
        handle,
        lookup_id,
        cursor,
        action,
        timeout_ms,
        request_id,
        max_body_size,
        max_compound_size,
    }
}

fn open(name: &str) -> OpenQueue {
    let queue = QueueFormat { id: QueueId::Direct(name.into()), suffix_and_flags: 0 };
    OpenQueue::new(queue, Access::RECEIVE, ShareMode::SHARED, Uuid::nil())
}

#[tokio::test]
async fn the_largest_message_arrives_between_small_ones() {
    let server = Running::start(AuthLevel::NONE, ServerOptions::default()).await;
    let client = connect(&server, &ConnectOptions::default()).await.unwrap();
    let sizes = [1, (4 << 20) + 999, 0];
    for (size, answer) in sizes.map(|size| (size, client.submit(&receive(size, 0)).unwrap())) {
        assert!(answer.await.unwrap() == message(size), "{size}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_tasks_get_their_own_answers_through_a_small_queue() {
    for options in [ServerOptions { shuffle: Some(1), ..Default::default() }, exclusive()] {
        let multiplex = options.protocol.multiplex;
        let server = Running::start(AuthLevel::PRIVACY, options).await;
        let limits = ClientLimits { max_in_flight: 8, max_waiting: 4, ..Default::default() };
        let client =
            connect(&server, &ConnectOptions { limits, ..sealed(PASSWORD) }).await.unwrap();
        assert_eq!(client.is_multiplexed(), multiplex);
        let tasks = (0..32).map(|task| {
            let client = client.clone();
            tokio::spawn(async move {
                for number in task * 100..task * 100 + 20 {
                    assert_eq!(client.call(&echo(number)).await.unwrap(), Hresult(number));
                }
            })
        });
        join_all(tasks).await.into_iter().for_each(Result::unwrap);
    }
}

#[tokio::test]
async fn calls_run_in_order_unless_shuffled() {
    for shuffle in [None, Some(7)] {
        let (mut server, client) = pair(ServerOptions { shuffle, ..Default::default() }).await;
        join_all((0..50).map(|number| client.submit(&echo(number)).unwrap())).await;
        let mut order = Vec::new();
        while let Ok(Event::Ran(number)) = server.events.try_recv() {
            order.push(number);
        }
        assert_eq!((order.len(), order.is_sorted()), (50, shuffle.is_none()));
    }
}

#[tokio::test]
async fn a_deferred_call_lets_others_pass_and_ends_in_any_way() {
    let (mut server, client) = pair(ServerOptions::default()).await;
    let [answered, faulted, dropped, cut] =
        [(); 4].map(|()| client.submit(&receive(0, 1)).unwrap());
    assert_eq!(client.call(&receive(3, 0)).await.unwrap(), message(3));

    assert!(server.deferred().await.answer(message(9000)));
    assert_eq!(answered.await.unwrap(), message(9000));
    assert!(server.deferred().await.fault(Fault::CONTEXT_MISMATCH));
    assert!(matches!(faulted.await, Err(CallError::Fault(Fault::CONTEXT_MISMATCH))));
    drop(server.deferred().await);
    assert!(matches!(dropped.await, Err(CallError::Fault(Fault::CANCELLED))));
    server.deferred().await.disconnect();
    assert!(matches!(cut.await, Err(CallError::Lost(Error::ClosedByPeer))));
}

#[tokio::test]
async fn a_cut_tells_answered_lost_and_unsent_apart() {
    let (_server, client) = pair(exclusive()).await;
    let answered = client.submit(&echo(1)).unwrap();
    let lost = client.submit(&PurgeQueue { handle: HANDLE }).unwrap();
    let unsent = client.submit(&echo(2)).unwrap();
    assert_eq!(answered.await.unwrap(), Hresult(1));
    assert!(matches!(lost.await, Err(CallError::Lost(Error::ClosedByPeer))));
    assert!(matches!(unsent.await, Err(CallError::NotSent(Error::ClosedByPeer))));
    assert!(matches!(client.closed().await, Error::ClosedByPeer) && client.is_closed());
    assert!(matches!(client.submit(&echo(3)), Err(CallError::NotSent(Error::ClosedByPeer))));
}

#[tokio::test]
async fn calls_outlive_the_last_handle() {
    let (mut server, client) = pair(exclusive()).await;
    (1..=3).for_each(|number| drop(client.submit(&echo(number)).unwrap()));
    drop(client);
    for number in 1..=3 {
        assert!(matches!(server.event().await, Event::Ran(ran) if ran == number));
    }
    assert!(matches!(server.event().await, Event::Disconnected(_)));
}

#[test]
fn a_runtime_that_stops_fails_the_calls() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (_reply, answer, client) = runtime.block_on(async {
        let (mut server, client) = pair(ServerOptions::default()).await;
        let answer = client.submit(&receive(0, 1)).unwrap();
        (server.deferred().await, answer, client)
    });
    drop(runtime);
    let answer = futures_util::FutureExt::now_or_never(answer);
    assert!(matches!(answer, Some(Err(CallError::Lost(Error::Closed)))));
    assert!(client.is_closed());
}

#[tokio::test]
async fn a_group_shares_handles_until_its_last_connection_ends() {
    let (mut server, first) = pair(ServerOptions::default()).await;
    let joining = ConnectOptions { group: first.group(), ..sealed(PASSWORD) };
    let second = connect(&server, &joining).await.unwrap();
    let stranger = connect(&server, &sealed(PASSWORD)).await.unwrap();
    let cursor = CreateCursor { handle: first.call(&open("orders")).await.unwrap() };
    assert!(matches!(stranger.call(&cursor).await, Err(CallError::Fault(Fault::CONTEXT_MISMATCH))));

    let blocked = first.submit(&receive(0, 1)).unwrap();
    let reply = server.deferred().await;
    first.close();
    assert!(matches!(blocked.await, Err(CallError::Lost(Error::Closed))));
    reply.closed().await;
    assert!(reply.is_closed() && !reply.answer(message(1)));
    let Event::Disconnected(caller) = server.event().await else { panic!() };
    assert_eq!(
        (Some(caller.group), caller.user.unwrap().to_string()),
        (joining.group, USER.into())
    );

    assert_eq!(second.call(&cursor).await.unwrap().cursor, 11);
    drop(second);
    assert!(matches!(server.event().await, Event::Disconnected(_)));
    assert!(matches!(server.event().await, Event::Rundown(group) if group == caller.group));
    let late = connect(&server, &joining).await;
    assert!(matches!(late, Err(Error::Protocol(proto::Error::GroupGone))));
}

#[tokio::test]
async fn a_method_s_fault_is_no_refused_log_on() {
    let (mut server, client) = pair(ServerOptions::default()).await;
    let Err(CallError::Fault(fault)) = client.call(&open("missing")).await else { panic!() };
    assert_eq!(fault.hresult(), Some(Hresult::QUEUE_NOT_FOUND));
    assert!(matches!(
        client.call(&GetServerPort {}).await,
        Err(CallError::Fault(Fault::UNKNOWN_METHOD))
    ));
    assert_eq!(client.call(&receive(5, 0)).await.unwrap(), message(5));

    let wrong = connect(&server, &sealed("wrong")).await.unwrap();
    let mut answers = join_all((0..100).map(|number| wrong.submit(&echo(number)).unwrap())).await;
    assert!(matches!(answers.remove(0), Err(CallError::LogonRefused(Fault::ACCESS_DENIED))));
    assert!(matches!(wrong.closed().await, Error::Protocol(proto::Error::LogonRefused(_))));
    let refusal = server.event().await;
    assert!(matches!(refusal, Event::Refused(proto::Error::Auth(AuthError::WrongPassword(_)))));
}

#[tokio::test]
async fn the_mapper_knows_its_table_and_serves_nothing_else() {
    let mapper = EndpointMapper::new([(remote_read::INTERFACE, 2114)]);
    let (address, _) = listen(mapper, ServerOptions::default()).await;
    let options = ConnectOptions::default();
    assert_eq!(map_endpoint(address, remote_read::INTERFACE, &options).await.unwrap(), 2114);
    let unknown = map_endpoint(address, management::INTERFACE, &options).await;
    assert!(matches!(unknown, Err(Error::NotRegistered { status: 0x16C9_A0D6, .. })));
    let wrong_port = Client::connect(address, remote_read::INTERFACE, &options).await;
    assert!(matches!(wrong_port, Err(Error::Protocol(proto::Error::InterfaceRejected(_)))));
}

#[tokio::test]
async fn a_silent_peer_times_out_in_either_role() {
    let options = ServerOptions { handshake_timeout: BRIEF, ..Default::default() };
    let mut server = Running::start(AuthLevel::NONE, options).await;
    let _silent = TcpStream::connect(server.address).await.unwrap();
    assert!(matches!(server.endings.recv().await, Some(Err(Error::HandshakeTimeout(BRIEF)))));

    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let options = ConnectOptions { timeout: BRIEF, ..Default::default() };
    let client = Client::connect(silent.local_addr().unwrap(), remote_read::INTERFACE, &options);
    assert!(matches!(client.await, Err(Error::HandshakeTimeout(BRIEF))));
}

#[tokio::test]
async fn half_a_pdu_times_out_in_either_role() {
    let options = ServerOptions { stall_timeout: BRIEF, ..Default::default() };
    let mut server = Running::start(AuthLevel::NONE, options).await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let options = ConnectOptions { stall_timeout: BRIEF, ..Default::default() };
    let connect = Client::connect(relay.local_addr().unwrap(), remote_read::INTERFACE, &options);
    let relay_bind = async {
        async fn pass(from: &mut TcpStream, to: &mut TcpStream) {
            let mut pdu = [0; 200];
            let len = from.read(&mut pdu).await.unwrap();
            to.write_all(&pdu[..len]).await.unwrap();
        }
        let mut near = relay.accept().await.unwrap().0;
        let mut far = TcpStream::connect(server.address).await.unwrap();
        pass(&mut near, &mut far).await;
        pass(&mut far, &mut near).await;
        [near, far]
    };
    let (client, mut ends) = tokio::join!(connect, relay_bind);
    for end in &mut ends {
        end.write_all(&[5, 0]).await.unwrap();
    }
    assert!(matches!(client.unwrap().closed().await, Error::Stalled(BRIEF)));
    assert!(matches!(server.endings.recv().await, Some(Err(Error::Stalled(BRIEF)))));
}

async fn impatient() -> (Running, Client) {
    let server = Running::start(AuthLevel::NONE, ServerOptions::default()).await;
    let options = ConnectOptions { call_timeout: BRIEF, ..Default::default() };
    let client = connect(&server, &options).await.unwrap();
    (server, client)
}

/// How long a call that is never answered takes to fail, on a connection of its own.
async fn time_out(wait: Duration) -> Duration {
    let ((_server, client), start) = (impatient().await, Instant::now());
    let answer = client.submit_waiting(&receive(0, 1), wait).unwrap().await;
    assert!(matches!(answer, Err(CallError::Lost(Error::Stalled(BRIEF)))) && client.is_closed());
    start.elapsed()
}

#[tokio::test]
async fn an_overdue_call_ends_its_connection_even_after_an_idle_spell() {
    let (_server, client) = impatient().await;
    client.call(&echo(1)).await.unwrap();
    assert!(time_out(2 * BRIEF).await >= 3 * BRIEF);
    assert!(!client.is_closed());
    let answer = client.call(&receive(0, 1)).await;
    assert!(matches!(answer, Err(CallError::Lost(Error::Stalled(BRIEF)))));
}

#[tokio::test]
async fn a_call_is_timed_from_the_answer_to_the_one_before() {
    let (mut server, client) = impatient().await;
    let slow = client.submit_waiting(&receive(0, 1), Duration::MAX).unwrap();
    let behind = client.submit(&receive(0, 1)).unwrap();
    time_out(BRIEF).await;
    let start = Instant::now();
    assert!(server.deferred().await.answer(message(1)));
    assert_eq!(slow.await.unwrap(), message(1));
    assert!(matches!(behind.await, Err(CallError::Lost(Error::Stalled(BRIEF)))));
    assert!(start.elapsed() >= BRIEF);
}

#[tokio::test]
async fn answers_to_later_calls_do_not_hide_an_overdue_one() {
    let (_server, client) = impatient().await;
    let overdue = client.submit(&receive(0, 1)).unwrap();
    while client.call(&echo(1)).await.is_ok() {}
    assert!(matches!(overdue.await, Err(CallError::Lost(Error::Stalled(BRIEF)))));
}
