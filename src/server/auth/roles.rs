//! The operator's mapping from an identity provider's roles to grants.

use std::str::FromStr;

use serde_json::{Map, Value};

use super::Grant;
use crate::model::{Error, ErrorKind, Result, excerpt};

pub type Claims = Map<String, Value>;

/// In order: a caller gets the grant of the first role that they hold.
#[derive(Debug, Clone)]
pub struct Roles(Vec<(String, Grant)>);

impl FromStr for Roles {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self> {
        let malformed = |error: serde_json::Error| Error::invalid(error.to_string());
        let role = |mut entry: Claims| {
            let Some(Value::String(role)) = entry.remove("role") else {
                return Err(Error::invalid("an entry has no \"role\""));
            };
            let grant = serde_json::from_value::<Grant>(entry.into()).map_err(malformed);
            match grant.and_then(|grant| grant.validate().map(|()| grant)) {
                Ok(grant) => Ok((role, grant)),
                Err(error) => Err(error.at(format_args!("role {}", excerpt(&role)))),
            }
        };
        let entries: Vec<Claims> = serde_json::from_str(json).map_err(malformed)?;
        entries.into_iter().map(role).collect::<Result<_>>().map(Self)
    }
}

impl Roles {
    /// A tenant, partition or id written as `{name}` is the value of that claim.
    pub fn grant(&self, claims: &Claims, roles_claim: &str) -> Result<Grant> {
        let denied = |message| ErrorKind::PermissionDenied.because(message);
        let holds = |role: &str| match claims.get(roles_claim) {
            Some(Value::Array(held)) => held.iter().any(|held| held == role),
            // OAuth's scopes come in one string.
            Some(Value::String(held)) => held.split(' ').any(|held| held == role),
            _ => false,
        };
        let mut grant = match self.0.iter().find(|(role, _)| holds(role)) {
            Some((_, grant)) => grant.clone(),
            None => return Err(denied(format!("the token's {roles_claim} claim has no role that this server knows"))),
        };
        for text in [&mut grant.tenant, &mut grant.partition, &mut grant.id].into_iter().flatten() {
            if let Some(name) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
                let value = claims.get(name).and_then(Value::as_str);
                *text = value.ok_or_else(|| denied(format!("the token has no {name} claim")))?.to_owned();
            }
        }
        grant.validate().map_err(|error| denied(error.message))?;
        Ok(grant)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::Access;
    use super::*;

    fn grant(claims: Value) -> Result<Grant> {
        let roles = r#"[{"role": "Operator", "access": "admin", "all_tenants": true},
                        {"role": "Reader", "access": "read", "tenant": "{org}"}]"#;
        roles.parse::<Roles>().unwrap().grant(claims.as_object().unwrap(), "roles")
    }

    #[test]
    fn the_first_listed_role_that_is_held_applies() {
        assert_eq!(grant(json!({"roles": ["Reader", "Operator"]})), Ok(Grant::whole(Access::Admin, None)));
        let reader = Grant::whole(Access::Read, Some("acme".into()));
        assert_eq!(grant(json!({"roles": "Other Reader", "org": "acme"})), Ok(reader));
    }

    #[test]
    fn a_missing_role_or_claim_grants_nothing() {
        for claims in [
            json!({}),
            json!({"roles": ["reader"], "org": "acme"}),
            json!({"roles": ["Reader"]}),
            json!({"roles": ["Reader"], "org": ""}),
            json!({"roles": ["Reader"], "org": ["acme"]}),
        ] {
            assert_eq!(grant(claims.clone()).unwrap_err().kind, ErrorKind::PermissionDenied, "{claims}");
        }
    }

    #[test]
    fn a_misspelt_restriction_is_refused() {
        let error = r#"[{"role": "R", "access": "read", "tenant": "t", "collection": ["c"]}]"#.parse::<Roles>();
        assert!(error.unwrap_err().message.starts_with("role \"R\": unknown field `collection`"));
    }
}
