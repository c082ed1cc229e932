//! `tabledex create`.

use anyhow::Result;

use super::Connection;
use super::writing::{Lifetime, RequestId, print_entity, read_fields};
use crate::client::call;
use crate::proto::CreateRequest;
use crate::proto::entity_service_client::EntityServiceClient;

#[derive(clap::Args)]
pub struct Args {
    /// The collection's name
    collection: String,
    /// The fields as a JSON object, or - for standard input
    json: String,
    /// The entity's id [default: a new one]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// The entity's partition
    #[arg(long)]
    partition: Option<String>,
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    once: RequestId,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client()?;
    let request = CreateRequest {
        tenant: client.tenant(),
        fields: read_fields(&client, &args.collection, &args.json).await?,
        json: None,
        collection: args.collection,
        id: args.id.unwrap_or_default(),
        partition: args.partition.unwrap_or_default(),
        expiry: args.lifetime.ttl,
        request_id: args.once.request_id.clone(),
    };
    let reply = call!(client, EntityServiceClient::create, request).await.map_err(|error| args.once.explain(error))?;
    print_entity(reply.entity)
}
