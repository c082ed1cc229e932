//! One session's rules for expiry and locking, and the entity that holds it. Nothing here does I/O.

use std::time::Duration;

use bytes::Bytes;

use super::SessionId;
use crate::model::{Entity, Error, ErrorKind, Field, Fields, Kind, Result, Schema, Timestamp, Value};
use crate::write::{Expiry, Mutation, MutationKind};

const DEFAULT_IDLE: Duration = Duration::from_secs(20 * 60);
const LONGEST_SPAN: Duration = Duration::from_secs(3_653 * 24 * 60 * 60);
/// A load writes nothing where that would gain less than this share of the idle timeout,
const SPARED_SHARE: u32 = 50;
/// or than this, if it is shorter.
const SPARED_AT_MOST: Duration = Duration::from_secs(60);

/// The entity's fields, which are part of the stored format.
const FIELDS: [(&str, Kind); 7] = [
    ("data", Kind::Bytes),
    ("saved", Kind::String),
    ("started", Kind::Timestamp),
    ("idle_millis", Kind::Int64),
    ("ends", Kind::Timestamp),
    ("lock", Kind::String),
    ("lock_until", Kind::Timestamp),
];

pub fn schema(name: &str) -> Schema {
    Schema::new(name, FIELDS.map(|(name, kind)| Field::new(name, kind)).into())
}

#[derive(Debug, Clone, Copy)]
pub struct Terms {
    pub idle_timeout: Option<Duration>,
    pub lifetime: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Lock {
    pub token: String,
    pub until: Timestamp,
}

/// It has an idle timeout, an end, or both.
#[derive(Debug, Clone, PartialEq)]
pub struct Session {
    pub data: Bytes,
    /// Not the entity's, which a touch changes too.
    pub etag: String,
    pub created: Timestamp,
    pub expires: Timestamp,
    pub idle: Option<Duration>,
    pub ends: Option<Timestamp>,
    /// It stays after its timeout, until someone else writes: a late holder loses nothing needlessly.
    pub lock: Option<Lock>,
}

pub fn check_span(what: &str, span: Duration) -> Result<Duration> {
    let allowed = (Duration::from_millis(1)..=LONGEST_SPAN).contains(&span);
    if allowed { Ok(span) } else { Err(Error::limit(format!("the {what} must be from a millisecond to ten years"))) }
}

impl Session {
    pub(super) fn new(data: Bytes, etag: String, terms: Terms, now: Timestamp) -> Result<Self> {
        let idle = terms.idle_timeout.map(|idle| check_span("idle timeout", idle)).transpose()?;
        let ends = terms.lifetime.map(|life| check_span("lifetime", life)).transpose()?.map(|life| now + life);
        let idle = idle.or(ends.is_none().then_some(DEFAULT_IDLE));
        Ok(Self { data, etag, created: now, expires: now, idle, ends, lock: None }.touched(now))
    }

    pub(super) fn touched(self, now: Timestamp) -> Self {
        let expires = self.idle.map(|idle| now + idle).into_iter().chain(self.ends).min();
        Self { expires: expires.unwrap_or(self.expires), ..self }
    }

    /// So that the many requests of one page view cost one write between them.
    pub(super) fn touched_sparingly(self, now: Timestamp) -> Self {
        let worth_writing = self.expires + (self.idle.unwrap_or_default() / SPARED_SHARE).min(SPARED_AT_MOST);
        let touched = self.clone().touched(now);
        if touched.expires > worth_writing { touched } else { self }
    }

    /// Checks that a caller with this token, or with none, may write. Returns the lock that it holds.
    pub(super) fn admit(&self, token: Option<&str>, now: Timestamp) -> Result<Option<Lock>> {
        match (token, &self.lock) {
            (Some(token), Some(lock)) if token == lock.token => Ok(Some(lock.clone())),
            (Some(_), _) => Err(ErrorKind::Locked.because("that lock on the session was released, or timed out")),
            (None, Some(lock)) if now < lock.until => {
                Err(ErrorKind::Locked.because(format!("the session is locked until {}", Value::Timestamp(lock.until))))
            }
            (None, _) => Ok(None),
        }
    }

    pub(super) fn mutation(&self, kind: MutationKind, id: &SessionId) -> Mutation {
        let values = [
            Some(Value::Bytes(self.data.clone())),
            Some(Value::String(self.etag.clone())),
            Some(Value::Timestamp(self.created)),
            self.idle.map(|idle| Value::Int64(idle.as_millis() as i64)),
            self.ends.map(Value::Timestamp),
            self.lock.as_ref().map(|lock| Value::String(lock.token.clone())),
            self.lock.as_ref().map(|lock| Value::Timestamp(lock.until)),
        ];
        let fields = FIELDS.iter().zip(values).filter_map(|((name, _), value)| Some(((*name).to_owned(), value?)));
        Mutation { expiry: Expiry::At(self.expires), ..Mutation::new(kind, id.key(), fields.collect()) }
    }

    /// An empty entity keeps the id from being created again, for as long as a late request could have used it.
    pub(super) fn tombstone(&self, id: &SessionId) -> Mutation {
        Mutation { expiry: Expiry::At(self.expires), ..Mutation::new(MutationKind::Replace, id.key(), Fields::new()) }
    }

    /// `None` for a tombstone.
    pub(super) fn from_entity(entity: &Entity) -> Option<Self> {
        let [data, etag, created, idle, ends, token, until] = FIELDS.map(|(name, _)| entity.fields.get(name));
        let (Value::Bytes(data), Value::String(etag), Value::Timestamp(created)) = (data?, etag?, created?) else {
            return None;
        };
        let idle = match idle {
            Some(Value::Int64(millis)) => Some(Duration::from_millis(millis.unsigned_abs())),
            _ => None,
        };
        let ends = match ends {
            Some(Value::Timestamp(ends)) => Some(*ends),
            _ => None,
        };
        let lock = match (token, until) {
            (Some(Value::String(token)), Some(Value::Timestamp(until))) => {
                Some(Lock { token: token.clone(), until: *until })
            }
            _ => None,
        };
        let (data, etag) = (data.clone(), etag.clone());
        Some(Self { data, etag, created: *created, expires: entity.times.expires?, idle, ends, lock })
    }
}
