//! Starts a server's parts, and stops them in order.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::OptionFuture;
use futures::{Stream, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;

use super::auth::Authenticator;
use super::entrance::Entrance;
use super::limits::Limits;
use super::rpc::Gate;
use super::telemetry::Metrics;
use super::tls::Tls;
use super::{Config, Engine, health, routes, sample};

/// Pings find connections whose other end has gone, and keep Azure's load balancer from dropping idle ones.
const PING_EVERY: Duration = Duration::from_secs(60);
const CALLS_PER_CONNECTION: u32 = 1024;
/// For the statuses of abandoned calls to reach their callers.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A running server. Dropping it fails the calls in progress; [`Server::stop`] lets them finish.
pub struct Server {
    address: SocketAddr,
    metrics_address: Option<SocketAddr>,
    engine: Arc<Engine>,
    shutdown_delay: Duration,
    drain_timeout: Duration,
    /// The stages of stopping: not ready, no new calls, no calls.
    stopping: CancellationToken,
    closing: CancellationToken,
    abandon: DropGuard,
    serving: AbortOnDropHandle<()>,
    /// Keeps the probes answering until the very end.
    stopped: DropGuard,
}

impl Server {
    /// Returns once storage has answered and calls are being served.
    pub async fn start(config: Config) -> Result<Self> {
        ensure!(
            config.listen.ip().to_canonical().is_loopback() || !config.auth.needs_loopback(),
            "refusing to listen on {} with no authentication, since whoever can connect could read and change \
             everything: give --token-key-file or --oidc-issuer, or else --allow-unauthenticated",
            config.listen
        );
        let authenticator = Authenticator::new(config.auth).await?;
        let tls = Tls::open(config.tls).await?;
        let listener = listen(config.listen).await?;
        let probe_listener = OptionFuture::from(config.metrics_listen.map(listen)).await.transpose()?;
        let address = listener.local_addr()?;
        let metrics_address = probe_listener.as_ref().map(TcpListener::local_addr).transpose()?;

        let metrics = Arc::new(Metrics::new());
        let engine = config.storage.start_engine(metrics.clone()).await?;
        let stopped = CancellationToken::new();
        let abandon = stopped.child_token();
        let closing = abandon.child_token();
        let stopping = closing.child_token();
        let limits = Limits::new(config.limits);
        let gate = Arc::new(Gate::new(engine.clone(), limits.clone(), abandon.clone()));
        let entrance = Entrance { authenticator, limits, gate, metrics: metrics.clone(), slow_call: config.slow_call };
        let (routes, reporter) = routes::build(entrance)?;

        let (ready, readiness) = watch::channel(true);
        tokio::spawn(health::follow_storage(engine.clone(), reporter, ready, stopping.clone(), closing.clone()));
        if let Some(listener) = probe_listener {
            let probes = axum::serve(listener, health::probes(readiness, metrics, engine.clone()));
            tokio::spawn(probes.with_graceful_shutdown(stopped.clone().cancelled_owned()).into_future());
        }
        let serving = tokio::spawn(serve(routes, listener, tls, config.max_connection_age, closing.clone()));
        Ok(Self {
            address,
            metrics_address,
            engine,
            shutdown_delay: config.shutdown_delay,
            drain_timeout: config.drain_timeout,
            stopping,
            closing,
            abandon: abandon.drop_guard(),
            serving: AbortOnDropHandle::new(serving),
            stopped: stopped.drop_guard(),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where metrics and probes are served, if `--metrics-listen` was given.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    pub(crate) async fn load_sample(&self) -> Result<Vec<String>> {
        sample::load(&self.engine, self.address).await.context("cannot load the sample")
    }

    /// Reports not ready, refuses new calls, waits for those in progress, and then stops background work.
    pub async fn stop(mut self) {
        self.stopping.cancel();
        sleep(self.shutdown_delay).await;
        self.closing.cancel();
        if timeout(self.drain_timeout, &mut self.serving).await.is_err() {
            tracing::warn!("the drain timeout passed, so the calls still in progress will fail");
            drop(self.abandon);
            timeout(LAST_WORDS, self.serving).await.ok();
        }
        self.engine.stop().await;
        drop(self.stopped);
    }
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

fn connections(listener: TcpListener) -> impl Stream<Item = TcpStream> {
    futures::stream::unfold(listener, |mut listener| async {
        // axum's `accept` waits out errors, such as running out of file descriptors.
        let (connection, _) = axum::serve::Listener::accept(&mut listener).await;
        connection.set_nodelay(true).ok();
        Some((connection, listener))
    })
}

async fn serve(
    routes: Routes,
    listener: TcpListener,
    tls: Option<Tls>,
    connection_age: Option<Duration>,
    closing: CancellationToken,
) {
    let mut server = tonic::transport::Server::builder()
        .max_concurrent_streams(CALLS_PER_CONNECTION)
        .http2_keepalive_interval(Some(PING_EVERY));
    if let Some(age) = connection_age {
        server = server.max_connection_age(age);
    }
    let (plain, closing) = (connections(listener), closing.cancelled());
    let served = match tls {
        Some(tls) => server.serve_with_incoming_shutdown(routes, tls.accept(plain), closing).await,
        None => server.serve_with_incoming_shutdown(routes, plain.map(io::Result::Ok), closing).await,
    };
    if let Err(error) = served {
        tracing::error!(%error, "the server stopped accepting connections");
    }
}
