//! `tabledex search`.

use anyhow::{Result, bail};

use super::Connection;

#[derive(clap::Args)]
pub struct Args {
    // Last, since its help heading carries on to whatever follows it.
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<()> {
    let _client = args.connection.client()?;
    bail!("search is not built yet")
}
