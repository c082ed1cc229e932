//! The embedded store's everyday calls, beside PostgreSQL's.

use anyhow::Result;
use futures::future::try_join_all;
use itertools::Itertools;
use rand::{random, random_range};

use crate::Settings;
use crate::api::Api;
use crate::data::{self, Notes, Order};
use crate::peers::postgres::{Caller, Indexing, Postgres};
use crate::report::{Goal, Row};
use crate::server::Server;
use crate::timing::{Speed, compare};

const MANY: usize = 32;

pub async fn run(settings: &Settings) -> Result<Vec<Row>> {
    let (total, folder) = (settings.scaled(100_000), settings.folder()?);
    let server = Server::embedded(&folder).await?;
    let api = Api::apply(&server, data::schema("orders", Notes::Plain)).await?;
    api.import(Order::all(total).map(|order| order.upsert())).await?;
    let postgres = Postgres::start(settings)?;
    postgres.load(&Order::all(total).collect_vec(), Notes::Plain, Indexing::AfterCopy).await?;
    postgres.execute(&["VACUUM ANALYZE", "CHECKPOINT"]).await?;
    let theirs = try_join_all((0..MANY).map(|_| Caller::new(&postgres))).await?;

    let (id, customer) = (|| data::id(random_range(0..total)), || data::customer(random_range(0..total), total));
    let mut speeds = Vec::new();
    for callers in [1, MANY] {
        let their_get = async |caller: usize| theirs[caller].get(&id()).await;
        speeds.push((
            "get",
            callers,
            compare(settings.round, callers, async |_| api.get(&id()).await, their_get).await?,
        ));
    }
    for callers in [1, MANY] {
        let ours = async |_| api.orders_of(&customer()).await;
        let their_query = async |caller: usize| theirs[caller].orders_of(&customer()).await;
        speeds.push(("index query for 10", callers, compare(settings.round, callers, ours, their_query).await?));
    }
    for callers in [1, MANY] {
        let ours = async |_| api.set_amount(&id(), random()).await;
        let their_update = async |caller: usize| theirs[caller].set_amount(&id(), random()).await;
        speeds.push(("durable update", callers, compare(settings.round, callers, ours, their_update).await?));
    }

    let name = postgres.name()?;
    let row = |work, callers, ours: Speed| {
        Row::new(format!("{work}, {callers} caller{}", if callers == 1 { "" } else { "s" }), ours.per_second, "calls/s")
    };
    let mut rows = Vec::new();
    for (work, callers, [ours, theirs]) in speeds {
        rows.push(row(work, callers, ours).against(&name, theirs.per_second).goal(Goal::AtLeastTimes(1.0)));
    }
    for callers in [1, MANY] {
        let their_get = async |caller: usize| theirs[caller].get(&id()).await;
        let [ours, theirs] = compare(settings.round, callers, async |_| api.nothing().await, their_get).await?;
        rows.push(row("an empty call", callers, ours).against(format!("{name}, get"), theirs.per_second));
    }
    Ok(rows)
}
