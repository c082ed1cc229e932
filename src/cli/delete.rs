//! `tabledex delete`.

use anyhow::Result;
use serde_json::json;

use super::writing::{Preconditions, RequestId, Target};
use super::{Connection, output};
use crate::client::call;
use crate::model::Key;
use crate::proto::DeleteRequest;
use crate::proto::entity_service_client::EntityServiceClient;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    preconditions: Preconditions,
    #[command(flatten)]
    once: RequestId,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client()?;
    let Target { collection, id, partition } = args.target;
    let key = Key::new(&partition, &id);
    let request = DeleteRequest {
        tenant: client.tenant(),
        collection,
        id,
        partition,
        request_id: args.once.request_id.clone(),
        etag: args.preconditions.etag(),
        condition: args.preconditions.condition()?,
    };
    call!(client, EntityServiceClient::delete, request).await.map_err(|error| args.once.explain(error))?;
    let object = match key.partition.as_str() {
        "" => json!({"id": key.id, "deleted": true}),
        partition => json!({"id": key.id, "partition": partition, "deleted": true}),
    };
    output::outcome(format_args!("deleted {key}"), object)
}
