//! Finds the jobs that are due, including those of replicas that died, and runs them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::{Handler, JOBS, Job, Jobs, Run};
use crate::model::{Result, Timestamp};

/// An idle replica's only storage traffic is one listing this often.
const POLL_EVERY: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 16;

type Handlers = BTreeMap<&'static str, Arc<dyn Handler>>;

/// What this replica's runs of one kind of job have come to, for metrics.
#[derive(Debug, Clone, Copy, Default)]
pub struct JobCounts {
    pub running: u64,
    pub succeeded: u64,
    pub failed: u64,
}

impl Jobs {
    /// Jobs of a kind that has no handler here are left for a newer replica.
    pub fn start(self: &Arc<Self>, handlers: Handlers) {
        let jobs = Arc::clone(self);
        self.catalog.context.tasks.spawn(async move {
            let slots = Arc::new(Semaphore::new(AT_ONCE));
            loop {
                let pause = jobs.start_due(&handlers, &slots).await.unwrap_or_else(|error| {
                    tracing::warn!(%error, "could not look for background jobs");
                    POLL_EVERY
                });
                tokio::time::timeout(pause, jobs.woken.notified()).await.ok();
            }
        });
    }

    /// By kind of job.
    pub fn counts(&self) -> BTreeMap<String, JobCounts> {
        self.counts.lock().clone()
    }

    fn count(&self, run: &Run, change: impl FnOnce(&mut JobCounts)) {
        change(self.counts.lock().entry(run.job.kind.clone()).or_default());
    }

    pub(super) fn wake_for(&self, due: Timestamp) {
        if due < self.catalog.context.clock.now() + POLL_EVERY {
            self.wake();
        }
    }

    /// Returns how long to wait before looking again.
    async fn start_due(self: &Arc<Self>, handlers: &Handlers, slots: &Arc<Semaphore>) -> Result<Duration> {
        let context = &self.catalog.context;
        let mut pause = POLL_EVERY;
        for listed in self.catalog.records.list::<Job>(JOBS).await? {
            let job = listed.value;
            let Some(handler) = handlers.get(job.kind.as_str()).cloned() else { continue };
            if let Ok(wait) = (self.runnable_from(&job) - context.clock.now()).to_std()
                && !wait.is_zero()
            {
                pause = pause.min(wait);
                continue;
            }
            let Ok(slot) = Arc::clone(slots).acquire_owned().await else { break };
            let holder = format!("{}-{}", self.process, context.random.token());
            if let Some(run) = Run::begin(&self.catalog.records, context, &job, holder).await? {
                let jobs = Arc::clone(self);
                context.tasks.spawn(async move {
                    jobs.see_through(&run, handler.as_ref()).await;
                    drop(slot);
                });
            }
        }
        Ok(pause)
    }

    fn runnable_from(&self, job: &Job) -> Timestamp {
        match &job.lease {
            Some(lease) if self.catalog.context.exclusive && !lease.holder.starts_with(&self.process) => {
                Timestamp::UNIX_EPOCH
            }
            Some(lease) => lease.until,
            None => job.due.unwrap_or_default(),
        }
    }

    async fn see_through(&self, run: &Run, handler: &dyn Handler) {
        self.count(run, |counts| counts.running += 1);
        let outcome = tokio::select! {
            biased;
            outcome = handler.run(run) => outcome,
            error = run.keep_lease() => Err(error),
        };
        if let Err(error) = &outcome {
            tracing::warn!(kind = run.job.kind, subject = %run.job.subject, %error, "a background job stopped, and will resume");
        }
        self.count(run, |counts| {
            counts.running -= 1;
            counts.succeeded += u64::from(outcome.is_ok());
            counts.failed += u64::from(outcome.is_err());
        });
        match run.end(&outcome).await {
            Ok(due) => due.into_iter().for_each(|due| self.wake_for(due)),
            Err(error) => tracing::warn!(kind = run.job.kind, %error, "a job's lease is left to run out"),
        }
    }
}
