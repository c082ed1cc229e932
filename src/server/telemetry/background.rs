//! Metrics of background work, which the engine keeps and a scrape reads.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::Mutex;

use super::metrics::{Labelled, new};
use crate::engine::Engine;

pub struct Background {
    indexer_lag: Gauge<f64, AtomicU64>,
    jobs_running: Labelled<String, Gauge, 1>,
    job_runs: Labelled<String, Counter, 2>,
    turn: Mutex<()>,
}

impl Background {
    pub fn new(all: &mut Registry) -> Self {
        Self {
            indexer_lag: new(all, "indexer_lag_seconds", "How long the oldest write has waited for the search indexer"),
            jobs_running: new(all, "jobs_running", "Background jobs under way"),
            job_runs: new(all, "job_runs", "Finished runs of background jobs"),
            turn: Mutex::default(),
        }
    }

    pub async fn update(&self, engine: &Engine) {
        // Held throughout, so that two scrapes do not both advance a counter.
        let _turn = self.turn.lock().await;
        self.indexer_lag.set(engine.search.lag().as_secs_f64());
        for (kind, counts) in engine.jobs.counts() {
            self.jobs_running.get_or_create(&[("kind", kind.clone())]).set(counts.running.cast_signed());
            for (outcome, count) in [("succeeded", counts.succeeded), ("failed", counts.failed)] {
                let runs = self.job_runs.get_or_create(&[("kind", kind.clone()), ("outcome", outcome.into())]);
                runs.inc_by(count.saturating_sub(runs.get()));
            }
        }
    }
}
