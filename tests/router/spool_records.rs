//! The log, the metrics, the status page and `spool list` tell the same of each stored webhook.

use serde_json::{Value, json};

use crate::spool::{Rig, post};
use crate::support::*;
use crate::webhooks::{await_fate, lost, search};

const DROPPED: &str = "it has been dropped from the spool";

#[test]
fn a_waiting_webhook_is_found_by_its_delivery_id_also_after_a_restart() {
    let rig = Rig::new();
    let router = rig.router("", "");
    let headers = "X-GitHub-Delivery: d-1\r\nX-GitHub-Hook-ID: 12\r\nX-GitHub-Hook-Installation-Target-ID: 34\r\n";
    assert_eq!(router.ask("POST", "/webhooks/ci", headers, b"{}").status(), 202);
    let facts =
        |record: &Value, [hook, repository]: [&str; 2]| json!([record["fate"], record[hook], record[repository]]);
    let waiting = json!(["waiting", "12", "34"]);
    assert_eq!(facts(&router.json(r#""delivery_id":"d-1""#), ["hook_id", "repository_id"]), waiting);
    assert_eq!(facts(&rig.listed()[0], ["hookId", "repositoryId"]), waiting);
    assert_eq!(facts(&await_fate(&router, "d-1", "waiting"), ["hookId", "repositoryId"]), waiting);
    assert_eq!(router.metric(r#"webhooks_total{route="events",fate="waiting"}"#), Some(1.0));
    drop(router);

    let router = rig.router("", "");
    assert_eq!(facts(&await_fate(&router, "d-1", "waiting"), ["hookId", "repositoryId"]), waiting);
    let _source = rig.start_source();
    await_fate(&router, "d-1", "delivered");
    assert_eq!(router.json("delivered a stored webhook")["fate"], "delivered");
    assert_eq!(router.metric(r#"webhooks_total{route="events",fate="delivered"}"#), Some(1.0));
    assert_eq!(search(&router, "d-2"), [0; 0]);
}

#[test]
fn the_page_follows_what_retry_and_drop_do() {
    let rig = Rig::new();
    let router = rig.router("", "spool: {maxAge: 1ms}");
    for id in ["retried", "removed"] {
        assert_eq!(post(&router, "ci", id, b"{}").status(), 202);
        assert!(await_fate(&router, id, "lost")["message"].as_str().unwrap().contains("in the spool as number"));
    }
    let file = router.folder.0.path().join("source");
    router.folder.file("source", std::fs::read_to_string(file).unwrap().replace("maxAge: 1ms", "maxAge: 1h"));
    router.signal("HUP");
    router.line("reloaded");

    rig.command(&["retry", "1"]).unwrap();
    rig.command(&["drop", "2"]).unwrap();
    until("the page to know", || lost(&router).len() == 1 && lost(&router)[0]["message"] == DROPPED);
    await_fate(&router, "retried", "waiting");
    let _source = rig.start_source();
    await_fate(&router, "retried", "delivered");
    assert_eq!(await_fate(&router, "removed", "lost")["message"], DROPPED);
}

#[test]
fn a_router_that_stops_logs_each_webhook_that_it_leaves() {
    let rig = Rig::new();
    let router = rig.router("", "");
    // These are more than the router reads at once.
    let ids: Vec<_> = (0..210).map(|number| format!("d-{number}")).collect();
    assert!(ids.iter().all(|id| post(&router, "ci", id, b"{}").status() == 202));
    router.signal("TERM");
    router.line(r#""stopped""#);
    let left = router.lines().into_iter().filter(|line| line.contains("leaving a webhook in the spool"));
    let logged: Vec<_> = left.map(|line| serde_json::from_str::<Value>(&line).unwrap()["delivery_id"].take()).collect();
    assert_eq!(logged, ids);
}
