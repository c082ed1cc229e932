//! The pause between two attempts at a request.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::model::Random;

const FIRST_DELAY: Duration = Duration::from_millis(20);
const LONGEST_DELAY: Duration = Duration::from_secs(2);

/// Doubles each time, with jitter.
#[derive(Debug)]
pub struct Backoff {
    give_up_at: Instant,
    delay: Duration,
}

impl Backoff {
    pub fn new(give_up_at: Instant) -> Self {
        Self { give_up_at, delay: FIRST_DELAY }
    }

    /// Returns false, at once, where the pause would leave no time for another attempt.
    pub async fn wait(&mut self, random: &Random) -> bool {
        let until = Instant::now() + random.jitter(self.delay);
        if until >= self.give_up_at {
            return false;
        }
        self.delay = (self.delay * 2).min(LONGEST_DELAY);
        sleep_until(until).await;
        true
    }
}
