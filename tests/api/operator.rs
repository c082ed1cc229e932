//! What an operator has at hand: keys, certificates, logs, probes and signals.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::Value;
use tabledex::proto::{BulkWriteRequest, BulkWriteResponse, Mutation, MutationKind};
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use crate::harness::{Server, Storage, command, eventually};

pub const NOTES: &str = "name = 'notes'\n[fields]\ntext = { type = 'string' }\n";

/// Replaces the file in one step, as Kubernetes does, and returns its path.
pub fn put_file(storage: &Storage, name: &str, contents: impl AsRef<[u8]>) -> String {
    let (draft, path) = (storage.path("draft"), storage.path(name));
    fs::write(&draft, contents).unwrap();
    fs::rename(draft, &path).unwrap();
    path.to_str().unwrap().to_owned()
}

pub async fn stdout_of(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub async fn stderr_of_failure(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert!(!output.status.success(), "{command:?} succeeded");
    String::from_utf8(output.stderr).unwrap()
}

pub async fn new_key() -> String {
    stdout_of(command().args(["token", "--new-key"])).await
}

/// `flags` are those of `tabledex token`, with spaces between them.
pub async fn token(key_file: &str, flags: &str) -> String {
    stdout_of(command().args(["token", "--key-file", key_file]).args(flags.split_whitespace())).await
}

pub fn with_token<T>(token: &str, message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    request
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(rcgen::DnType::CommonName, "authority");
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for loopback and its key, in PEM.
    pub fn issue(&self) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        (certificate.pem(), key.serialize_pem())
    }
}

/// A server whose logs are kept and whose probes can be called.
pub struct Watched {
    pub server: Server,
    log: PathBuf,
}

impl Watched {
    pub async fn start(storage: &Storage, flags: &[&str]) -> Self {
        let mut command = storage.serve_command();
        command.args(["--metrics-listen=127.0.0.1:0", "--log-format=json"]).args(flags).env("RUST_LOG", "info");
        Self::spawn(command, storage).await
    }

    pub async fn spawn(mut command: Command, storage: &Storage) -> Self {
        let log = storage.path(&format!("log-{}", rand::random::<u32>()));
        command.stderr(File::create(&log).unwrap());
        Self { server: Server::spawn(command, storage.clone()).await, log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn logged(&self, message: &str) -> Option<Value> {
        self.log()
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .find(|line| line["message"] == message)
    }

    pub async fn probe(&self, path: &str) -> (u16, String) {
        let started = self.logged("started").unwrap();
        let url = format!("http://{}{path}", started["metrics_address"].as_str().unwrap());
        let response = reqwest::Client::builder().no_proxy().build().unwrap().get(url).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// The value of one series, written as `/metrics` writes it.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        let (_, text) = self.probe("/metrics").await;
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub async fn until_metric(&self, series: &str, value: f64) {
        eventually(async || (self.metric(series).await == Some(value)).then_some(())).await;
    }
}

pub async fn send_sigterm(server: &Server) {
    stdout_of(Command::new("sh").args(["-c", &format!("kill -TERM {}", server.process.id().unwrap())])).await;
}

pub async fn stop(server: &mut Server) {
    send_sigterm(server).await;
    assert!(server.process.wait().await.unwrap().success());
}

/// A BulkWrite to `notes` that stays open until it is dropped.
pub struct OpenStream {
    tenant: String,
    requests: mpsc::Sender<BulkWriteRequest>,
    pub replies: Streaming<BulkWriteResponse>,
}

impl OpenStream {
    pub async fn open(server: &Server, tenant: &str, timeout: Option<Duration>) -> Result<Self, Status> {
        let (requests, receiver) = mpsc::channel(1);
        requests.send(Self::creation(tenant)).await.unwrap();
        let mut request = tonic::Request::new(ReceiverStream::new(receiver));
        timeout.into_iter().for_each(|timeout| request.set_timeout(timeout));
        let mut replies = server.entities().bulk_write(request).await?.into_inner();
        replies.message().await?;
        Ok(Self { tenant: tenant.into(), requests, replies })
    }

    pub async fn write(&mut self) {
        self.requests.send(Self::creation(&self.tenant)).await.unwrap();
        assert_eq!(self.replies.message().await.unwrap().unwrap().results[0].failure, None);
    }

    fn creation(tenant: &str) -> BulkWriteRequest {
        let mutations = vec![Mutation { kind: MutationKind::Create.into(), ..Mutation::default() }];
        BulkWriteRequest { tenant: tenant.into(), collection: "notes".into(), mutations }
    }
}
