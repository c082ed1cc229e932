//! Admission: how much one tenant, and all of them together, may ask of this replica.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::readers::{Readers, Turn};
use crate::model::{Error, ErrorKind, Result, Tenant, excerpt};

/// The least that a long stream counts as, in either direction, since it is buffered however small its messages are.
pub const LONG_STREAM_BYTES: usize = 1 << 20;
/// About what a query buffers.
const MIB_PER_READER: u32 = 4;
/// A tenant that is forgotten starts again with a full second's allowance.
const RATES_REMEMBERED: usize = 10_000;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Limits, for each replica")]
pub struct LimitSettings {
    /// Mebibytes of the data folder for files that are being restored from
    #[arg(long, env = "TABLEDEX_MAX_RESTORE_MIB", value_name = "N", default_value = "8192")]
    max_restore_mib: NonZeroU32,
    /// Calls in progress
    #[arg(long, env = "TABLEDEX_MAX_CALLS", value_name = "N", default_value = "8192")]
    max_calls: NonZeroU32,
    /// Calls in progress for one tenant
    #[arg(long, env = "TABLEDEX_TENANT_MAX_CALLS", value_name = "N", default_value = "4096")]
    tenant_max_calls: NonZeroU32,
    /// Calls and streamed replies a second for one tenant [default: no limit]
    #[arg(long, env = "TABLEDEX_TENANT_RATE", value_name = "N")]
    tenant_rate: Option<NonZeroU32>,
    /// Mebibytes of requests and of replies to reads in progress, of which one tenant's tokens get half
    #[arg(long, env = "TABLEDEX_MAX_MESSAGE_MIB", value_name = "N", default_value = "1024")]
    #[arg(value_parser = clap::value_parser!(u32).range(32..))]
    max_message_mib: u32,
}

pub struct Limits {
    settings: LimitSettings,
    calls: Arc<Semaphore>,
    tenant_calls: Mutex<Tally>,
    rates: Mutex<LruCache<Tenant, Arc<DefaultDirectRateLimiter>>>,
    message_bytes: Mutex<Tally>,
    readers: Readers,
}

/// Amounts in use by tenant. One that uses nothing takes no room.
#[derive(Default)]
struct Tally {
    total: usize,
    shares: HashMap<String, usize>,
}

impl Tally {
    fn share(&self, owner: &str) -> usize {
        self.shares.get(owner).copied().unwrap_or(0)
    }

    fn add(&mut self, owner: &str, amount: usize) {
        self.total += amount;
        *self.shares.entry(owner.to_owned()).or_default() += amount;
    }

    fn remove(&mut self, owner: &str, amount: usize) {
        self.total -= amount;
        if let Some(share) = self.shares.get_mut(owner) {
            *share -= amount;
            if *share == 0 {
                self.shares.remove(owner);
            }
        }
    }
}

pub struct Refusal {
    pub error: Error,
    pub retry_after: Option<Duration>,
}

impl Limits {
    pub fn new(settings: LimitSettings) -> Arc<Self> {
        Arc::new(Self {
            calls: Arc::new(Semaphore::new(settings.max_calls.get() as usize)),
            tenant_calls: Mutex::default(),
            rates: Mutex::new(LruCache::unbounded()),
            message_bytes: Mutex::default(),
            readers: Readers::new((settings.max_message_mib / MIB_PER_READER) as usize),
            settings,
        })
    }

    pub fn max_restore_mib(&self) -> u32 {
        self.settings.max_restore_mib.get()
    }

    /// Makes room for a call before its message is read, when only its token can name a tenant.
    pub fn reserve(self: &Arc<Self>, tenant: Option<&str>) -> Result<Room> {
        let call = self.calls.clone().try_acquire_owned().map_err(|_| {
            ErrorKind::Overloaded.because(format!("the server has {} calls in progress", self.settings.max_calls))
        })?;
        let owner = tenant.unwrap_or_default().to_owned();
        Ok(Room { limits: self.clone(), owner, bytes: Mutex::new(0), _call: call })
    }

