//! What takes seconds or minutes, on a fake clock.

use std::time::Duration;

use msmq_proto::mqqb::{
    AckTiming, Config, Confirm, ConnectionError, Discard, NotSent, SendFailure, Unconfirmed,
};
use msmq_proto::{Message, Mode};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{MODES, number, numbered, upto};
use crate::pair::Pair;
use crate::support::seeded;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

fn pair(mode: Mode, server: Config) -> Pair {
    let mut pair = Pair::new(server);
    pair.server.endpoint.host.transactional = mode == Mode::Transactional;
    pair
}

/// A pair whose session is open and whose way back is proven.
fn connected(mode: Mode) -> Pair {
    let mut pair = pair(mode, Config::default());
    pair.submit(Message::new("first").mode(mode), Confirm::Queued, None);
    pair.run();
    pair.consume(0).unwrap();
    pair.run();
    assert_eq!(pair.held(), 0);
    pair
}

fn submit_all(pair: &mut Pair, count: usize, mode: Mode, confirm: Confirm) {
    (0..count).for_each(|number| _ = pair.submit(numbered(number, mode), confirm, None));
}

/// Consumes messages as they come until the client holds none, and returns their numbers.
fn consume_all(pair: &mut Pair) -> Vec<usize> {
    let (mut numbers, limit) = (Vec::new(), pair.elapsed + 20 * MINUTE);
    loop {
        numbers.extend(std::iter::from_fn(|| pair.consume(0)).map(|message| number(&message)));
        if pair.held() == 0 {
            return numbers;
        }
        assert!(pair.elapsed < limit, "stuck with {} after {}", pair.held(), numbers.len());
        pair.run_for(SECOND / 20);
    }
}

fn all_succeeded(pair: &Pair) -> bool {
    pair.client.endpoint.host.outcomes.values().all(Result::is_ok)
}

#[test]
fn a_consumer_that_stalls_for_an_hour_slows_the_sender_and_loses_nothing() {
    for (mode, budget) in MODES.into_iter().flat_map(|mode| [(mode, 10), (mode, 100)]) {
        let mut pair = connected(mode);
        pair.server.endpoint.host.budget = Some(budget);
        submit_all(&mut pair, 1000, mode, Confirm::Queued);
        pair.run_for(60 * MINUTE);
        assert!((budget..=2 * budget).contains(&pair.server.endpoint.host.messages.len()));
        assert_eq!(pair.dials.len(), 1, "keep-alives hold the connection: {mode}");
        assert_eq!(consume_all(&mut pair), upto(1000), "{mode}");
        assert!(all_succeeded(&pair));
    }
}

#[test]
fn a_full_backlog_of_transactional_messages_survives_a_stall_and_its_resends() {
    let mut pair = connected(Mode::Transactional);
    submit_all(&mut pair, 8000, Mode::Transactional, Confirm::Queued);
    pair.run_for(20 * MINUTE);
    assert_eq!(consume_all(&mut pair), upto(8000));
    assert!(all_succeeded(&pair) && pair.client.errors.is_empty() && pair.server.errors.is_empty());
}

#[test]
fn only_the_unbroken_settled_prefix_is_released() {
    for mode in [Mode::Recoverable, Mode::Transactional] {
        let mut pair = connected(mode);
        submit_all(&mut pair, 5, mode, Confirm::Queued);
        pair.run();
        for (index, held) in [(1, 5), (2, 5), (0, 3), (1, 3), (0, 0)] {
            pair.consume(index).unwrap();
            pair.run_for(MINUTE);
            assert_eq!(pair.held(), held, "{mode}");
        }
        assert!(pair.server.endpoint.host.messages.is_empty(), "a resend joins its delivery");
    }
}

#[test]
fn a_stalled_packet_ends_the_connection_and_is_sent_again() {
    let mut pair = connected(Mode::Recoverable);
    pair.server.allowance = Some(100);
    submit_all(&mut pair, 1, Mode::Recoverable, Confirm::Queued);
    pair.run_for(19 * SECOND);
    assert!(pair.server.errors.is_empty());
    pair.run_for(2 * SECOND);
    assert!(matches!(pair.server.errors[..], [ConnectionError::Stalled { received: 100, .. }]));
    pair.server.allowance = None;
    assert_eq!(consume_all(&mut pair), [0]);
}

