//! The server's flags and variables.

use crate::harness::{Storage, command};
use crate::operator::{stderr_of_failure, stdout_of};

#[tokio::test]
async fn the_docs_name_every_setting() {
    let page = include_str!("../../docs/configuration.md");
    let help = stdout_of(command().args(["serve", "--help"])).await;
    let flags: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()).collect();
    assert!(flags.len() > 30, "{help}");
    for flag in flags {
        let variable = flag.to_uppercase().replace('-', "_");
        assert!(page.contains(&format!("`--{flag}`")) || page.contains(&format!("`{variable}`")), "{flag}");
    }
}

#[tokio::test]
async fn an_azure_setting_that_is_blank_or_alone_never_means_the_embedded_store() {
    for (variable, value, why) in [
        ("TABLEDEX_AZURE_CONNECTION_STRING", "", "connection string"),
        ("TABLEDEX_AZURE_IDENTITY", "workload", "--azure-account"),
        ("TABLEDEX_AZURE_TABLE_ENDPOINT", "http://127.0.0.1:0", "--azure-account"),
    ] {
        let error = stderr_of_failure(Storage::embedded().serve_command().env(variable, value)).await;
        assert!(error.contains(why), "{variable}: {error}");
    }
}
