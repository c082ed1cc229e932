//! `tabledex patch`.

use anyhow::Result;

use super::Connection;
use super::arguments::{assignment, text_values};
use super::writing::{Lifetime, Preconditions, RequestId, Target, print_entity, read_fields};
use crate::client::call;
use crate::proto::entity_service_client::EntityServiceClient;
use crate::proto::{MergeRequest, Values};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The fields to change as a JSON object, where null clears one; or - for standard input
    #[arg(required_unless_present_any = ["increments", "ttl"])]
    json: Option<String>,
    /// Add to an integer or decimal field, atomically
    #[arg(long = "increment", value_name = "FIELD=N", value_parser = assignment)]
    increments: Vec<(String, String)>,
    /// Create the entity where it does not exist
    #[arg(long, conflicts_with_all = ["etag", "condition"])]
    upsert: bool,
    #[command(flatten)]
    preconditions: Preconditions,
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    once: RequestId,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client()?;
    let Target { collection, id, partition } = args.target;
    let request = MergeRequest {
        tenant: client.tenant(),
        fields: match &args.json {
            Some(json) => read_fields(&client, &collection, json).await?,
            None => Values::new(),
        },
        json: None,
        increments: text_values(&args.increments)?,
        collection,
        id,
        partition,
        expiry: args.lifetime.ttl,
        request_id: args.once.request_id.clone(),
        etag: args.preconditions.etag(),
        condition: args.preconditions.condition()?,
        upsert: args.upsert,
    };
    let reply = call!(client, EntityServiceClient::merge, request).await.map_err(|error| args.once.explain(error))?;
    print_entity(reply.entity)
}
