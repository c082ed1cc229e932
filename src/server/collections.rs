//! The collections service.

use tonic::service::RoutesBuilder;

pub fn register(_routes: &mut RoutesBuilder) {}
