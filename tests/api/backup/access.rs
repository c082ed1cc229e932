//! Who may back up and restore, beyond what is tested of every RPC.

use super::shop::*;
use crate::harness::Storage;
use crate::operator::{new_key, put_file, token};

#[tokio::test]
async fn backups_are_only_for_an_admin_of_every_tenant_that_they_touch() {
    let storage = Storage::embedded();
    let keys = put_file(&storage, "keys", new_key().await);
    let server = storage.serve_with(&["--token-key-file", &keys]).await;
    let tenant = &server.tenant;
    let with = async |token: &str, words: &str| run(&server, &format!("{words} --token {token}")).await;
    let admin = token(&keys, &format!("--tenant {tenant} --access admin")).await;
    with(&admin, &format!("blob put c secret {keys}")).await.ok();
    let id = back_up(&server, &format!("--token {admin}")).await;

    let writer = token(&keys, &format!("--tenant {tenant} --access write")).await;
    for words in ["backup list".to_owned(), format!("backup show {id}"), format!("restore {id} --dry-run")] {
        assert_says(with(&writer, &words).await.error(), &["admin access"]);
        with(&admin, &words).await.ok();
    }
    assert_says(with(&admin, "backup --all-tenants").await.error(), &["all tenants"]);

    let stranger = token(&keys, "--tenant other --access admin").await;
    let across = format!("restore {id} --from-tenant {tenant} --tenant other");
    assert_says(with(&stranger, &across).await.error(), &["token", tenant]);
    assert_says(with(&admin, &across).await.error(), &["token", "other"]);
    assert_says(with(&stranger, &format!("restore {id} --tenant other")).await.error(), &["has no backup"]);
    with(&token(&keys, "--all-tenants --access admin").await, &across).await.ok();
}
