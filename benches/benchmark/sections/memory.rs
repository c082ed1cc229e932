//! The server's resident memory, mapped files included.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use crate::Settings;
use crate::api::Api;
use crate::data::{self, Notes, Order};
use crate::report::Goal::AtMost;
use crate::report::{Row, count};
use crate::server::Server;

const ENTITIES_PER_COLLECTION: usize = 100;
const PAUSE_PER_PAGE: Duration = Duration::from_millis(5);

pub async fn run(settings: &Settings) -> Result<Vec<Row>> {
    let (entities, collections) = (settings.scaled(1_000_000), settings.scaled(1_000));
    let [idle, streaming] = streaming(settings, entities).await?;

    let folder = settings.folder()?;
    let server = Server::embedded(&folder).await?;
    fill_collections(&server, collections, ENTITIES_PER_COLLECTION).await?;
    let searched = server.peak_megabytes()?;
    Ok(vec![
        Row::new(format!("idle, on {} entities", count(entities)), idle, "MB").goal(AtMost(50.0)),
        Row::new("added by streaming them to a slow reader", streaming, "MB").goal(AtMost(64.0)),
        Row::new(format!("peak, filling and searching {} collections", count(collections)), searched, "MB")
            .goal(AtMost(512.0)),
    ])
}

/// A new server's memory, and how far above that its peak is once it has sent every entity.
async fn streaming(settings: &Settings, total: usize) -> Result<[f64; 2]> {
    let (folder, mut schema) = (settings.folder()?, data::schema("orders", Notes::Plain));
    schema.fields.iter_mut().for_each(|field| field.index = false);
    let loader = Server::embedded(&folder).await?;
    Api::apply(&loader, schema.clone()).await?.import(Order::all(total).map(|order| order.upsert())).await?;
    // The stream could otherwise hide in memory that the import had freed.
    loader.stop().await?;

    let server = Server::embedded(&folder).await?;
    let api = Api::apply(&server, schema).await?;
    sleep(settings.round).await;
    let idle = server.resident_megabytes()?;
    let (mut pages, mut read) = (api.query(None).await?, 0);
    sleep(settings.round * 5).await;
    while let Some(page) = pages.message().await? {
        read += page.entities.len();
        sleep(PAUSE_PER_PAGE).await;
    }
    ensure!(read == total, "the stream gave {read} entities");
    Ok([idle, server.peak_megabytes()? - idle])
}

/// Makes searched collections, waits until they are indexed, and searches each.
pub async fn fill_collections(server: &Server, collections: usize, entities: usize) -> Result<()> {
    const AT_ONCE: usize = 8;
    let fill = async |number| {
        let api = Api::apply(server, data::schema(&format!("orders{number}"), Notes::Searched)).await?;
        api.import(Order::all(entities).map(|order| order.upsert())).await.and(Ok(api))
    };
    let filled: Vec<Api> = stream::iter(0..collections).map(&fill).buffered(AT_ONCE).try_collect().await?;
    server.indexed().await?;
    let notes = Order::new(0, entities).notes;
    for api in filled {
        ensure!(api.search(notes.split(' ').next().unwrap_or_default()).await? > 0, "a search found nothing");
    }
    Ok(())
}