    /// A call that does not fit is refused at once.
    pub fn admit(self: &Arc<Self>, tenant: &Tenant) -> Result<Place, Refusal> {
        let refusal = |limit: String, retry_after| {
            let message = format!("tenant {} is at its limit of {limit}", excerpt(tenant.as_str()));
            Refusal { error: ErrorKind::Overloaded.because(message), retry_after }
        };
        let mut calls = self.tenant_calls.lock();
        if calls.share(tenant.as_str()) >= self.settings.tenant_max_calls.get() as usize {
            return Err(refusal(format!("{} calls in progress", self.settings.tenant_max_calls), None));
        }
        let mut rate = None;
        if let Some(per_second) = self.settings.tenant_rate {
            let limiter = rate.insert(self.rate_of(tenant, per_second));
            take_turn(limiter).map_err(|wait| refusal(format!("{per_second} calls a second"), Some(wait)))?;
        }
        calls.add(tenant.as_str(), 1);
        Ok(Place { limits: self.clone(), tenant: tenant.clone(), rate })
    }

    fn rate_of(&self, tenant: &Tenant, per_second: NonZeroU32) -> Arc<DefaultDirectRateLimiter> {
        let mut rates = self.rates.lock();
        if rates.len() > RATES_REMEMBERED {
            rates.pop_lru();
        }
        rates.get_or_insert_ref(tenant, || Arc::new(RateLimiter::direct(Quota::per_second(per_second)))).clone()
    }
}

/// Fails with how long it is until the next turn.
fn take_turn(rate: &DefaultDirectRateLimiter) -> Result<(), Duration> {
    rate.check().map_err(|refused| refused.wait_time_from(rate.clock().now()))
}

/// One of a tenant's calls in progress.
pub struct Place {
    limits: Arc<Limits>,
    tenant: Tenant,
    rate: Option<Arc<DefaultDirectRateLimiter>>,
}

impl Place {
    pub async fn turn_to_read(&self) -> Turn {
        self.limits.readers.turn(&self.tenant).await
    }

    /// A stream is slowed rather than refused, since it may not be safe to repeat.
    pub async fn keep_to_rate(&self) {
        while let Some(Err(wait)) = self.rate.as_deref().map(take_turn) {
            tokio::time::sleep(wait).await;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.limits.tenant_calls.lock().remove(self.tenant.as_str(), 1);
    }
}

/// One of the server's calls in progress, with room for its largest message.
pub struct Room {
    limits: Arc<Limits>,
    /// Empty for a caller of all tenants.
    owner: String,
    bytes: Mutex<usize>,
    _call: OwnedSemaphorePermit,
}

impl Room {
    pub fn fit(&self, bytes: usize) -> Result<()> {
        let mut held = self.bytes.lock();
        let more = bytes.saturating_sub(*held);
        if more == 0 {
            return Ok(());
        }
        let most = (self.limits.settings.max_message_mib as usize) << 20;
        let own_most = if self.owner.is_empty() { most } else { most / 2 };
        let mut tally = self.limits.message_bytes.lock();
        if tally.total + more > most || tally.share(&self.owner) + more > own_most {
            return Err(ErrorKind::Overloaded.because("the server has too many large messages in progress"));
        }
        tally.add(&self.owner, more);
        *held += more;
        Ok(())
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.limits.message_bytes.lock().remove(&self.owner, *self.bytes.get_mut());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::Config;

    fn limits(flags: &[&str]) -> Arc<Limits> {
        Limits::new(Config::from_flags(flags).unwrap().limits)
    }

    #[test]
    fn a_busy_tenant_leaves_room_for_others() {
        let limits = limits(&["--tenant-max-calls=1"]);
        let (busy, quiet) = (Tenant::new("busy").unwrap(), Tenant::new("quiet").unwrap());
        let place = limits.admit(&busy).ok().unwrap();
        assert_eq!(limits.admit(&busy).err().unwrap().error.kind, ErrorKind::Overloaded);
        assert!(limits.admit(&quiet).is_ok());
        drop(place);
        assert!(limits.admit(&busy).is_ok());
        assert!(limits.tenant_calls.lock().shares.is_empty());
    }

    #[test]
    fn calls_and_message_bytes_are_bounded_and_given_back() {
        let limits = limits(&["--max-message-mib=32", "--max-calls=4"]);
        let [first, second, other, third] = ["a", "a", "b", "c"].map(|tenant| limits.reserve(Some(tenant)).unwrap());
        assert!(limits.reserve(None).is_err());
        first.fit(16 << 20).unwrap();
        first.fit(16 << 20).unwrap();
        assert!(second.fit(1).is_err(), "one tenant gets half");
        other.fit(16 << 20).unwrap();
        assert!(third.fit(1).is_err());
        drop(first);
        second.fit(16 << 20).unwrap();
        assert!(limits.reserve(None).is_ok());
    }
}
