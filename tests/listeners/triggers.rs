//! Triggers whose actions are callbacks.

use std::future::pending;

use msmq::triggers::{Comparison::*, Condition, Condition::*, Firing, Rule, Trigger, Triggers};
use msmq::{Message, Uuid, binary};

use super::*;

/// A rule that logs `trigger rule number`, and fails for the numbers in `bad`.
fn rule(name: &str, tell: &UnboundedSender<String>, bad: &'static [usize]) -> Rule {
    let tell = tell.clone();
    Rule::new(name, move |firing: Firing| {
        let n = number(&firing);
        let _after_the_test = tell.send(format!("{} {} {n}", firing.trigger(), firing.rule()));
        ready(if bad.contains(&n) { Err("bad".into()) } else { Ok(()) })
    })
}

fn trigger(name: &str) -> Trigger {
    Trigger::new(name, "q").serialized().policy(quick().attempts(2))
}

#[tokio::test]
async fn each_condition_picks_its_messages_and_all_must_hold() {
    let (rig, (tell, mut told)) = (Rig::new().await, log());
    let text = |text| Message::new(binary::encode(text).unwrap());
    let here = rig.server.put("q", text("grüß").label("a rush").priority(5)).unwrap().source;
    rig.server.put("q", text("other").label("b").application_tag(9)).unwrap();
    let bytes = Message::new(vec![0xff, 0]).label("c").priority(1).application_tag(4);
    rig.client.sender("q").unwrap().send(bytes).await.unwrap();
    let cases: [(&[Condition], &str); 16] = [
        (&[], "abc"),
        (&[LabelContains("rush".into())], "a"),
        (&[LabelDoesNotContain("rush".into())], "bc"),
        (&[BodyContains("üß".into())], "a"),
        (&[BodyDoesNotContain("üß".into())], "bc"),
        (&[Priority(Equal, 3)], "b"),
        (&[Priority(NotEqual, 3)], "ac"),
        (&[Priority(GreaterThan, 3)], "a"),
        (&[Priority(LessThan, 3)], "c"),
        (&[ApplicationTag(Equal, 4)], "c"),
        (&[ApplicationTag(GreaterThan, 4)], "b"),
        (&[ApplicationTag(LessThan, 4)], "a"),
        (&[SourceMachineIs(here)], "ab"),
        (&[SourceMachineIsNot(here)], "c"),
        (&[SourceMachineIs(Uuid::nil())], ""),
        (&[SourceMachineIs(here), ApplicationTag(NotEqual, 0)], "b"),
    ];
    let (triggers, mut all) = (Triggers::new(&rig.client), trigger("t").receive());
    for (index, (conditions, _)) in cases.iter().enumerate() {
        let tell = tell.clone();
        let rule = Rule::new(&index.to_string(), move |firing| {
            tell.send((index, firing.label().remove(0))).unwrap();
            ready(Ok(()))
        });
        triggers.define(conditions.iter().cloned().fold(rule, Rule::when));
        all = all.rule(index.to_string());
    }
    triggers.add([all]).await.unwrap();
    rig.server.wait_until_empty("q").await.unwrap();
    let fired = told.so_far();
    assert!(fired.is_sorted_by_key(|(index, label)| (*label, *index)), "in order: {fired:?}");
    for (index, (conditions, expected)) in cases.iter().enumerate() {
        let got: String = fired.iter().filter(|(i, _)| *i == index).map(|(_, c)| c).collect();
        assert_eq!(got, *expected, "{conditions:?}");
    }
}

