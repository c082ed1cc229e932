//! Starts real server processes, on either back end, and calls them as users do.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tabledex::proto::collection_service_client::CollectionServiceClient;
use tabledex::proto::entity_service_client::EntityServiceClient;
use tabledex::proto::query_service_client::QueryServiceClient;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tonic::transport::Channel;
use tonic_types::StatusExt;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_tabledex");
/// `scripts/with-azurite` sets up this many accounts, named `test0` and up.
const AZURITE_ACCOUNTS: u32 = 500;

/// Makes each `async fn name(storage: Storage)` a test on both back ends.
macro_rules! on_both {
    ($(async fn $name:ident($storage:ident: Storage) $body:block)*) => {$(
        async fn $name($storage: $crate::harness::Storage) $body

        mod $name {
            #[tokio::test(flavor = "multi_thread")]
            async fn embedded() {
                super::$name($crate::harness::Storage::embedded()).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn azure() {
                if let Some(storage) = $crate::harness::Storage::azure() {
                    super::$name(storage).await;
                }
            }
        }
    )*};
}

/// A place for servers to keep data, and a tenant that no other test uses.
#[derive(Clone)]
pub struct Storage {
    pub connection_string: Option<String>,
    pub tenant: String,
    folder: Arc<TempDir>,
}

impl Storage {
    pub fn embedded() -> Self {
        let folder = Arc::new(TempDir::new().unwrap());
        Self { connection_string: None, tenant: format!("t{:08x}", rand::random::<u32>()), folder }
    }

    /// An Azurite account of its own, so that no other test's server takes its background jobs.
    pub fn azure() -> Option<Self> {
        static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(rand::random::<u16>().into()));
        let Ok(azurite) = std::env::var("TABLEDEX_TEST_AZURITE") else {
            assert!(std::env::var_os("CI").is_none(), "TABLEDEX_TEST_AZURITE is not set");
            // The test runner does not capture this.
            std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED: no Azurite; run scripts/test\n").unwrap();
            return None;
        };
        let account = format!("test{}", NEXT.fetch_add(1, Ordering::Relaxed) % AZURITE_ACCOUNTS);
        Some(Self { connection_string: Some(azurite.replace("devstoreaccount1", &account)), ..Self::embedded() })
    }

    /// For the test's own files.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// On Azure, each server started is one more replica, with an empty cache.
    pub async fn serve(&self) -> Server {
        self.serve_with(&[]).await
    }

    pub async fn serve_with(&self, flags: &[&str]) -> Server {
        let mut command = self.serve_command();
        command.args(flags);
        Server::spawn(command, self.clone()).await
    }

    pub fn serve_command(&self) -> Command {
        let cache = || self.path(&format!("cache-{}", rand::random::<u32>()));
        let mut command = command();
        command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]);
        command.arg(if self.connection_string.is_some() { cache() } else { self.path("data") });
        command.envs(self.connection_string.iter().map(|text| ("TABLEDEX_AZURE_CONNECTION_STRING", text)));
        command.env("RUST_LOG", "warn");
        command
    }
}

/// The program, with none of the developer's own settings.
pub fn command() -> Command {
    let mut command = Command::new(PROGRAM);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("TABLEDEX_")) {
        command.env_remove(name);
    }
    command.kill_on_drop(true);
    command
}

/// Killed when dropped.
pub struct Server {
    pub address: String,
    pub tenant: String,
    pub storage: Storage,
    pub process: Child,
    /// Plain text, with no token. It connects on first use.
    pub channel: Channel,
}

impl Server {
    pub async fn spawn(mut command: Command, storage: Storage) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = lines.next_line().await.unwrap().expect("the server stopped before it was ready");
        let address = line.strip_prefix("listening on ").unwrap().to_owned();
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        let channel = Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy();
        Self { address, tenant: storage.tenant.clone(), storage, process, channel }
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// As `kill -9` does.
    pub async fn kill(&mut self) {
        self.process.kill().await.unwrap();
    }

    pub fn collections(&self) -> CollectionServiceClient<Channel> {
        CollectionServiceClient::new(self.channel.clone())
    }

    pub fn entities(&self) -> EntityServiceClient<Channel> {
        EntityServiceClient::new(self.channel.clone())
    }

    pub fn queries(&self) -> QueryServiceClient<Channel> {
        QueryServiceClient::new(self.channel.clone())
    }

    /// Runs a command against this server and tenant. A `--tenant` among the arguments wins.
    pub async fn cli(&self, arguments: &[&str]) -> Output {
        self.cli_with_input(arguments, b"").await
    }

    pub async fn cli_with_input(&self, arguments: &[&str], input: &[u8]) -> Output {
        let mut command = command();
        command.args(arguments).env("TABLEDEX_ENDPOINT", self.endpoint()).env("TABLEDEX_TENANT", &self.tenant);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let feed = async move { stdin.write_all(input).await.ok() };
        let output = tokio::join!(feed, child.wait_with_output()).1.unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Output { succeeded: output.status.success(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Writes a file beside the server's data, and returns its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.storage.path(name);
        std::fs::write(&path, contents).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// Applies a schema in TOML, and waits for its indexes.
    pub async fn apply(&self, schema: &str) {
        self.cli(&["apply", &self.file("schema.toml", schema)]).await.ok();
    }
}

#[derive(Debug)]
pub struct Output {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn lines(self) -> Vec<serde_json::Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The message of a command that must fail.
    #[track_caller]
    pub fn error(self) -> String {
        assert!(!self.succeeded, "it succeeded: {}", self.stdout);
        self.stderr
    }
}

/// The `ErrorInfo` reason of a failed call.
pub fn reason(status: &tonic::Status) -> String {
    status.get_details_error_info().unwrap_or_else(|| panic!("no reason in {status:?}")).reason
}

/// Polls for background work. The bound is only there to end a test that would hang.
pub async fn eventually<T>(mut check: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..1_800 {
        if let Some(found) = check().await {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("it never happened");
}

/// A file under `tests/fixtures`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}
