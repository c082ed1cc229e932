//! What a replica does while storage gives no answer.

use std::time::Duration;

use tabledex::proto::ListCollectionsRequest;
use tonic::{Code, Request};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::{Storage, eventually};
use crate::operator::Watched;
use crate::relay::Relay;

async fn start() -> Option<(Watched, Relay)> {
    let mut storage = Storage::azure()?;
    let relay = Relay::before_tables(&mut storage).await;
    Some((Watched::start(&storage, &[]).await, relay))
}

#[tokio::test(flavor = "multi_thread")]
async fn readiness_follows_storage_and_liveness_does_not() {
    let Some((watched, relay)) = start().await else { return };
    let mut health = HealthClient::new(watched.server.channel.clone());
    for (is_stalled, probe, grpc) in [(false, 200, "SERVING"), (true, 503, "NOT_SERVING"), (false, 200, "SERVING")] {
        relay.stall(is_stalled);
        eventually(async || {
            let status = health.check(HealthCheckRequest::default()).await.unwrap().get_ref().status();
            (watched.probe("/readyz").await.0 == probe && status.as_str_name() == grpc).then_some(())
        })
        .await;
        assert_eq!((watched.probe("/livez").await.0, watched.probe("/metrics").await.0), (200, 200));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_or_late_call_stops_waiting_for_storage() {
    let Some((watched, relay)) = start().await else { return };
    let mut client = watched.server.collections();
    relay.stall(true);
    tokio::select! {
        reply = client.list_collections(ListCollectionsRequest::default()) => panic!("{reply:?}"),
        () = watched.until_metric("tabledex_calls_in_progress", 1.0) => {}
    }
    let cancelled = r#"tabledex_calls_total{method="tabledex.v1.CollectionService/ListCollections",code="CANCELLED"}"#;
    watched.until_metric(cancelled, 1.0).await;

    // The client's own timer says CANCELLED, and may fire first.
    let mut request = Request::new(ListCollectionsRequest::default());
    request.set_timeout(Duration::from_millis(500));
    let code = client.list_collections(request).await.unwrap_err().code();
    assert!(matches!(code, Code::DeadlineExceeded | Code::Cancelled), "{code}");
    watched.until_metric("tabledex_calls_in_progress", 0.0).await;
}
