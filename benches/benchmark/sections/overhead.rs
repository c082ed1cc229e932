//! The time that the service adds to storage's own.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rand::random_range;
use serde_json::{Value, json};

use super::DELAY;
use crate::Settings;
use crate::api::Api;
use crate::data::{self, Notes, ORDERS_PER_CUSTOMER, Order, ROWS_PER_ORDER};
use crate::peers::azurite::Azurite;
use crate::report::{Goal, Row};
use crate::server::Server;
use crate::timing::{Speed, compare};

/// Azurite scans its table for each query, so more would add its own time to both sides.
const TOTAL: usize = 50;

pub async fn run(settings: &Settings) -> Result<Vec<Row>> {
    let (azurite, cache) = (Azurite::behind(DELAY)?, settings.folder()?);
    let server = Server::azure(&cache, &azurite.connection_string).await?;
    let name = format!("orders{}", rand::random::<u32>());
    let api = Api::apply(&server, data::schema(&name, Notes::Plain)).await?;
    api.import(Order::all(TOTAL).map(|order| order.upsert())).await?;

    // The direct calls take their keys and rows from what the server stored for the first order.
    let first = Order::new(0, TOTAL);
    let mut rows = azurite.range(&api.table, "").await?;
    rows.retain(|row| key(row).ends_with(&first.id));
    ensure!(rows.len() == ROWS_PER_ORDER, "the order has {} rows", rows.len());
    let before = |part: &str| rows.iter().find_map(|row| Some(key(row).split_once(part)?.0)).context("no such row");
    let by_customer = before(&first.customer)?;
    let by_id =
        rows.iter().map(key).find(|key| key.starts_with("PK@")).context("no entity row")?.trim_end_matches(&first.id);
    let templates = rows.iter().map(insertable).collect_vec();

    let (id, customer) = (|| data::id(random_range(0..TOTAL)), || data::customer(random_range(0..TOTAL), TOTAL));
    let direct_get = async |_| azurite.get(&api.table, &format!("{by_id}{}", id())).await.map(drop);
    let get = compare(settings.round, 1, async |_| api.get(&id()).await, direct_get).await?;

    let direct_query = async |_| {
        ensure!(azurite.range(&api.table, &format!("{by_customer}{}", customer())).await?.len() == ORDERS_PER_CUSTOMER);
        Ok(())
    };
    let query = compare(settings.round, 1, async |_| api.orders_of(&customer()).await, direct_query).await?;

    let made = Cell::new(TOTAL);
    let new_id = || data::id(made.replace(made.get() + 1));
    let direct_create = async |touched: &[&str]| {
        let id = new_id();
        let rows = templates.iter().map(|row| row.replace(&first.id, &id)).collect_vec();
        azurite.insert(&api.table, touched, &rows).await
    };
    let our_create = async |_| api.create(&new_id(), first.fields()).await;
    let create = compare(settings.round, 1, &our_create, async |_| direct_create(&[]).await).await?;
    // Two rows of the direct caller's own stand for the receipt and the fence.
    let guards = ["~guard@1", "~guard@2"];
    azurite
        .insert(&api.table, &[], &guards.map(|key| json!({"PartitionKey": "00", "RowKey": key}).to_string()))
        .await?;
    let guarded = compare(settings.round, 1, &our_create, async |_| direct_create(&guards).await).await?;

    let row = |work, peer, [ours, theirs]: [Speed; 2]| {
        Row::new(work, ours.median_ms, "ms").against(peer, theirs.median_ms).goal(Goal::AtMostTimes(1.1))
    };
    Ok(vec![
        row("get", "direct REST", get),
        row("create", "direct REST", create),
        row("create", "direct REST, with two more operations", guarded),
        row("index query for 10", "direct REST", query),
    ])
}

fn key(row: &Value) -> &str {
    row["RowKey"].as_str().unwrap_or_default()
}

fn insertable(row: &Value) -> String {
    let mut columns = row.as_object().cloned().unwrap_or_default();
    columns.retain(|name, _| !name.starts_with("odata.") && !name.starts_with("Timestamp"));
    Value::Object(columns).to_string()
}
