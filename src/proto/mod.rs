//! The gRPC API's messages, clients and servers, generated from `proto/tabledex/v1`.

pub(crate) mod convert;
pub(crate) mod mutations;
pub(crate) mod schema;

#[allow(clippy::all)]
mod generated {
    tonic::include_proto!("tabledex.v1");
}

pub use generated::*;

/// Field values by name, as messages hold them.
pub type Values = std::collections::BTreeMap<String, Value>;

/// The encoded `FileDescriptorSet` of the whole API.
pub(crate) const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
