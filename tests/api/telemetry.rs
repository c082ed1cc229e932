//! Metrics, logs and traces.

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use serde_json::json;
use tabledex::proto::ListCollectionsRequest;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::{Request, Response, Status};

use crate::harness::{Storage, eventually};
use crate::operator::{NOTES, Watched, stop};
use crate::relay::free_port;

#[tokio::test]
async fn metrics_cover_calls_their_cost_and_match_the_dashboard_and_the_docs() {
    let watched = Watched::start(&Storage::embedded(), &[]).await;
    let (server, tenant) = (&watched.server, &watched.server.tenant);
    server.apply(NOTES).await;
    server.cli(&["backup"]).await.ok();
    let cost = format!("tabledex_tenant_storage_requests_total{{tenant=\"{tenant}\"}}");
    server.cli(&["put", "notes", "1", "{}"]).await.ok();
    server.cli(&["get", "notes", "2"]).await.error();
    let before = watched.metric(&cost).await.unwrap();
    server.cli(&["get", "notes", "1"]).await.ok();
    assert!(watched.metric(&cost).await.unwrap() > before);
    for code in ["OK", "NOT_FOUND"] {
        let calls = format!("tabledex_calls_total{{method=\"tabledex.v1.EntityService/Get\",code=\"{code}\"}}");
        watched.until_metric(&calls, 1.0).await;
    }

    server.apply(&NOTES.replace("'string'", "'string', index = true")).await;
    let last_backup = format!("tabledex_last_backup_timestamp_seconds{{tenant=\"{tenant}\"}}");
    assert!(eventually(async || watched.metric(&last_backup).await).await > 1.6e9);

    let (_, exported) = watched.probe("/metrics").await;
    let dashboard = include_str!("../../helm/tabledex/dashboards/tabledex.json");
    let names =
        dashboard.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("tabledex_"));
    // The embedded store never throttles.
    let missing: Vec<_> = names.filter(|name| !exported.contains(name) && !name.contains("throttled")).collect();
    assert_eq!(missing, Vec::<&str>::new());

    let page = include_str!("../../docs/monitoring.md");
    for name in exported.lines().filter_map(|line| line.strip_prefix("# TYPE tabledex_")?.split(' ').next()) {
        assert!(page.contains(&format!("`{name}`")) || page.contains(&format!("`{name}_total`")), "{name}");
    }
}

#[tokio::test]
async fn scans_and_slow_calls_are_logged_without_users_values() {
    let watched = Watched::start(&Storage::embedded(), &["--slow-call=0s"]).await;
    watched.server.apply(NOTES).await;
    watched.server.cli(&["put", "notes", "1", r#"{"text": "private"}"#]).await.ok();
    watched.server.cli(&["query", "notes", "text eq 'private'", "--allow-scan"]).await.ok();
    let scan = eventually(async || watched.logged("scan")).await;
    assert_eq!((&scan["collection"], &scan["tenant"]), (&json!("notes"), &json!(watched.server.tenant)));
    assert!(scan["rows_read"].as_u64().unwrap() >= 1);
    assert!(scan["trace_id"].is_null(), "nothing is traced");
    assert!(watched.logged("slow call").is_some());
    assert!(!watched.log().contains("private"));
}

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<Span>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let scopes = request.into_inner().resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.0.lock().extend(scopes.flat_map(|scope| scope.spans));
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tokio::test]
async fn a_call_and_its_storage_requests_join_the_callers_trace() {
    let (collector, (listener, address)) = (Collector::default(), free_port().await);
    let service = TraceServiceServer::new(collector.clone());
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, TcpListenerStream::new(listener)));
    let mut server = Storage::embedded().serve_with(&["--otlp-endpoint", &format!("http://{address}")]).await;

    let (trace, parent) = ([7; 16], [9; 8]);
    let mut request = Request::new(ListCollectionsRequest::default());
    let header = format!("00-{}-{}-01", hex::encode(trace), hex::encode(parent));
    request.metadata_mut().insert("traceparent", header.parse().unwrap());
    server.collections().list_collections(request).await.unwrap();
    server
        .apply(&format!("search_layout = 'keywords'\n{}", NOTES.replace("'string'", "'string', search = true")))
        .await;
    server.cli(&["search", "notes", "secret"]).await.ok();
    stop(&mut server).await;

    let spans = collector.0.lock();
    let call = spans.iter().find(|span| span.name == "tabledex.v1.CollectionService/ListCollections").unwrap();
    assert_eq!((&call.trace_id[..], &call.parent_span_id[..]), (&trace[..], &parent[..]));
    assert!(spans.iter().any(|span| span.parent_span_id == call.span_id), "{spans:?}");
    assert!(!format!("{spans:?}").contains("secret"), "a searched word is a partition key");
}
