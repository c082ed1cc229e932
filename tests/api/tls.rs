//! TLS, mutual TLS, and certificates that change while the server runs.

use tabledex::proto::ListCollectionsRequest;
use tabledex::proto::collection_service_client::CollectionServiceClient;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};

use crate::harness::{Server, Storage, eventually};
use crate::operator::{Authority, Watched, put_file, stderr_of_failure};

/// Returns the flags that name the files.
fn install(storage: &Storage, (certificate, key): (String, String)) -> [String; 2] {
    [
        format!("--tls-cert={}", put_file(storage, "tls.crt", certificate)),
        format!("--tls-key={}", put_file(storage, "tls.key", key)),
    ]
}

fn connect(server: &Server, trusted: &Authority, vouched_for_by: Option<&Authority>) -> Channel {
    let mut tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(trusted.pem()));
    if let Some((certificate, key)) = vouched_for_by.map(Authority::issue) {
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    Channel::from_shared(format!("https://{}", server.address)).unwrap().tls_config(tls).unwrap().connect_lazy()
}

async fn works(channel: Channel) -> bool {
    CollectionServiceClient::new(channel).list_collections(ListCollectionsRequest::default()).await.is_ok()
}

#[tokio::test]
async fn a_new_certificate_is_used_without_a_restart_and_a_broken_one_is_not() {
    let (storage, first, second) = (Storage::embedded(), Authority::new(), Authority::new());
    let [certificate, key] = install(&storage, first.issue());
    let watched = Watched::start(&storage, &[&certificate, &key]).await;
    let server = &watched.server;
    let _silent_client = tokio::net::TcpStream::connect(&server.address).await.unwrap();
    let established = connect(server, &first, None);
    assert!(works(established.clone()).await);
    assert!(!works(server.channel.clone()).await, "plain text");

    let (new_certificate, new_key) = second.issue();
    put_file(&storage, "tls.crt", new_certificate);
    eventually(async || watched.logged("kept the earlier contents")).await;
    assert!(works(connect(server, &first, None)).await);

    put_file(&storage, "tls.key", new_key);
    eventually(async || works(connect(server, &second, None)).await.then_some(())).await;
    assert!(!works(connect(server, &first, None)).await);
    assert!(works(established).await);
}

#[tokio::test]
async fn mutual_tls_admits_only_the_authoritys_clients() {
    let (storage, ours, clients) = (Storage::embedded(), Authority::new(), Authority::new());
    let [certificate, key] = install(&storage, ours.issue());
    let client_authority = put_file(&storage, "ca.crt", clients.pem());
    let server = storage.serve_with(&[&certificate, &key, "--tls-client-ca", &client_authority]).await;
    assert!(works(connect(&server, &ours, Some(&clients))).await);
    assert!(!works(connect(&server, &ours, Some(&ours))).await);
    assert!(!works(connect(&server, &ours, None)).await);
}

#[tokio::test]
async fn a_key_that_is_not_the_certificates_stops_the_start() {
    let (storage, authority) = (Storage::embedded(), Authority::new());
    let flags = install(&storage, (authority.issue().0, authority.issue().1));
    let error = stderr_of_failure(storage.serve_command().args(flags)).await;
    assert!(error.contains("tls.key") && error.contains("cannot be used together"), "{error}");
}
