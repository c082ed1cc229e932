//! No key, token or client secret reaches a log or an error.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::routing::post;
use serde_json::json;

use crate::harness::Storage;
use crate::operator::{NOTES, Watched, new_key, put_file, stderr_of_failure, stop, token};
use crate::relay::free_port;

#[tokio::test]
async fn no_key_or_token_is_logged_at_any_level() {
    let Some(storage) = Storage::azure() else { return };
    let signing_key = new_key().await;
    let keys = put_file(&storage, "keys", &signing_key);
    let mut watched = Watched::start(&storage, &["--log=trace", "--token-key-file", &keys]).await;
    let token = token(&keys, "--all-tenants --access admin").await;
    watched.server.cli(&["apply", &watched.server.file("notes.toml", NOTES), "--token", &token]).await.ok();
    watched.server.cli(&["get", "notes", "1", "--token", &format!("{token}x")]).await.error();
    stop(&mut watched.server).await;

    let log = watched.log();
    assert!(log.contains("\"DEBUG\""), "{log}");
    let account_key = storage.connection_string.as_ref().unwrap().split("AccountKey=").nth(1).unwrap();
    for secret in [&signing_key, token.rsplit('.').next().unwrap(), &account_key[..20], "SharedKey"] {
        assert!(!log.contains(secret), "{secret}");
    }
}

/// A mock of Entra ID that signs anyone in, and of a storage account that then refuses them.
async fn refusing_account() -> (String, Arc<AtomicBool>) {
    let ((listener, address), saw_token) = (free_port().await, Arc::new(AtomicBool::new(false)));
    let grant = json!({"access_token": "hunter2token", "expires_in": 3600, "token_type": "Bearer"}).to_string();
    let seen = saw_token.clone();
    let refuse = async move |headers: http::HeaderMap| {
        let has_token = headers.get("authorization").is_some_and(|sent| sent == "Bearer hunter2token");
        seen.fetch_or(has_token, Ordering::Relaxed);
        http::StatusCode::FORBIDDEN
    };
    let routes = axum::Router::new().route("/org/oauth2/v2.0/token", post(grant)).fallback(refuse);
    tokio::spawn(axum::serve(listener, routes).into_future());
    (format!("http://{address}"), saw_token)
}

async fn fails_discreetly(flags: &str) {
    let storage = Storage::embedded();
    let output = stderr_of_failure(storage.serve_command().arg("--log=trace").args(flags.split(' '))).await;
    assert!(output.contains("error: ") && !output.contains("hunter2"), "{flags}: {output}");
}

#[tokio::test]
async fn a_start_that_fails_quotes_no_connection_string() {
    let (mock, _) = refusing_account().await;
    for credential in [
        "SharedAccessSignature=sv=2020-01-01&sig=hunter2",
        "AccountName=a;AccountKey=hunter22",
        "AccountName=a;AccountKey=hunter2!",
        "AccountName=a;hunter2",
    ] {
        let endpoints = format!("TableEndpoint={mock}/a;BlobEndpoint={mock}/a");
        fails_discreetly(&format!("--azure-connection-string={endpoints};{credential}")).await;
    }
}

#[tokio::test]
async fn a_start_that_signs_in_and_then_fails_quotes_no_credential() {
    let files = Storage::embedded();
    let workload = format!("workload --azure-federated-token-file={}", put_file(&files, "token", "hunter2"));
    for identity in ["client-secret --azure-client-secret=hunter2", &workload] {
        let (mock, saw_token) = refusing_account().await;
        fails_discreetly(&format!(
            "--azure-account=a --azure-table-endpoint={mock}/a --azure-blob-endpoint={mock}/a \
             --azure-authority-host={mock} --azure-tenant-id=org --azure-client-id=app --azure-identity={identity}"
        ))
        .await;
        assert!(saw_token.load(Ordering::Relaxed), "{identity}");
    }
}
