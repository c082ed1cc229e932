//! Limits on one tenant and on one message, and deadlines.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tabledex::proto::blob_service_client::BlobServiceClient;
use tabledex::proto::query_service_client::QueryServiceClient;
use tabledex::proto::{CreateRequest, ListCollectionsRequest, QueryRequest, Value, value};
use tonic::transport::Channel;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::harness::{Server, Storage, eventually, reason};
use crate::operator::{NOTES, OpenStream, Watched, new_key, put_file, token, with_token};

async fn list(server: &Server, tenant: &str) -> Result<(), Status> {
    server.collections().list_collections(ListCollectionsRequest { tenant: tenant.into() }).await.map(drop)
}

fn retry_hint(status: &Status) -> Duration {
    assert_eq!((status.code(), reason(status).as_str()), (Code::ResourceExhausted, "OVERLOADED"));
    status.get_details_retry_info().unwrap().retry_delay.unwrap()
}

#[tokio::test]
async fn a_tenant_past_its_rate_is_shed_and_others_are_served() {
    let server = Storage::embedded().serve_with(&["--tenant-rate=1"]).await;
    let refused = eventually(async || list(&server, "busy").await.err()).await;
    assert!(retry_hint(&refused) <= Duration::from_secs(1));
    list(&server, "quiet").await.unwrap();
    eventually(async || list(&server, "busy").await.ok()).await;
}

#[tokio::test]
async fn a_stream_holds_its_tenants_place_until_it_is_cancelled() {
    let server = Storage::embedded().serve_with(&["--tenant-max-calls=1"]).await;
    server.apply(NOTES).await;
    let stream = eventually(async || OpenStream::open(&server, &server.tenant, None).await.ok()).await;
    assert!(retry_hint(&list(&server, &server.tenant).await.unwrap_err()) > Duration::ZERO);
    list(&server, "quiet").await.unwrap();
    drop(stream);
    eventually(async || list(&server, &server.tenant).await.ok()).await;
}

#[tokio::test]
async fn calls_whose_messages_are_late_take_only_their_own_tenants_places() {
    let storage = Storage::embedded();
    let keys = put_file(&storage, "keys", new_key().await);
    let server = storage.serve_with(&["--token-key-file", &keys, "--max-calls=8", "--tenant-max-calls=2"]).await;
    let (slow, quiet) = (token(&keys, "--tenant slow --access write").await, token(&keys, "--tenant quiet").await);
    let upload = async |_| {
        let mut client = BlobServiceClient::new(server.channel.clone());
        client.upload_blob(with_token(&slow, futures::stream::pending())).await
    };
    let mut uploads: FuturesUnordered<_> = (0..8).map(upload).collect();
    for _ in 2..8 {
        retry_hint(&uploads.next().await.unwrap().unwrap_err());
    }
    server.collections().list_collections(with_token(&quiet, ListCollectionsRequest::default())).await.unwrap();
}

#[tokio::test]
async fn replies_that_nobody_reads_fill_only_their_own_tenants_room() {
    let storage = Storage::embedded();
    let keys = put_file(&storage, "keys", new_key().await);
    let server = storage.serve_with(&["--token-key-file", &keys, "--max-message-mib=32"]).await;
    let slow = token(&keys, &format!("--tenant {} --access admin", server.tenant)).await;
    server.cli(&["apply", &server.file("notes.toml", NOTES), "--token", &slow]).await.ok();
    for _ in 0..16 {
        let fields = [("text".into(), Value { kind: Some(value::Kind::StringValue("x".repeat(300_000))) })].into();
        let request = CreateRequest { collection: "notes".into(), fields, ..CreateRequest::default() };
        server.entities().create(with_token(&slow, request)).await.unwrap();
    }
    let read_one_page = async || {
        let endpoint = Channel::from_shared(server.endpoint()).unwrap().initial_stream_window_size(1 << 16);
        let request = with_token(&slow, QueryRequest { collection: "notes".into(), ..QueryRequest::default() });
        let mut pages = QueryServiceClient::new(endpoint.connect_lazy()).query(request).await?.into_inner();
        pages.message().await.map(|_| pages)
    };

    let mut unread = Vec::new();
    let refused = loop {
        match read_one_page().await {
            Ok(pages) => unread.push(pages),
            Err(status) => break status,
        }
        assert!(unread.len() <= 16, "a page is over 1 MiB, and a tenant gets 16");
    };
    retry_hint(&refused);
    let quiet = with_token(&token(&keys, "--tenant quiet").await, ListCollectionsRequest { tenant: "quiet".into() });
    server.collections().list_collections(quiet).await.unwrap();
    drop(unread);
    eventually(async || read_one_page().await.ok()).await;
}

#[tokio::test]
async fn a_query_that_is_cancelled_reads_no_further() {
    const NOTE_COUNT: usize = 4_000;
    let watched = Watched::start(&Storage::embedded(), &[]).await;
    let server = &watched.server;
    server.apply(NOTES).await;
    let notes = format!("{{\"text\": \"{}\"}}\n", "x".repeat(1_000)).repeat(NOTE_COUNT);
    server.cli(&["import", "notes", &server.file("notes.jsonl", notes)]).await.ok();
    let rows_read = async || watched.metric("tabledex_storage_rows_read_total").await.unwrap() as usize;
    let before = rows_read().await;

    let endpoint = Channel::from_shared(server.endpoint()).unwrap().initial_stream_window_size(1 << 16);
    let request = QueryRequest { tenant: server.tenant.clone(), collection: "notes".into(), ..QueryRequest::default() };
    let mut pages = QueryServiceClient::new(endpoint.connect_lazy()).query(request).await.unwrap().into_inner();
    pages.message().await.unwrap();
    drop(pages);
    let cancelled = r#"tabledex_calls_total{method="tabledex.v1.QueryService/Query",code="CANCELLED"}"#;
    watched.until_metric(cancelled, 1.0).await;
    assert!((1..NOTE_COUNT).contains(&(rows_read().await - before)));
}

#[tokio::test]
async fn a_deadline_ends_a_stream() {
    let server = Storage::embedded().serve().await;
    server.apply(NOTES).await;
    let timeout = Some(Duration::from_secs(1));
    let mut stream = eventually(async || OpenStream::open(&server, &server.tenant, timeout).await.ok()).await;
    assert_eq!(stream.replies.message().await.unwrap_err().code(), Code::DeadlineExceeded);
}

#[tokio::test]
async fn a_message_over_16_mib_is_refused_with_the_limit() {
    let server = Storage::embedded().serve().await;
    let create = async |bytes: usize| {
        let fields = [("text".into(), Value { kind: Some(value::Kind::BytesValue(vec![0; bytes].into())) })].into();
        let request = CreateRequest { collection: "absent".into(), fields, ..CreateRequest::default() };
        server.entities().create(request).await.unwrap_err()
    };
    assert_eq!(reason(&create(15 << 20).await), "COLLECTION_NOT_FOUND");
    let refused = create(16 << 20).await;
    assert_eq!(reason(&refused), "LIMIT_EXCEEDED");
    assert!(refused.message().contains("16 MiB"), "{refused}");
}
