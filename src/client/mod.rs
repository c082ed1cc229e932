//! The Rust client.

mod balance;
mod connection;
mod error;
mod options;

pub use connection::Client;
pub(crate) use connection::{Backoff, call, new_request_id, stub};
pub use error::{Error, Result};
pub use options::Options;