#[test]
fn a_message_that_trickles_in_for_minutes_is_not_taken_for_idleness() {
    let mut pair = connected(Mode::Recoverable);
    pair.run_for(290 * SECOND);
    pair.submit(Message::new(vec![7; 30_000]), Confirm::Queued, None);
    for _ in 0..31 {
        pair.server.allowance = Some(1000);
        pair.run_for(SECOND);
    }
    assert_eq!((pair.server.endpoint.host.messages.len(), pair.dials.len()), (1, 1));
}

#[test]
fn a_silent_peer_is_given_up_and_the_resend_is_no_duplicate() {
    for mode in MODES {
        let mut pair = connected(mode);
        pair.client.allowance = Some(0);
        submit_all(&mut pair, 3, mode, Confirm::Queued);
        pair.run_for(41 * SECOND);
        assert!(matches!(pair.client.errors[..], [ConnectionError::Silent(_)]), "{mode}");
        pair.run_for(20 * SECOND);
        assert!(matches!(pair.client.errors[1..], [ConnectionError::HandshakeTimeout(_)]));
        pair.client.allowance = None;
        assert_eq!(consume_all(&mut pair), upto(3));
        assert!(all_succeeded(&pair));
    }
}

#[test]
fn reconnecting_backs_off_and_an_idle_connection_is_closed() {
    let mut pair = pair(Mode::Recoverable, Config::default());
    pair.reachable = false;
    let ticket = pair.submit(numbered(0, Mode::Recoverable), Confirm::Queued, Some(MINUTE));
    pair.run_for(10 * MINUTE);
    let pauses: Vec<_> = pair.dials.windows(2).map(|dials| dials[1] - dials[0]).collect();
    assert!(pauses.is_sorted() && pauses.len() < 25 && pauses.last() == Some(&(5 * SECOND)));
    let outcome = pair.outcome(ticket);
    assert!(matches!(outcome, Some(Err(SendFailure::NotSent(NotSent::Unreachable(Some(_)))))));

    pair.reachable = true;
    submit_all(&mut pair, 1, Mode::Recoverable, Confirm::Queued);
    assert_eq!(consume_all(&mut pair), [0]);
    for (time, connected) in [(4 * MINUTE, true), (2 * MINUTE, false)] {
        pair.run_for(time);
        assert_eq!(pair.client.endpoint.backlog(pair.lane).connected, connected);
    }
    assert!(pair.client.errors.is_empty() && pair.server.errors.is_empty());
}

#[test]
fn slow_timers_do_not_stall_a_window_full_of_express_messages() {
    let mut pair = pair(Mode::Express, Config { timing: AckTiming::Slow, ..Config::default() });
    submit_all(&mut pair, 640, Mode::Express, Confirm::Transferred);
    // Ten windows would take 100 s by the timer for express messages.
    for _ in 0..140 {
        pair.run_for(SECOND / 20);
        while pair.consume(0).is_some() {}
    }
    assert!(pair.held() < 64, "{}", pair.held());
}

#[test]
fn after_an_unanswered_first_message_others_wait_out_a_pause() {
    // Only the handshake gets back.
    let mut pair = pair(Mode::Recoverable, Config::default());
    pair.client.allowance = Some(572 + 32);
    let send = |pair: &mut Pair| {
        let ticket = pair.submit(numbered(0, Mode::Recoverable), Confirm::Queued, Some(5 * SECOND));
        pair.run_for(6 * SECOND);
        pair.outcome(ticket).unwrap().clone()
    };
    let first = send(&mut pair);
    assert!(matches!(first, Err(SendFailure::Unconfirmed(Unconfirmed::NoAcknowledgment(_)))));
    assert!(matches!(send(&mut pair), Err(SendFailure::NotSent(NotSent::NoWayBack))));
    assert_eq!(pair.server.endpoint.host.messages.len(), 1);

    // However late the answer comes, it ends the pause.
    pair.client.allowance = None;
    send(&mut pair).unwrap();
}

