//! `tabledex verify`.

use anyhow::{Result, bail};
use serde_json::json;

use super::{Connection, output};
use crate::client::{Error, describe_problem, stub};
use crate::proto::VerifyCollectionRequest;
use crate::proto::collection_service_client::CollectionServiceClient;

#[derive(clap::Args)]
pub struct Args {
    /// The collection's name
    collection: String,
    /// Mend what disagrees, taking the entities as the truth
    #[arg(long)]
    repair: bool,
    /// First write every index row and the search index again; implies --repair
    #[arg(long)]
    rebuild: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client()?;
    let Args { collection, repair, rebuild, .. } = args;
    let request = VerifyCollectionRequest { tenant: client.tenant(), collection, repair, rebuild };
    let waiting = output::spinner("verifying");
    let reply = stub!(client, CollectionServiceClient).verify_collection(request).await.map_err(Error::from)?;
    waiting.finish_and_clear();
    let report = reply.into_inner();
    report.problems.iter().map(describe_problem).for_each(output::remark);
    let (entities, found, repaired) = (report.entities, report.problems_found, report.problems_repaired);
    let printed = output::outcome(
        format_args!("entities: {entities}, problems: {found}, repaired: {repaired}"),
        json!({"entities": entities, "problems": found, "repaired": repaired}),
    );
    match found.saturating_sub(repaired) {
        0 => printed,
        left if repair || rebuild => bail!("{left} of the problems could not be repaired"),
        _ => bail!("the indexes disagree with the entities; run it again with --repair"),
    }
}
