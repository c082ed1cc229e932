//! Tenants stay apart, and can be listed, changed together and deleted.

use serde_json::{Value, json};
use tabledex::proto::DeleteTenantRequest;
use tabledex::proto::tenant_service_client::TenantServiceClient;

use crate::harness::{Output, Server, Storage, reason};
use crate::operator::NOTES;

async fn run(server: &Server, tenant: &str, words: &str) -> Output {
    server.cli(&words.split(' ').chain(["--tenant", tenant]).collect::<Vec<_>>()).await
}

/// An Azurite account may hold other tests' tenants, which all start with `t`.
async fn tenants(server: &Server) -> Vec<Value> {
    let listed = server.cli(&["tenant", "list"]).await.lines().into_iter().map(|line| line["tenant"].clone());
    listed.filter(|name| name.as_str().unwrap().contains(&server.tenant)).collect()
}

on_both! {
    async fn names_that_collide_in_azure_stay_apart(storage: Storage) {
        let server = storage.serve().await;
        let owners = [("AB", "CDOEF"), ("ABOCD", "EF"), ("ab", "cdoef"), ("a-b", "cdoef"), ("abé", "cdoef")]
            .map(|(tenant, collection)| (format!("{}{tenant}", server.tenant), collection));
        for (tenant, collection) in &owners {
            let schema = server.file("schema.toml", NOTES.replace("notes", collection));
            run(&server, tenant, &format!("apply {schema}")).await.ok();
            run(&server, tenant, &format!("put {collection} 1 {}", json!({"text": tenant}))).await.ok();
            run(&server, tenant, &format!("blob put files a {}", server.file("a", tenant))).await.ok();
        }
        server.cli(&["tenant", "delete", &owners[0].0, "--yes"]).await.ok();

        assert_eq!(tenants(&server).await.len(), owners.len() - 1);
        for (tenant, collection) in &owners[1..] {
            let found = run(&server, tenant, &format!("query {collection}")).await.lines();
            assert_eq!((found.len(), &found[0]["fields"]["text"]), (1, &json!(tenant)));
            let copy = server.file("copy", "");
            run(&server, tenant, &format!("blob get files a {copy}")).await.ok();
            assert_eq!(std::fs::read_to_string(copy).unwrap(), *tenant);
        }
    }

    async fn deleting_a_tenant_takes_all_that_it_owns_and_its_backups_only_if_asked(storage: Storage) {
        use tabledex::proto::session_service_client::SessionServiceClient;
        let server = storage.serve().await;
        let tenant = server.tenant.clone();
        server.cli(&["blob", "put", "files", "a", &server.file("a", "a")]).await.ok();
        assert_eq!(tenants(&server).await, [json!(tenant)], "a container is enough");
        server.apply(NOTES).await;
        let session = tabledex::proto::CreateSessionRequest { tenant: tenant.clone(), ..Default::default() };
        SessionServiceClient::new(server.channel.clone()).create_session(session).await.unwrap();
        server.cli(&["backup"]).await.ok();

        assert!(server.cli(&["tenant", "delete", &tenant]).await.error().contains("--yes"));
        let deleted = server.cli(&["tenant", "delete", &tenant, "--yes"]).await.lines();
        assert_eq!(deleted, [json!({"tenant": tenant, "collections": 1, "containers": 1, "backups": 0})]);
        assert!(tenants(&server).await.is_empty());
        for backups in [1, 0] {
            let deleted = server.cli(&["tenant", "delete", &tenant, "--yes", "--with-backups"]).await.lines();
            assert_eq!(deleted, [json!({"tenant": tenant, "collections": 0, "containers": 0, "backups": backups})]);
        }
    }
}

#[tokio::test]
async fn the_tenant_to_delete_must_be_named() {
    let server = Storage::embedded().serve().await;
    let refused = TenantServiceClient::new(server.channel.clone()).delete_tenant(DeleteTenantRequest::default()).await;
    assert_eq!(reason(&refused.unwrap_err()), "INVALID_ARGUMENT");
}

#[tokio::test]
async fn a_rollout_reports_each_tenant_goes_past_failures_and_resumes() {
    let server = Storage::embedded().serve().await;
    let wider = format!("{NOTES}stars = {{ type = 'int32' }}\n");
    let drifted = format!("{NOTES}local = {{ type = 'bool' }}\n");
    for (tenant, schema) in [("a", NOTES), ("b", &drifted), ("c", &wider), ("d", &NOTES.replace("notes", "other"))] {
        run(&server, tenant, &format!("apply {}", server.file("own.toml", schema))).await.ok();
    }
    let file = server.file("wider.toml", &wider);
    let roll_out = async |flags: &[&str]| {
        let output = server.cli(&[&["tenant", "apply", &file], flags].concat()).await;
        let summary = |line: &str| {
            let report: Value = serde_json::from_str(line).unwrap();
            let outcome = match (report["error"].is_null(), report["changes"] == json!([])) {
                (false, _) => "fails",
                (true, false) => "differs",
                (true, true) => "same",
            };
            format!("{} {outcome}", report["tenant"].as_str().unwrap())
        };
        (output.succeeded, output.stdout.lines().map(summary).collect::<Vec<_>>().join(", "))
    };
    assert_eq!(roll_out(&["--dry-run"]).await, (false, "a differs, b fails, c same, d differs".into()));
    assert_eq!(roll_out(&["--existing-only"]).await, (false, "a differs, b fails, c same".into()));
    assert_eq!(
        roll_out(&["--start-after=a", "--allow-data-loss"]).await,
        (true, "b differs, c same, d differs".into())
    );
    assert_eq!(roll_out(&["--dry-run"]).await, (true, "a same, b same, c same, d same".into()));
}
