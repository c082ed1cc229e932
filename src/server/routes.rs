//! Puts the services together. Those of the API are all behind the entrance.

use std::sync::Arc;

use anyhow::Result;
use axum::middleware::from_fn_with_state;
use tonic::service::Routes;
use tonic_health::server::{HealthReporter, health_reporter};
use tonic_reflection::server::Builder;

use super::entrance::{Entrance, enter};
use super::{backups, blobs, collections, entities, queries, search, sessions, tenants};
use crate::proto::DESCRIPTORS;

/// Nothing admits the calls that need no token, so their messages must be small.
const OPEN_MESSAGE_BYTES: usize = 4096;

pub fn build(entrance: Entrance) -> Result<(Routes, HealthReporter)> {
    let mut api = Routes::builder();
    collections::register(&mut api);
    entities::register(&mut api);
    queries::register(&mut api);
    search::register(&mut api);
    blobs::register(&mut api);
    sessions::register(&mut api);
    backups::register(&mut api, entrance.limits.max_restore_mib());
    tenants::register(&mut api);
    let api = api.routes().into_axum_router().layer(from_fn_with_state(Arc::new(entrance), enter));

    // Added after the layer, and so open to all: they tell nothing of any tenant.
    let (reporter, health) = health_reporter();
    let reflection = || {
        Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            // So that grpcurl can show an error's details.
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::from(api)
        .add_service(health.max_decoding_message_size(OPEN_MESSAGE_BYTES))
        .add_service(reflection().build_v1()?.max_decoding_message_size(OPEN_MESSAGE_BYTES))
        .add_service(reflection().build_v1alpha()?.max_decoding_message_size(OPEN_MESSAGE_BYTES));
    Ok((routes.prepare(), reporter))
}
