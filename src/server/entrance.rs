//! What happens to every call before its message is read: a record, authentication and a place in the server.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::HeaderMap;
use tokio::time::Instant;
use tonic::Status;
use tonic::body::Body;

use super::auth::Authenticator;
use super::body;
use super::limits::Limits;
use super::rpc::{Gate, Rpc};
use super::telemetry::{Metrics, Record};

/// tonic also times a call out, as CANCELLED. Ours must come first.
const DEADLINE_MARGIN: Duration = Duration::from_millis(2);

pub struct Entrance {
    pub authenticator: Authenticator,
    pub limits: Arc<Limits>,
    pub gate: Arc<Gate>,
    pub metrics: Arc<Metrics>,
    pub slow_call: Duration,
}

pub async fn enter(State(entrance): State<Arc<Entrance>>, request: Request, next: Next) -> Response {
    let record = Record::start(&entrance.metrics, request.uri().path(), request.headers(), entrance.slow_call);
    let response = match entrance.serve(request, next, &record).await {
        Ok(response) => response,
        Err(status) => status.into_http(),
    };
    if let Some(status) = Status::from_header_map(response.headers()) {
        record.finish(&status);
    }
    response
}

impl Entrance {
    async fn serve(&self, request: Request, next: Next, record: &Arc<Record>) -> Result<Response, Status> {
        let deadline = timeout(request.headers()).map(|time| Instant::now() + time.saturating_sub(DEADLINE_MARGIN));
        let (mut head, message) = request.into_parts();
        let caller = self.authenticator.authenticate(&head.headers).await?;
        record.name_caller(caller.subject);
        let room = Arc::new(self.limits.reserve(caller.grant.tenant.as_deref())?);
        let rpc = Rpc::new(self.gate.clone(), caller.grant, deadline, record.clone(), room.clone());
        rpc.admit_by_token()?;
        head.extensions.insert(rpc.clone());
        let message = axum::body::Body::new(body::bounded(Body::new(message), room));
        let response = next.run(Request::from_parts(head, message)).await;
        Ok(response.map(|replies| axum::body::Body::new(body::holding(Body::new(replies), rpc))))
    }
}

/// `grpc-timeout` is up to eight digits and a unit.
fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}