#[tokio::test]
async fn every_trigger_sees_every_message_before_one_that_receives_removes_it() {
    let (rig, (tell, mut told)) = (Rig::new().await, log());
    let triggers = Triggers::new(&rig.client);
    triggers.define(rule("r", &tell, &[]));
    let all = [trigger("a"), trigger("b").receive(), trigger("c").receive(), trigger("d")];
    triggers.add(all.map(|trigger| trigger.rule("r"))).await.unwrap();
    rig.fill(0..300);
    rig.server.wait_until_empty("q").await.unwrap();
    let fired = told.so_far();
    for name in ["a", "b", "c", "d"] {
        let its: Vec<_> = fired.iter().filter(|line| line.starts_with(name)).cloned().collect();
        assert_eq!(its, (0..300).map(|n| format!("{name} r {n}")).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn triggers_come_and_go_and_see_a_message_that_jumps_the_queue() {
    let (rig, (tell, mut told)) = (Rig::new().await, log());
    let triggers = Triggers::new(&rig.client);
    triggers.define(rule("r", &tell, &[]));
    rig.fill(0..1);
    triggers.add([trigger("a").rule("r")]).await.unwrap();
    assert_eq!(told.next().await, "a r 0");
    rig.server.put("q", numbered(1).priority(7)).unwrap();
    assert_eq!(told.next().await, "a r 1");

    triggers.add([trigger("b").rule("r")]).await.unwrap();
    assert_eq!(told.take(2).await, ["b r 1", "b r 0"]);
    assert!(triggers.remove("a", LONG).await && !triggers.remove("a", LONG).await);
    rig.fill(2..3);
    assert_eq!(told.next().await, "b r 2");
    triggers.stop(LONG).await.unwrap();
    assert_eq!((told.so_far(), rig.numbers("q")), (vec![], vec![1, 0, 2]));
}

#[tokio::test]
async fn a_state_file_keeps_a_restart_from_firing_again() {
    let (rig, (tell, mut told), folder) = (Rig::new().await, log(), tempfile::tempdir().unwrap());
    let path = folder.path().join("state");
    for n in 0..3 {
        rig.fill(n..n + 1);
        let triggers = Triggers::with_state_file(&rig.client, &path).unwrap();
        let second = Triggers::with_state_file(&rig.client, &path).unwrap_err();
        assert!(second.to_string().contains("another process"), "{second}");
        triggers.define(rule("r", &tell, &[]));
        triggers.add([trigger("a b").rule("r")]).await.unwrap();
        assert_eq!(told.next().await, format!("a b r {n}"));
        triggers.stop(LONG).await.unwrap();
    }
    assert_eq!(told.so_far(), [""; 0]);
    std::fs::write(&path, "msmq-triggers-state 2\n").unwrap();
    assert!(
        Triggers::with_state_file(&rig.client, &path).unwrap_err().to_string().contains("upgrade")
    );
}

#[tokio::test]
async fn a_message_that_no_rule_matches_stays_and_blocks_nothing() {
    let (rig, (tell, mut told)) = (Rig::new().await, log());
    rig.fill(0..500);
    rig.server.put("q", numbered(500).label("ours")).unwrap();
    let triggers = Triggers::new(&rig.client);
    triggers.define(rule("r", &tell, &[]).when(LabelContains("ours".into())));
    triggers.add([trigger("t").receive().rule("r")]).await.unwrap();
    assert_eq!(told.next().await, "t r 500");
    triggers.stop(LONG).await.unwrap();
    assert_eq!(rig.numbers("q"), upto(500));
}

#[tokio::test]
async fn a_retry_starts_at_the_action_that_failed_and_ends_in_the_policy() {
    for receives in [true, false] {
        let (rig, (tell, mut told)) = (Rig::new().await, log());
        rig.fill(0..2);
        let triggers = Triggers::new(&rig.client);
        triggers.define(rule("first", &tell, &[]));
        triggers.define(rule("second", &tell, &[0]));
        let both = trigger("t").rule("first").rule("second");
        triggers.add([if receives { both.receive() } else { both }]).await.unwrap();
        let expected = ["t first 0", "t second 0", "t second 0", "t first 1", "t second 1"];
        assert_eq!(told.take(5).await, expected);
        triggers.stop(LONG).await.unwrap();
        let queue = if receives { "q;poison" } else { "q" };
        assert_eq!(rig.numbers(queue), upto(if receives { 1 } else { 2 }));
    }
}

#[tokio::test]
async fn actions_run_concurrently_and_a_hang_or_a_panic_is_only_a_failure() {
    let (rig, (tell, mut started)) = (Rig::new().await, log());
    rig.fill(0..3);
    let triggers = Triggers::new(&rig.client);
    triggers.define(Rule::new("r", move |firing| {
        tell.send(number(&firing)).unwrap();
        async move {
            assert_ne!(number(&firing), 2, "an action's panic");
            pending().await
        }
    }));
    let trigger = Trigger::new("t", "q").receive().rule("r").policy(quick().attempts(1));
    triggers.add([trigger.timeout(10 * SHORT)]).await.unwrap();
    assert_eq!(sorted(started.take(3).await), [0, 1, 2]);
    assert!(rig.numbers("q").starts_with(&[0, 1]), "both still run");
    rig.server.wait_for("q;poison", 3).await.unwrap();
    triggers.stop(LONG).await.unwrap();
}

#[tokio::test]
async fn a_mistake_adds_no_trigger_and_the_policy_stop_is_reported() {
    let (rig, (tell, _told)) = (Rig::new().await, log());
    let triggers = Triggers::new(&rig.client);
    triggers.define(rule("r", &tell, &[0]));
    let good = || trigger("good").rule("r").policy(quick().then(Then::Stop));
    for bad in [trigger("t").rule("unknown"), Trigger::new("t", "missing").rule("r"), good()] {
        triggers.add([good(), bad]).await.unwrap_err();
    }
    rig.fill(0..1);
    triggers.add([good()]).await.unwrap();
    assert!(matches!(soon(triggers.wait()).await, Err(Error::GaveUp { .. })));
    assert_eq!(rig.numbers("q"), [0]);
}
