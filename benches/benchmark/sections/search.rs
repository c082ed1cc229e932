//! The ten best hits for one word.

use anyhow::{Result, ensure};
use itertools::Itertools;
use rand::random_range;

use crate::Settings;
use crate::api::{Api, TOP};
use crate::data::{self, Notes, Order};
use crate::peers::library::Library;
use crate::peers::postgres::{Indexing, Postgres, Searcher};
use crate::report::{Goal, Row, count};
use crate::server::Server;
use crate::timing::compare;

const WORDS: usize = 20;

pub async fn run(settings: &Settings) -> Result<Vec<Row>> {
    let (total, folder, library_folder) = (settings.scaled(100_000), settings.folder()?, settings.folder()?);
    let orders = Order::all(total).collect_vec();
    let server = Server::embedded(&folder).await?;
    let api = Api::apply(&server, data::schema("orders", Notes::Searched)).await?;
    api.import(Order::all(total).map(|order| order.upsert())).await?;
    server.indexed().await?;
    let postgres = Postgres::start(settings)?;
    postgres.load(&orders, Notes::Searched, Indexing::AfterCopy).await?;
    postgres.execute(&["VACUUM ANALYZE", "CHECKPOINT"]).await?;
    let (searcher, library) = (Searcher::new(&postgres).await?, Library::build(library_folder.path(), &orders)?);

    // Rarest first, among those that fill the top ten.
    let matches = orders.iter().flat_map(|order| order.notes.split(' ').unique()).counts();
    let words =
        matches.into_iter().map(|(word, matches)| (matches, word)).filter(|word| word.0 >= TOP).sorted().collect_vec();
    ensure!(words.len() >= WORDS, "the scale is too small to search");

    let mut rows = Vec::new();
    let common = ("common", &words[words.len() - WORDS..], Some(Goal::AtMostTimes(0.1)));
    for (kind, words, goal) in [common, ("rare", &words[..WORDS], None)] {
        let word = || words[random_range(0..WORDS)].1;
        let ours = async |_| is_full(api.search(word()).await?);
        let work = format!("{kind} word, median {} matches", count(words[WORDS / 2].0));

        let [own, theirs] =
            compare(settings.round, 1, &ours, async |_| is_full(searcher.search(word()).await?)).await?;
        let row = Row::new(&work, own.median_ms, "ms").against(postgres.name()?, theirs.median_ms);
        rows.push(goal.into_iter().fold(row, Row::goal));
        let [own, theirs] = compare(settings.round, 1, &ours, async |_| is_full(library.search(word())?)).await?;
        rows.push(Row::new(work, own.median_ms, "ms").against("tantivy", theirs.median_ms).goal(Goal::AtMostOver(0.5)));
    }
    Ok(rows)
}

fn is_full(hits: usize) -> Result<()> {
    ensure!(hits == TOP, "a search gave {hits} hits");
    Ok(())
}
