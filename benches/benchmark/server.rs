//! The server under measurement, in a process of its own.

use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tonic::transport::Channel;

use crate::report::megabytes;

/// Killed when dropped.
pub struct Server {
    /// All callers share the one connection, as gRPC clients do.
    pub channel: Channel,
    process: Child,
    metrics: String,
    http: reqwest::Client,
}

impl Server {
    pub async fn embedded(folder: impl AsRef<Path>) -> Result<Self> {
        Self::start(folder.as_ref(), None).await
    }

    pub async fn azure(cache: impl AsRef<Path>, connection_string: &str) -> Result<Self> {
        Self::start(cache.as_ref(), Some(connection_string)).await
    }

    async fn start(folder: &Path, connection_string: Option<&str>) -> Result<Self> {
        let metrics = format!("127.0.0.1:{}", free_port()?);
        let mut command = Command::new(env!("CARGO_BIN_EXE_tabledex"));
        command.args(["serve", "--listen=127.0.0.1:0", "--metrics-listen", &metrics, "--data-dir"]).arg(folder);
        command.env_clear().env("RUST_LOG", "error");
        command.envs(connection_string.map(|text| ("TABLEDEX_AZURE_CONNECTION_STRING", text)));
        let mut process = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let line = BufReader::new(process.stdout.as_mut().context("no output")?).lines().next_line().await?;
        let address = line.as_deref().and_then(|line| line.strip_prefix("listening on "));
        let endpoint = Channel::from_shared(format!("http://{}", address.context("the server did not start")?))?;
        Ok(Self { channel: endpoint.connect().await?, process, metrics, http: http_client()? })
    }

    /// Returns once its folder is free for another.
    pub async fn stop(mut self) -> Result<()> {
        Ok(self.process.kill().await?)
    }

    /// Waits until the search index has every write.
    pub async fn indexed(&self) -> Result<()> {
        loop {
            let metrics = self.http.get(format!("http://{}/metrics", self.metrics)).send().await?.text().await?;
            let lag = metrics.lines().find_map(|line| line.strip_prefix("tabledex_indexer_lag_seconds "));
            if lag.context("the server reports no indexer lag")?.parse::<f64>()? == 0.0 {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    pub fn resident_megabytes(&self) -> Result<f64> {
        self.memory("VmRSS")
    }

    pub fn peak_megabytes(&self) -> Result<f64> {
        self.memory("VmHWM")
    }

    fn memory(&self, name: &str) -> Result<f64> {
        megabytes(&format!("/proc/{}/status", self.process.id().context("the server has stopped")?), name)
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub fn http_client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().build()?)
}
