//! The data that `serve --sample` starts with.

use std::net::SocketAddr;

use super::Engine;
use crate::model::{ErrorKind, Result};

/// Returns lines for the user to try.
pub async fn load(_engine: &Engine, _address: SocketAddr) -> Result<Vec<String>> {
    Err(ErrorKind::NotSupported.because("the sample is not built yet"))
}
