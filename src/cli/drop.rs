//! `tabledex drop`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Connection, output};
use crate::client::stub;
use crate::model::excerpt;
use crate::proto::DropCollectionRequest;
use crate::proto::collection_service_client::CollectionServiceClient;

#[derive(clap::Args)]
pub struct Args {
    /// The collection's name
    collection: String,
    /// Confirm: this cannot be undone
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let name = excerpt(&args.collection);
    ensure!(args.yes, "this deletes {name} and all its entities for good; pass --yes to go ahead");
    let client = args.connection.client()?;
    let request = DropCollectionRequest { tenant: client.tenant(), collection: args.collection.clone() };
    // Never retried: by then the name may be another collection's.
    client.until(client.deadline(), stub!(client, CollectionServiceClient).drop_collection(request)).await?;
    output::outcome(format_args!("dropped {name}"), json!({"collection": args.collection, "dropped": true}))
}
