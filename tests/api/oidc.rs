//! Tokens from an OpenID Connect issuer, here a mock on loopback.

use std::sync::Arc;

use axum::routing::get;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use rcgen::KeyPair;
use serde_json::{Value, json};
use tabledex::proto::ListCollectionsRequest;
use tokio::net::TcpListener;
use tonic::Code;

use crate::harness::{Server, Storage, eventually};
use crate::operator::with_token;

const ROLES: &str = r#"--oidc-roles=[{"role": "Reader", "access": "read", "tenant": "{tid}"}]"#;

fn key_pair() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

struct Issuer {
    url: String,
    /// `None` stands for an outage.
    published: Arc<Mutex<Option<Value>>>,
}

impl Issuer {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let published = Arc::new(Mutex::new(None::<Value>));
        let (discovery, keys) = (json!({"issuer": url, "jwks_uri": format!("{url}/keys")}), published.clone());
        let keys = async move || keys.lock().as_ref().map(Value::to_string).ok_or(http::StatusCode::BAD_GATEWAY);
        let routes = axum::Router::new().route("/.well-known/openid-configuration", get(discovery.to_string()));
        tokio::spawn(axum::serve(listener, routes.route("/keys", get(keys))).into_future());
        Self { url, published }
    }

    fn publish_key(&self, id: &str) -> KeyPair {
        let key = key_pair();
        let [x, y] = [1, 33].map(|at| BASE64_URL_SAFE_NO_PAD.encode(&key.public_key_raw()[at..at + 32]));
        let keys = json!([{"kty": "unheard of"}, {"kty": "EC", "crv": "P-256", "kid": id, "x": x, "y": y}]);
        *self.published.lock() = Some(json!({"keys": keys}));
        key
    }

    /// A reader of tenant `acme`, but for `changes`. A null removes its claim.
    fn token(&self, id: &str, key: &KeyPair, changes: Value) -> String {
        let mut claims = json!({"iss": self.url, "aud": "api", "exp": 1_i64 << 40, "tid": "acme", "roles": ["Reader"]});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let header = Header { kid: Some(id.into()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, &claims, &EncodingKey::from_ec_der(&key.serialize_der())).unwrap()
    }

    async fn server(&self) -> Server {
        Storage::embedded().serve_with(&["--oidc-issuer", &self.url, "--oidc-audience=api", ROLES]).await
    }
}

async fn list_acme(server: &Server, token: &str) -> Code {
    let request = with_token(token, ListCollectionsRequest { tenant: "acme".into() });
    server.collections().list_collections(request).await.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn claims_are_checked_and_mapped_to_a_grant() {
    let issuer = Issuer::start().await;
    let key = issuer.publish_key("1");
    let server = issuer.server().await;
    for (changes, expected) in [
        (json!({}), Code::Ok),
        (json!({"tid": "other"}), Code::PermissionDenied),
        (json!({"roles": ["Visitor"]}), Code::PermissionDenied),
        (json!({"aud": "other"}), Code::Unauthenticated),
        (json!({"aud": null}), Code::Unauthenticated),
        (json!({"iss": "https://other.example"}), Code::Unauthenticated),
        (json!({"iss": null}), Code::Unauthenticated),
        (json!({"exp": 1_000_000}), Code::Unauthenticated),
        (json!({"exp": null}), Code::Unauthenticated),
        (json!({"nbf": 1_i64 << 39}), Code::Unauthenticated),
    ] {
        assert_eq!(list_acme(&server, &issuer.token("1", &key, changes.clone())).await, expected, "{changes}");
    }
    let forged = issuer.token("1", &key_pair(), json!({}));
    assert_eq!(list_acme(&server, &forged).await, Code::Unauthenticated);
}

#[tokio::test]
async fn the_issuers_keys_are_followed_through_an_outage_and_a_rotation() {
    let issuer = Issuer::start().await;
    let server = issuer.server().await;
    let early = issuer.token("0", &key_pair(), json!({}));
    assert_eq!(list_acme(&server, &early).await, Code::Unavailable);

    let mut previous = early;
    for id in ["1", "2"] {
        let token = issuer.token(id, &issuer.publish_key(id), json!({}));
        eventually(async || (list_acme(&server, &token).await == Code::Ok).then_some(())).await;
        assert_eq!(list_acme(&server, &previous).await, Code::Unauthenticated);
        previous = token;
    }
}