#[test]
fn an_expired_transactional_message_blocks_nothing() {
    for sent in [false, true] {
        let mut pair = connected(Mode::Transactional);
        pair.server.allowance = Some(0);
        if !sent {
            pair.reachable = false;
            pair.cut();
        }
        let mut submit = |message| pair.submit(message, Confirm::Queued, None);
        submit(numbered(0, Mode::Transactional));
        let doomed = submit(numbered(9, Mode::Transactional).time_to_reach_queue(2 * SECOND));
        submit(numbered(1, Mode::Transactional));
        pair.run_for(5 * SECOND);
        (pair.server.allowance, pair.reachable) = (None, true);
        assert_eq!(consume_all(&mut pair), [0, 1]);
        match pair.outcome(doomed).unwrap() {
            Err(SendFailure::NotSent(NotSent::Expired)) if !sent => {}
            Err(SendFailure::Rejected(_)) if sent => {}
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_restarted_receiver_gets_what_was_not_settled() {
    for mode in [Mode::Recoverable, Mode::Transactional] {
        let mut pair = connected(mode);
        submit_all(&mut pair, 4, mode, Confirm::Queued);
        pair.run();
        pair.consume(0);
        pair.run();
        pair.restart_server(Config { adopt_sequences: true, ..Config::default() });
        assert_eq!(consume_all(&mut pair), [1, 2, 3]);
    }
}

#[test]
fn a_closed_endpoint_takes_no_more_messages() {
    let mut pair = connected(Mode::Express);
    let ticket = pair.submit(numbered(0, Mode::Express), Confirm::Queued, None);
    pair.server.allowance = Some(0);
    pair.run();
    pair.server.allowance = None;
    pair.server.endpoint.close();
    pair.run();
    assert!(pair.server.endpoint.host.messages.is_empty());
    assert!(pair.outcome(ticket).is_none() && pair.held() == 1);
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn cuts_at_any_byte_lose_and_repeat_nothing(
        mode in prop::sample::select(&MODES[..]),
        confirm in prop::sample::select(&[Confirm::Queued, Confirm::Transferred][..]),
        timing in prop::sample::select(&[AckTiming::Prompt, AckTiming::Slow][..]),
        window in 1..70u16,
        cuts in vec((0..20_000usize, 0..5000usize, 0..30usize), 1..8),
    ) {
        let mut pair = pair(mode, Config { timing, window, ..Config::default() });
        pair.server.endpoint.host.budget = Some(40);
        submit_all(&mut pair, 100, mode, confirm);
        let mut numbers = Vec::new();
        for (forth, back, consumed) in cuts {
            (pair.server.allowance, pair.client.allowance) = (Some(forth), Some(back));
            pair.run_for(SECOND);
            numbers.extend((0..consumed).map_while(|_| pair.consume(0)).map(|m| number(&m)));
            pair.run_for(SECOND);
            pair.cut();
        }
        (pair.server.allowance, pair.client.allowance) = (None, None);
        numbers.extend(consume_all(&mut pair));
        prop_assert_eq!(numbers, upto(100));
        prop_assert!(all_succeeded(&pair) && pair.client.endpoint.host.outcomes.len() == 100);
        let discards = &pair.server.endpoint.host.discards;
        prop_assert!(discards.iter().all(|why| *why == Discard::Duplicate), "{:?}", discards);
    }
}

#[test]
fn order_acks_do_not_pile_up_before_a_sender_with_slow_timers() {
    let slow = Config { timing: AckTiming::Slow, ..Config::default() };
    let mut pair: Pair = Pair::between(slow, Config::default());
    pair.server.endpoint.host.transactional = true;
    submit_all(&mut pair, 2000, Mode::Transactional, Confirm::Transferred);
    for _ in 0..2000 {
        pair.run();
        pair.consume(0).unwrap();
    }
    pair.run_for(11 * SECOND);
    assert!(pair.held() == 0 && all_succeeded(&pair), "{} are held", pair.held());
}
