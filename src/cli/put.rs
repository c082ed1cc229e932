//! `tabledex put`.

use anyhow::Result;

use super::Connection;
use super::writing::{Lifetime, Preconditions, RequestId, Target, print_entity, read_fields};
use crate::client::call;
use crate::proto::ReplaceRequest;
use crate::proto::entity_service_client::EntityServiceClient;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The fields as a JSON object, or - for standard input
    json: String,
    /// Fail where the entity does not exist
    #[arg(long)]
    must_exist: bool,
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
    let request = ReplaceRequest {
        tenant: client.tenant(),
        fields: read_fields(&client, &collection, &args.json).await?,
        json: None,
        collection,
        id,
        partition,
        expiry: args.lifetime.ttl,
        request_id: args.once.request_id.clone(),
        etag: args.preconditions.etag(),
        condition: args.preconditions.condition()?,
        upsert: args.preconditions.is_empty() && !args.must_exist,
    };
    let reply = call!(client, EntityServiceClient::replace, request).await.map_err(|error| args.once.explain(error))?;
    print_entity(reply.entity)
}
