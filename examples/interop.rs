//! `write` saves the edge values that all clients share at `$TABLEDEX_ENDPOINT`, and `read WRITER...`
//! checks those writers' copies.

use std::env;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Utc};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, from_value};
use tabledex::client::{Client, Model};
use uuid::Uuid;

#[derive(Debug, Serialize, Deserialize)]
struct Edge {
    text: Option<String>,
    flag: Option<bool>,
    small: Option<i32>,
    big: Option<i64>,
    real: Option<f64>,
    price: Option<Decimal>,
    moment: Option<DateTime<Utc>>,
    token: Option<Uuid>,
    data: Option<Vec<u8>>,
    tags: Option<Vec<String>>,
    extra: Option<Box<RawValue>>,
}

impl Model for Edge {}

#[derive(Deserialize)]
struct Case {
    id: String,
    fields: Value,
}

impl Case {
    /// The file spells as text whatever JSON would round.
    fn edge(&self) -> Result<Edge> {
        let (plain, text) = (|name| self.fields[name].clone(), |name| self.fields[name].as_str());
        Ok(Edge {
            text: from_value(plain("text"))?,
            flag: from_value(plain("flag"))?,
            small: from_value(plain("small"))?,
            big: text("big").map(str::parse).transpose()?,
            real: text("real").map(str::parse).transpose()?,
            price: text("price").map(str::parse).transpose()?,
            moment: text("moment").map(str::parse).transpose()?,
            token: text("token").map(str::parse).transpose()?,
            data: text("data").map(|text| BASE64_STANDARD.decode(text)).transpose()?,
            tags: from_value(plain("tags"))?,
            extra: text("extra").map(serde_json::from_str).transpose()?,
        })
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut file: Value = serde_json::from_str(include_str!("../clients/edge-values.json"))?;
    let cases: Vec<Case> = from_value(file["cases"].take())?;
    let endpoint = env::var("TABLEDEX_ENDPOINT").context("TABLEDEX_ENDPOINT")?;
    let edges = Client::builder(&endpoint).build()?.collection::<Edge>("edge_values")?;
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [command] if command == "write" => {
            edges.apply().await?;
            for case in &cases {
                edges.in_partition("rust").put(&case.id, case.edge()?).await.with_context(|| case.id.clone())?;
            }
            println!("rust wrote {} cases", cases.len());
        }
        [command, writers @ ..] if command == "read" && !writers.is_empty() => {
            for writer in writers {
                for case in &cases {
                    let name = format!("{writer}'s {:?}", case.id);
                    let stored =
                        edges.in_partition(writer).get(&case.id).await?.context(format!("{name} is missing"))?;
                    // Unlike `==`, this tells 1.0 from 1.00 and 0.0 from -0.0, and takes NaN for NaN.
                    let (found, expected) =
                        (format!("{:?}", (stored.id(), &*stored)), format!("{:?}", (&case.id, case.edge()?)));
                    ensure!(found == expected, "{name} is {found}, not {expected}");
                }
                println!("rust read {writer}'s {} cases exactly", cases.len());
            }
        }
        _ => bail!("usage: interop write | interop read WRITER..."),
    }
    Ok(())
}
