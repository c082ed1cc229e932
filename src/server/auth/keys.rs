//! Tabledex's own tokens: JWTs signed with a key that the replicas and `tabledex token` share.

use anyhow::{Context, ensure};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Caller, Grant, refused, unknown_key, validation};
use crate::model::{ErrorKind, Result, Timestamp};

const AUDIENCE: &str = "tabledex";
const SHORTEST_KEY: usize = 32;

#[derive(Serialize, Deserialize)]
struct Claims {
    aud: String,
    exp: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    sub: Option<String>,
    grant: Grant,
}

struct Key {
    id: String,
    secret: String,
}

/// The first key signs and all of them verify, so that keys can be rotated.
pub struct Keys(Vec<Key>);

impl Keys {
    pub fn parse(file: &[u8]) -> anyhow::Result<Self> {
        // After a byte order mark, a comment would pass for a key.
        let text = str::from_utf8(file).context("the keys are not UTF-8 text")?.trim_start_matches('\u{feff}');
        let mut keys = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            let secret = line.trim();
            if !secret.is_empty() && !secret.starts_with('#') {
                ensure!(secret.len() >= SHORTEST_KEY, "line {number}: a key needs {SHORTEST_KEY} characters or more");
                keys.push(Key { id: hex::encode(&Sha256::digest(secret)[..4]), secret: secret.to_owned() });
            }
        }
        ensure!(!keys.is_empty(), "there is no key: make one with `tabledex token --new-key`");
        Ok(Self(keys))
    }

    pub fn sign(&self, caller: Caller, expires: Timestamp) -> anyhow::Result<String> {
        caller.grant.validate()?;
        let key = &self.0[0];
        let header = Header { kid: Some(key.id.clone()), ..Header::new(Algorithm::HS256) };
        let claims =
            Claims { aud: AUDIENCE.into(), exp: expires.timestamp(), sub: caller.subject, grant: caller.grant };
        Ok(jsonwebtoken::encode(&header, &claims, &EncodingKey::from_secret(key.secret.as_bytes()))?)
    }

    pub fn verify(&self, token: &str, key_id: &str) -> Result<Caller> {
        let key = self.0.iter().find(|key| key.id == key_id).ok_or_else(unknown_key)?;
        let key = DecodingKey::from_secret(key.secret.as_bytes());
        let Claims { sub, grant, .. } =
            jsonwebtoken::decode(token, &key, &validation(Algorithm::HS256, AUDIENCE)).map_err(refused)?.claims;
        grant.validate().map_err(|error| ErrorKind::Unauthenticated.because(error.message))?;
        Ok(Caller { subject: sub, grant })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_holds_the_same_keys() {
        let key = "k".repeat(SHORTEST_KEY);
        let file = format!("\u{feff}# The signing keys, of which the first is the newest\r\n\r\n{key} \r\n");
        let secrets: Vec<_> = Keys::parse(file.as_bytes()).unwrap().0.into_iter().map(|key| key.secret).collect();
        assert_eq!(secrets, [key]);
    }
}
