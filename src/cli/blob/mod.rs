//! `tabledex blob`.

mod transfer;

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value as Json, json};

use super::{Connection, output};
use crate::client::{Client, call};
use crate::proto::blob_service_client::BlobServiceClient;
use crate::proto::*;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    // Last, since its help heading carries on to whatever follows it.
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
struct Target {
    /// The container
    container: String,
    /// The blob's name, with / between folders
    name: String,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Upload a file, making the container if need be
    Put(transfer::Put),
    /// Download a blob, or a range of it
    Get(transfer::Get),
    /// Show a blob's size, content type and etag
    Stat(Target),
    /// List a container's blobs
    List {
        /// The container
        container: String,
        /// Only names that start with this
        prefix: Option<String>,
        /// List one level, with an entry for each folder
        #[arg(long)]
        by_folder: bool,
    },
    /// Delete a blob, or all under a prefix
    Delete {
        #[command(flatten)]
        target: Target,
        /// Only if the blob's etag is this one
        #[arg(long)]
        etag: Option<String>,
        /// Delete every blob whose name starts with NAME; end it with / to mean a folder
        #[arg(long, conflicts_with = "etag")]
        prefix: bool,
    },
    /// Make a URL that reaches a blob in Azure without other credentials
    Link {
        #[command(flatten)]
        target: Target,
        /// For uploading the blob, in place of downloading it
        #[arg(long)]
        upload: bool,
        /// How long it works
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
        valid_for: Duration,
    },
    /// List the tenant's containers
    Containers,
    /// Delete a container and its blobs
    Drop {
        /// The container
        container: String,
        /// Confirm that its blobs are to be deleted
        #[arg(long)]
        yes: bool,
    },
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client()?;
    let tenant = client.tenant();
    match args.command {
        Command::Put(put) => transfer::put(&client, put).await,
        Command::Get(get) => transfer::get(&client, get).await,
        Command::Stat(Target { container, name }) => {
            let reply =
                call!(client, BlobServiceClient::stat_blob, StatBlobRequest { tenant, container, name }).await?;
            output::records(reply.blob.map(describe))
        }
        Command::List { container, prefix, by_folder } => {
            let prefix = prefix.unwrap_or_default();
            list(&client, ListBlobsRequest { tenant, container, prefix, by_folder, ..Default::default() }).await
        }
        Command::Delete { target: Target { container, name }, etag, prefix } => {
            let deleted = if prefix {
                let request = DeleteBlobsRequest { tenant, container, prefix: name };
                call!(client, BlobServiceClient::delete_blobs, request).await?.deleted
            } else {
                let request = DeleteBlobRequest { tenant, container, name, etag: etag.unwrap_or_default() };
                call!(client, BlobServiceClient::delete_blob, request).await?.deleted.into()
            };
            output::outcome(format_args!("Blobs deleted: {deleted}."), json!({"deleted": deleted}))
        }
        Command::Link { target: Target { container, name }, upload, valid_for } => {
            let request =
                CreateBlobLinkRequest { tenant, container, name, upload, valid_for: Some(valid_for.try_into()?) };
            let link = call!(client, BlobServiceClient::create_blob_link, request).await?;
            output::outcome(&link.url, json!({"url": link.url, "expires": link.expires.map(|time| time.to_string())}))
        }
        Command::Containers => {
            let reply = call!(client, BlobServiceClient::list_containers, ListContainersRequest { tenant }).await?;
            let describe =
                |container: Container| json!({"name": container.name, "storage_name": container.storage_name});
            output::records(reply.containers.into_iter().map(describe))
        }
        Command::Drop { yes: false, .. } => bail!("this deletes every blob in the container; add --yes to go ahead"),
        Command::Drop { container, yes: true } => {
            let request = DropContainerRequest { tenant, container: container.clone() };
            call!(client, BlobServiceClient::drop_container, request).await?;
            output::outcome(format_args!("Dropped {container}."), json!({"dropped": container}))
        }
    }
}

async fn list(client: &Client, mut request: ListBlobsRequest) -> Result<()> {
    loop {
        let page = call!(client, BlobServiceClient::list_blobs, request.clone()).await?;
        let folders = page.folders.into_iter().map(|name| json!({"name": name, "folder": true}));
        output::records(folders.chain(page.blobs.into_iter().map(describe)))?;
        if page.cursor.is_empty() {
            return Ok(());
        }
        request.cursor = page.cursor;
    }
}

fn describe(blob: Blob) -> Json {
    json!({
        "name": blob.name,
        "size": blob.size,
        "content_type": blob.content_type,
        "etag": blob.etag,
        "updated": blob.updated.map(|time| time.to_string()),
    })
}
