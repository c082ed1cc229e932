//! `tabledex token`. It needs the key file and no server.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{TimeDelta, Utc};

use super::output;
use crate::model::Random;
use crate::server::auth::{Access, Caller, Grant, Keys};

#[derive(clap::Args)]
pub struct Args {
    /// Print a new signing key instead of a token
    #[arg(long)]
    new_key: bool,
    /// The server's keys. The first one signs
    #[arg(long, env = "TABLEDEX_TOKEN_KEY_FILE", value_name = "FILE", required_unless_present = "new_key")]
    key_file: Option<PathBuf>,
    /// The tenant that the token is for
    #[arg(long, default_value = "default", conflicts_with = "all_tenants")]
    tenant: String,
    /// Every tenant instead
    #[arg(long)]
    all_tenants: bool,
    /// What the token may do
    #[arg(long, default_value = "read")]
    access: Access,
    /// Only this collection, and whatever else is named. Repeat for more
    #[arg(long = "collection", value_name = "NAME")]
    collections: Vec<String>,
    /// Only this blob container, and whatever else is named. Repeat for more
    #[arg(long = "container", value_name = "NAME")]
    containers: Vec<String>,
    /// Only web sessions, and whatever else is named
    #[arg(long)]
    sessions: bool,
    /// Only this partition of the collections
    #[arg(long, requires = "collections")]
    partition: Option<String>,
    /// Only the entity of this id, in that partition or in none
    #[arg(long, requires = "collections")]
    id: Option<String>,
    /// How long the token lasts
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
    expires_in: Duration,
    /// Whom it is for, as the server's logs will show
    #[arg(long, value_name = "NAME")]
    subject: Option<String>,
}

pub async fn run(args: Args) -> Result<()> {
    let Some(path) = args.key_file.filter(|_| !args.new_key) else {
        return output::line(hex::encode(Random::from_os().bytes::<32>()));
    };
    let file = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let keys = Keys::parse(&file).with_context(|| path.display().to_string())?;
    let grant = Grant {
        collections: args.collections,
        containers: args.containers,
        sessions: args.sessions,
        partition: args.partition,
        id: args.id,
        ..Grant::whole(args.access, (!args.all_tenants).then_some(args.tenant))
    };
    let expires = TimeDelta::from_std(args.expires_in).ok().and_then(|life| Utc::now().checked_add_signed(life));
    output::line(keys.sign(Caller { subject: args.subject, grant }, expires.context("--expires-in is too long")?)?)
}
