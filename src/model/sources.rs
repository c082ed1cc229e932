//! Time and randomness. They are passed in, so that one seed replays a simulated run.

use std::time::Duration;

use chrono::{SubsecRound, Utc};
use parking_lot::Mutex;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

use super::Timestamp;

/// The time of day. Intervals are measured by tokio's clock instead.
pub trait Clock: Send + Sync + 'static {
    /// In whole microseconds, which every client language can hold.
    fn now(&self) -> Timestamp;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Utc::now().trunc_subsecs(6)
    }
}

/// A cryptographically strong generator.
pub struct Random(Mutex<ChaCha20Rng>);

impl Random {
    pub fn from_os() -> Self {
        Self(Mutex::new(ChaCha20Rng::from_os_rng()))
    }

    pub fn seeded(seed: u64) -> Self {
        Self(Mutex::new(ChaCha20Rng::seed_from_u64(seed)))
    }

    pub fn bytes<const N: usize>(&self) -> [u8; N] {
        self.0.lock().random()
    }

    pub fn below(&self, bound: u64) -> u64 {
        self.0.lock().random_range(0..bound)
    }

    /// 96 bits in hex: enough that no two are ever alike.
    pub fn token(&self) -> String {
        hex::encode(self.bytes::<12>())
    }

    /// From half of `delay` to all of it, so that replicas fall out of step.
    pub fn jitter(&self, delay: Duration) -> Duration {
        delay.mul_f64(self.0.lock().random_range(0.5..=1.0))
    }
}
