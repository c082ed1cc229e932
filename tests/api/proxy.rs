//! An HTTP proxy in front of Azurite that fails as Azure and networks do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio_util::task::TaskTracker;

use crate::harness::Storage;

pub struct Proxy {
    origin: String,
    client: reqwest::Client,
    random: Mutex<ChaCha8Rng>,
    is_faulty: AtomicBool,
    late_requests: TaskTracker,
    pub faults: AtomicU32,
}

impl Proxy {
    /// Returns the same storage as reached through the proxy, which has no faults yet.
    pub async fn before(storage: &Storage) -> (Arc<Self>, Storage) {
        let direct = storage.connection_string.as_deref().unwrap();
        let tables = direct.split(';').find_map(|setting| setting.strip_prefix("TableEndpoint=")).unwrap();
        let proxy = Arc::new(Self {
            origin: url::Url::parse(tables).unwrap().origin().ascii_serialization(),
            client: reqwest::Client::builder().no_proxy().build().unwrap(),
            random: Mutex::new(ChaCha8Rng::seed_from_u64(1)),
            is_faulty: AtomicBool::new(false),
            late_requests: TaskTracker::new(),
            faults: AtomicU32::new(0),
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut proxied = storage.clone();
        proxied.connection_string =
            Some(direct.replace(&proxy.origin, &format!("http://{}", listener.local_addr().unwrap())));
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(handle).with_state(proxy.clone())).into_future(),
        );
        (proxy, proxied)
    }

    pub fn start_faults(&self) {
        self.is_faulty.store(true, Ordering::Relaxed);
    }

    /// Returns once every late request has landed.
    pub async fn end_faults(&self) {
        self.is_faulty.store(false, Ordering::Relaxed);
        self.late_requests.close();
        self.late_requests.wait().await;
    }
}

async fn handle(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return StatusCode::BAD_REQUEST.into_response() };
    let send = proxy
        .client
        .request(head.method, format!("{}{}", proxy.origin, head.uri))
        .headers(head.headers)
        .body(body)
        .send();
    let (fault, delay) = {
        let mut random = proxy.random.lock();
        (random.random_range(0..16), Duration::from_millis(random.random_range(0..400)))
    };
    if fault >= 4 || !proxy.is_faulty.load(Ordering::Relaxed) {
        let Ok(reply) = send.await else { return StatusCode::BAD_GATEWAY.into_response() };
        return axum::http::Response::from(reply).map(Body::new);
    }
    proxy.faults.fetch_add(1, Ordering::Relaxed);
    match fault {
        0 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        1 => {
            send.await.ok();
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
        2 => {
            send.await.ok();
            Body::from_stream(tokio_stream::once(Err::<Vec<u8>, _>("the connection breaks"))).into_response()
        }
        _ => {
            proxy.late_requests.spawn(async move {
                tokio::time::sleep(delay).await;
                send.await
            });
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
    }
}
