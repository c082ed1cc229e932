//! Tokens of an OpenID Connect issuer, such as Microsoft Entra ID, checked against its published keys.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use url::{Host, Url};

use super::roles::{Claims, Roles};
use super::{Caller, refused, unknown_key, validation};
use crate::model::{ErrorKind, Result};

pub const ALGORITHMS: [Algorithm; 9] = {
    use Algorithm::*;
    [RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA]
};

/// How long a withdrawn key may still be accepted.
const REFRESH_EVERY: Duration = Duration::from_secs(600);
/// Tokens that name unknown keys cannot make us ask the issuer more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// The issuer's keys by id. They outlast a fetch that fails.
#[derive(Default)]
struct KeySet {
    keys: HashMap<String, DecodingKey>,
    /// The last fetch succeeded.
    is_current: bool,
    /// No fetch will start for now, so a caller should not wait for one.
    is_pausing: bool,
}

pub struct Issuer {
    url: String,
    audience: String,
    roles: Roles,
    roles_claim: String,
    key_set: watch::Receiver<KeySet>,
    wanted: Arc<Notify>,
    _refresher: AbortOnDropHandle<()>,
}

impl Issuer {
    /// Succeeds while the issuer is down, so that its outage does not keep replicas from starting.
    pub fn new(url: String, audience: String, roles: Roles, roles_claim: String) -> anyhow::Result<Self> {
        trusted(&url).context("--oidc-issuer")?;
        let client = reqwest::Client::builder().timeout(FETCH_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let (sender, key_set) = watch::channel(KeySet::default());
        let wanted = Arc::new(Notify::new());
        let refresher = tokio::spawn(refresh(client.build()?, url.clone(), sender, wanted.clone()));
        Ok(Self { url, audience, roles, roles_claim, key_set, wanted, _refresher: AbortOnDropHandle::new(refresher) })
    }

    pub async fn verify(&self, token: &str, key_id: &str, algorithm: Algorithm) -> Result<Caller> {
        let mut validation = validation(algorithm, &self.audience);
        validation.set_issuer(&[&self.url]);
        validation.required_spec_claims.insert("iss".into());
        let key = self.key(key_id).await?;
        let claims: Claims = jsonwebtoken::decode(token, &key, &validation).map_err(refused)?.claims;
        let subject = claims.get("sub").and_then(|subject| subject.as_str()).map(str::to_owned);
        Ok(Caller { subject, grant: self.roles.grant(&claims, &self.roles_claim)? })
    }

    /// An unknown id may be of a key that the issuer has just begun to use.
    async fn key(&self, id: &str) -> Result<DecodingKey> {
        let unreachable = || ErrorKind::Unavailable.because("the token issuer's keys cannot be fetched");
        let mut key_set = self.key_set.clone();
        if !key_set.borrow().keys.contains_key(id) {
            self.wanted.notify_one();
        }
        let set =
            key_set.wait_for(|set| set.is_pausing || set.keys.contains_key(id)).await.map_err(|_| unreachable())?;
        set.keys.get(id).cloned().ok_or_else(|| if set.is_current { unknown_key() } else { unreachable() })
    }
}

async fn refresh(client: reqwest::Client, issuer: String, key_set: watch::Sender<KeySet>, wanted: Arc<Notify>) {
    loop {
        let fetched = fetch_keys(&client, &issuer).await;
        key_set.send_modify(|set| {
            (set.is_current, set.is_pausing) = (fetched.is_ok(), true);
            match fetched {
                Ok(keys) => set.keys = keys,
                Err(error) => tracing::warn!(issuer, error = format!("{error:#}"), "cannot fetch the issuer's keys"),
            }
        });
        tokio::time::sleep(SHORTEST_PAUSE).await;
        key_set.send_modify(|set| set.is_pausing = false);
        tokio::time::timeout(REFRESH_EVERY, wanted.notified()).await.ok();
    }
}

async fn fetch_keys(client: &reqwest::Client, issuer: &str) -> anyhow::Result<HashMap<String, DecodingKey>> {
    #[derive(Deserialize)]
    struct Discovery {
        issuer: String,
        jwks_uri: String,
    }
    let discovery = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let discovery: Discovery = fetch(client, &discovery).await?;
    ensure!(discovery.issuer == issuer, "the issuer calls itself {}", discovery.issuer);
    fetch(client, &discovery.jwks_uri).await.map(Published::usable_keys)
}

#[derive(Deserialize)]
struct Published {
    keys: Vec<serde_json::Value>,
}

impl Published {
    /// A set may hold kinds of key that we have no use for.
    fn usable_keys(self) -> HashMap<String, DecodingKey> {
        let usable = |key| {
            let key: Jwk = serde_json::from_value(key).ok()?;
            Some((key.common.key_id.clone().unwrap_or_default(), DecodingKey::from_jwk(&key).ok()?))
        };
        self.keys.into_iter().filter_map(usable).collect()
    }
}

async fn fetch<T: DeserializeOwned>(client: &reqwest::Client, url: &str) -> anyhow::Result<T> {
    Ok(client.get(trusted(url)?).send().await?.error_for_status()?.json().await?)
}

/// Whoever can change the keys on their way can sign any token.
fn trusted(url: &str) -> anyhow::Result<Url> {
    let url = Url::parse(url)?;
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    ensure!(url.scheme() == "https" || is_loopback, "{url} must use https");
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_rsa_key_as_entra_id_publishes_it_verifies_its_own_kind_of_signature_only() {
        let fixture: serde_json::Value =
            serde_json::from_str(include_str!("../../../tests/fixtures/rsa-issuer.json")).unwrap();
        let keys = Published::deserialize(&fixture).unwrap().usable_keys();
        let issuer = Issuer {
            url: "https://issuer.example/directory/v2.0".into(),
            audience: "api".into(),
            roles: r#"[{"role": "Reader", "access": "read", "tenant": "{tid}"}]"#.parse().unwrap(),
            roles_claim: "roles".into(),
            key_set: watch::channel(KeySet { keys, is_current: true, is_pausing: true }).1,
            wanted: Arc::default(),
            _refresher: AbortOnDropHandle::new(tokio::spawn(async {})),
        };
        let token = fixture["token"].as_str().unwrap();
        let caller = issuer.verify(token, "rsa", Algorithm::RS256).await.unwrap();
        assert_eq!((caller.subject.as_deref(), caller.grant.tenant.as_deref()), (Some("app"), Some("acme")));
        assert!(issuer.verify(token, "rsa", Algorithm::ES256).await.is_err());
    }

    #[test]
    fn keys_come_only_over_https_or_loopback() {
        let urls = ["https://a.example", "http://[::1]:1", "http://a.example", "http://localhost@a.example"];
        assert_eq!(urls.map(|url| trusted(url).is_ok()), [true, true, false, false]);
    }
}
