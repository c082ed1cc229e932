//! Real servers that race, meet a faulty network, or are killed, lose and double no acknowledged write.

use std::cell::RefCell;
use std::sync::atomic::Ordering;

use futures::future::join_all;
use serde_json::json;
use tabledex::proto::Mutation;

use crate::harness::{Storage, eventually, reason};
use crate::proxy::Proxy;
use crate::things::*;

const SCHEMA: &str = "[fields]\nn = { type = 'int64', index = true }\ntext = { type = 'string', search = true }";

/// Adds an entity and counts it, so that a lost or doubled write shows as a difference.
fn add_and_count() -> Vec<Mutation> {
    vec![create("", json!({"n": -1, "text": "entry"})), increment("count", json!({"n": 1}))]
}

async fn assert_counted(things: &Things, mut acknowledged: Vec<String>) {
    acknowledged.sort();
    assert_eq!(things.ids("n eq -1").await, acknowledged);
    assert_eq!(things.fields("count").await, json!({"n": acknowledged.len()}));
    assert_eq!(things.cli(&["search", NAME, "entry", "--limit", "1000"]).await.lines().len(), acknowledged.len());
    things.assert_sound().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn two_servers_racing_conditional_writes_lose_no_update() {
    let Some(storage) = Storage::azure() else { return };
    let replicas = [Things::serve(&storage, SCHEMA).await, Things(storage.serve().await)];
    replicas[0].add("count", json!({"n": 0})).await;
    let add_ten = async |replica: &Things| {
        let mut added = 0;
        while added < 10 {
            let seen = replica.get("count").await.unwrap();
            let next = merge("count", json!({"n": plain(&seen)["n"].as_i64().unwrap() + 1}));
            match replica.write(Mutation { etag: seen.etag, ..next }).await {
                Ok(_) => added += 1,
                Err(status) => assert_eq!(reason(&status), "ETAG_MISMATCH"),
            }
        }
    };
    join_all(replicas.iter().chain(&replicas).map(add_ten)).await;
    assert_eq!(replicas[1].ids("n eq 40").await, ["count"]);
    replicas[1].assert_sound().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn through_a_faulty_proxy_each_write_is_applied_once() {
    let Some(storage) = Storage::azure() else { return };
    let (proxy, storage) = Proxy::before(&storage).await;
    let replicas = [Things::serve(&storage, SCHEMA).await, Things(storage.serve().await)];
    replicas[0].add("count", json!({"n": 0})).await;
    proxy.start_faults();
    let write = async |replica: &Things| {
        let mut ids = Vec::new();
        while ids.len() < 15 {
            match replica.transact(add_and_count(), "").await {
                Ok(mut reply) => ids.push(reply.entities.remove(0).id),
                Err(status) => assert_eq!(reason(&status), "UNAVAILABLE"),
            }
        }
        ids
    };
    let acknowledged = join_all(replicas.iter().chain(&replicas).map(write)).await.concat();
    proxy.end_faults().await;
    assert!(proxy.faults.load(Ordering::Relaxed) > 20);
    assert_counted(&replicas[1], acknowledged).await;
}

on_both! {
    async fn after_kill_9_each_write_is_there_once(storage: Storage) {
        let mut things = Things::serve(&storage, SCHEMA).await;
        things.add("count", json!({"n": 0})).await;
        let acknowledged = RefCell::new(Vec::new());
        for round in 1..=3 {
            let write_until_killed = async |writer: usize| {
                for number in 0.. {
                    let request_id = format!("{round}-{writer}-{number}");
                    let Ok(mut reply) = things.transact(add_and_count(), &request_id).await else { return request_id };
                    acknowledged.borrow_mut().push(reply.entities.remove(0).id);
                }
                unreachable!()
            };
            let kill = async {
                let goal = acknowledged.borrow().len() + 10;
                eventually(async || (acknowledged.borrow().len() >= goal).then_some(())).await;
                let command = format!("kill -9 {}", things.process.id().unwrap());
                assert!(tokio::process::Command::new("sh").args(["-c", &command]).status().await.unwrap().success());
            };
            let (unanswered, ()) = tokio::join!(join_all((0..8).map(write_until_killed)), kill);
            things.0.process.wait().await.unwrap();
            things = Things(storage.serve().await);
            for request_id in unanswered {
                let mut reply = things.transact(add_and_count(), &request_id).await.unwrap();
                acknowledged.borrow_mut().push(reply.entities.remove(0).id);
            }
        }
        assert_counted(&things, acknowledged.into_inner()).await;
    }
}
