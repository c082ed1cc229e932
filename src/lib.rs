//! Tabledex turns Azure Table Storage into an indexed, searchable, multi-tenant document store.
//!
//! [`client`] calls a server with typed models, and [`proto`] is the gRPC API as generated.
//! `ARCHITECTURE.md` describes the private modules.

#![allow(dead_code, unused_imports)]

#[doc(hidden)]
pub mod cli;
pub mod client;
mod formats;
mod model;
pub mod proto;
mod store;
