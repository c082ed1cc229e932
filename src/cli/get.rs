//! `tabledex get`.

use anyhow::Result;

use super::writing::Target;
use super::{Connection, output};
use crate::client::call;
use crate::formats::Printed;
use crate::proto::GetRequest;
use crate::proto::entity_service_client::EntityServiceClient;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Also print when it was created and updated
    #[arg(long)]
    times: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client()?;
    let Target { collection, id, partition } = args.target;
    let request = GetRequest { tenant: client.tenant(), collection, id, partition };
    let entity = call!(client, EntityServiceClient::get, request).await?.entity.unwrap_or_default();
    output::entities(&[Printed { with_times: args.times, ..output::printed(entity)? }])
}
