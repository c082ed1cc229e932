//! The gRPC API's messages and clients, generated from `proto/tabledex/v1`.
//!
//! Releases add fields and enum values: build a message with `..Default::default()`, and give a match a `_` arm.

pub(crate) mod convert;
pub(crate) mod mutations;
pub(crate) mod schema;

#[allow(clippy::all)]
mod generated {
    tonic::include_proto!("tabledex.v1");
}

pub use generated::*;
#[expect(hidden_glob_reexports, reason = "a new RPC would break whoever implemented these traits")]
pub(crate) use generated::{
    backup_service_server, blob_service_server, collection_service_server, entity_service_server, query_service_server,
    search_service_server, session_service_server, tenant_service_server,
};

/// Field values by name, as messages hold them.
pub type Values = std::collections::BTreeMap<String, Value>;

/// The encoded `FileDescriptorSet` of the whole API.
pub(crate) const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
