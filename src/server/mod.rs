//! The gRPC server.
//!
//! ```no_run
//! # async fn run() -> anyhow::Result<()> {
//! use tabledex::server::{Config, Server};
//!
//! let server = Server::start(Config::from_flags(["--listen=127.0.0.1:0", "--data-dir=data"])?).await?;
//! println!("listening on {}", server.address());
//! server.stop().await;
//! # Ok(())
//! # }
//! ```

/// Adds a generated server to the routes, with our limit on the size of a request.
macro_rules! add_service {
    ($routes:expr, $server:expr) => {{
        $routes.add_service($server.max_decoding_message_size($crate::server::body::MESSAGE_BYTES));
    }};
}

pub(crate) mod auth;
mod backups;
mod blobs;
mod body;
mod collections;
mod config;
mod entities;
mod entrance;
mod health;
mod lifecycle;
mod limits;
mod queries;
mod readers;
mod reload;
mod routes;
mod rpc;
mod sample;
mod search;
mod sessions;
mod status;
mod storage;
pub(crate) mod telemetry;
mod tenants;
mod tls;

use self::auth::{Access, Reach, Resource};
pub use self::config::Config;
pub use self::lifecycle::Server;
use self::rpc::{Reply, ReplyStream, Rpc, incoming, streaming, unary};
use crate::engine::{Engine, EngineOptions};
