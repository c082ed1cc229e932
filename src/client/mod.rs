//! The Rust client.

mod balance;
mod bulk;
mod catalog;
mod connection;
mod error;
mod options;
mod pages;

pub(crate) use bulk::next_message;
pub(crate) use catalog::describe_problem;
pub use connection::Client;
pub(crate) use connection::{Backoff, call, new_request_id, stub};
pub use error::{Error, Result};
pub use options::Options;
