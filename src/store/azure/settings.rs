//! Which account to use, and how to prove who we are. No error here quotes a setting.

use std::fmt;
use std::sync::Arc;

use azure_storage::{ConnectionString, EMULATOR_ACCOUNT, EMULATOR_ACCOUNT_KEY, StorageCredentials};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use url::Url;

use super::entra::{Identity, Tokens};
use super::links::Signer;
use super::transport::is_loopback;
use crate::model::{Error, Result};

const PUBLIC_CLOUD: &str = "core.windows.net";
const EMULATOR_TABLES: &str = "http://127.0.0.1:10002/devstoreaccount1";
const EMULATOR_BLOBS: &str = "http://127.0.0.1:10000/devstoreaccount1";

/// Text that `Debug` does not show.
#[derive(Clone)]
pub struct Secret(pub(super) String);

impl<T: AsRef<str>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.as_ref().to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

#[derive(Clone)]
pub enum AzureSettings {
    /// With an account key or a SAS, or `UseDevelopmentStorage=true`.
    ConnectionString(Secret),
    /// An endpoint that is left out is the account's own in Azure's public cloud.
    Entra { account: String, table_endpoint: Option<String>, blob_endpoint: Option<String>, identity: Identity },
}

/// Leaves out the endpoints too, where a SAS may have been pasted.
impl fmt::Debug for AzureSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ConnectionString(secret) => formatter.debug_tuple("ConnectionString").field(secret).finish(),
            Self::Entra { identity, .. } => formatter.debug_tuple("Entra").field(identity).finish(),
        }
    }
}

pub(super) struct Account {
    /// Empty where a SAS comes with endpoints alone.
    pub name: String,
    pub table_endpoint: Option<Url>,
    pub blob_endpoint: Option<Url>,
    pub credentials: StorageCredentials,
    pub signer: Option<Signer>,
}

impl AzureSettings {
    pub(super) fn account(&self) -> Result<Account> {
        match self {
            Self::ConnectionString(text) => from_connection_string(&text.0),
            Self::Entra { account, table_endpoint, blob_endpoint, identity } => {
                let parts = ConnectionString {
                    account_name: Some(account),
                    table_endpoint: table_endpoint.as_deref(),
                    blob_endpoint: blob_endpoint.as_deref(),
                    ..ConnectionString::default()
                };
                let credentials = StorageCredentials::token_credential(Arc::new(Tokens::new(identity)?));
                let account = locate(&parts, credentials, Some(Signer::delegated()))?;
                account.table_endpoint.iter().chain(&account.blob_endpoint).try_for_each(require_private)?;
                Ok(account)
            }
        }
    }
}

fn from_connection_string(text: &str) -> Result<Account> {
    let mut parts = ConnectionString::new(text).map_err(|_| {
        Error::invalid("the connection string must be Name=value pairs joined by ;, with the names that Azure gives")
    })?;
    if parts.use_development_storage == Some(true) {
        parts.account_name.get_or_insert(EMULATOR_ACCOUNT);
        parts.account_key.get_or_insert(EMULATOR_ACCOUNT_KEY);
        parts.table_endpoint.get_or_insert(EMULATOR_TABLES);
        parts.blob_endpoint.get_or_insert(EMULATOR_BLOBS);
    }
    let credentials = parts.storage_credentials().map_err(|_| {
        Error::invalid("the connection string needs AccountName and AccountKey, or a SharedAccessSignature")
    })?;
    let key = parts.account_key.filter(|_| parts.account_name.is_some());
    if key.is_some_and(|key| BASE64_STANDARD.decode(key).is_err()) {
        return Err(Error::invalid("the AccountKey is not base64"));
    }
    locate(&parts, credentials, key.map(Signer::with_account_key))
}

fn locate(parts: &ConnectionString<'_>, credentials: StorageCredentials, signer: Option<Signer>) -> Result<Account> {
    let name = parts.account_name.unwrap_or_default();
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(Error::invalid("the account name must be letters and digits"));
    }
    let table_endpoint = parts.table_endpoint.map(|text| endpoint("the table endpoint", text)).transpose()?;
    let blob_endpoint = parts.blob_endpoint.map(|text| endpoint("the blob endpoint", text)).transpose()?;

    // An emulator's account has no twin in the cloud.
    let in_cloud = !name.is_empty() && !table_endpoint.iter().chain(&blob_endpoint).any(is_loopback);
    let scheme = parts.default_endpoints_protocol.as_ref().map_or("https".to_owned(), ToString::to_string);
    let suffix = parts.endpoint_suffix.unwrap_or(PUBLIC_CLOUD);
    let or_usual = |given: Option<Url>, service: &str| match given {
        None if in_cloud => endpoint("the endpoint suffix", &format!("{scheme}://{name}.{service}.{suffix}")).map(Some),
        given => Ok(given),
    };
    let (table_endpoint, blob_endpoint) = (or_usual(table_endpoint, "table")?, or_usual(blob_endpoint, "blob")?);

    let host = table_endpoint.as_ref().and_then(Url::host_str);
    let host = host.ok_or_else(|| Error::invalid("a table endpoint is needed, or the name of an account in Azure"))?;
    if host.split('.').skip(1).any(|label| matches!(label, "cosmos" | "cosmosdb" | "documents")) {
        return Err(Error::invalid(
            "Cosmos DB for Table returns rows unsorted, which would make indexes wrong: use a storage account",
        ));
    }
    Ok(Account { name: name.to_owned(), table_endpoint, blob_endpoint, credentials, signer })
}

/// Has no trailing slash, unless that is its whole path.
pub(super) fn endpoint(what: &str, text: &str) -> Result<Url> {
    let plain = |url: &Url| url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@');
    Url::parse(text.trim_end_matches('/'))
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && plain(url))
        .ok_or_else(|| Error::invalid(format!("{what} must be an http or https URL with no query or user")))
}

/// Whoever sees a token or a client secret can use it.
pub(super) fn require_private(url: &Url) -> Result<()> {
    let private = url.scheme() == "https" || is_loopback(url);
    if private { Ok(()) } else { Err(Error::invalid(format!("{url} must use https to carry Entra ID credentials"))) }
}
