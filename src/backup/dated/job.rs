//! The job that takes a backup through its states. The record and the ledgers are its only checkpoints.

use std::sync::Arc;

use async_trait::async_trait;

use super::record::{Part, Seal, Storage};
use super::{Backup, State, Vault};
use crate::backup::Backups;
use crate::backup::live::Source;
use crate::backup::selection::nothing_to_back_up;
use crate::jobs::{Handler, Run};
use crate::model::{Error, ErrorKind, Result, Tenant, Timestamp};

pub const JOB: &str = "backup";
/// With the runner's growing pauses, this many take about a quarter of an hour.
const TOLERATED_FAILURES: u32 = 10;

pub struct Job(pub Arc<Backups>);

#[async_trait]
impl Handler for Job {
    async fn run(&self, run: &Run) -> Result<Option<Timestamp>> {
        let Self(backups) = self;
        let (tenant, id): (Tenant, String) = run.job.subject()?;
        let vault = backups.vault().await?;
        while let Some(backup) = vault.find(&tenant, &id).await? {
            match backup.state {
                State::Running => match backups.advance(vault, &backup).await {
                    Err(error) if is_passing(&error) && run.job.failures < TOLERATED_FAILURES => {
                        let note = |running: &mut Backup| running.error = Some(error.to_string());
                        return vault.while_running(&backup, note).await.and(Err(error));
                    }
                    Err(error) => backups.fail(&backup, &error.message).await?,
                    Ok(()) => {}
                },
                State::Complete => return backups.conclude(&backup, backup.keep).await.map(|()| None),
                State::Deleting => backups.finish_deletion(&backup).await?,
                State::Failed => break,
            }
        }
        Ok(None)
    }
}

fn is_passing(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Unavailable | ErrorKind::OutcomeUnknown | ErrorKind::Overloaded)
}

impl Backups {
    /// Takes one recorded step.
    async fn advance(&self, vault: &Vault, backup: &Backup) -> Result<()> {
        let Some(part) = backup.parts.iter().find(|part| part.seal.is_none()) else {
            return self.complete(vault, backup).await;
        };
        let source = || self.source(&backup.tenant, &part.name, &backup.selection);
        let next = match (source().await?, &part.storage) {
            (None, _) => None,
            (Some(from), None) => {
                Some(Part { storage: Some(vault.claim(backup, part.name.as_str(), &from).await?), ..part.clone() })
            }
            // It was dropped and made again, so its copy starts afresh.
            (Some(from), Some(to)) if from.physical_name() != to.source => Some(Part::new(part.name.clone())),
            (Some(from), Some(to)) => {
                let sealed = self.copy(vault, &from, to).await;
                if source().await?.is_none_or(|now| now.physical_name() != to.source) {
                    return Ok(());
                }
                Some(Part { seal: Some(sealed.map_err(|error| error.at(&part.name))?), ..part.clone() })
            }
        };
        vault.replace_part(backup, part, next).await
    }

    async fn copy(&self, vault: &Vault, from: &Source, to: &Storage) -> Result<Seal> {
        match (from, &to.container) {
            (Source::Collection(from), _) => self.copy_collection(vault, from, &to.table).await,
            (Source::Container(from), Some(container)) => self.copy_container(vault, from, container, &to.table).await,
            (Source::Container(_), None) => Err(ErrorKind::Damaged.because("the backup's record names no container")),
        }
    }

    async fn complete(&self, vault: &Vault, backup: &Backup) -> Result<()> {
        if backup.parts.is_empty() {
            return Err(nothing_to_back_up(&backup.tenant));
        }
        let finished = Some(self.context().clock.now());
        let complete = |running: &mut Backup| {
            (running.state, running.finished, running.error) = (State::Complete, finished, None);
        };
        vault.while_running(backup, complete).await.map(drop)
    }

    pub(super) async fn fail(&self, backup: &Backup, cause: &str) -> Result<()> {
        let finished = Some(self.context().clock.now());
        let fail = |running: &mut Backup| {
            (running.state, running.finished, running.error) = (State::Failed, finished, Some(cause.to_owned()));
        };
        if self.vault().await?.while_running(backup, fail).await?.is_some_and(|left| left.state == State::Failed) {
            tracing::error!(tenant = %backup.tenant, id = backup.id, cause, "a backup failed");
        }
        Ok(())
    }
}

impl Vault {
    async fn while_running(&self, backup: &Backup, change: impl Fn(&mut Backup)) -> Result<Option<Backup>> {
        let change = |mut found: Backup| {
            if found.is_running() {
                change(&mut found);
            }
            Some(found)
        };
        self.update(backup, change).await
    }

    /// Does nothing where another replica got there first. Either way, storage that the record no longer
    /// names, or never came to, is deleted.
    async fn replace_part(&self, backup: &Backup, old: &Part, new: Option<Part>) -> Result<()> {
        let replace = |running: &mut Backup| {
            if let Some(at) = running.parts.iter().position(|part| part == old) {
                running.parts.splice(at..=at, new.clone());
                running.error = None;
            }
        };
        let recorded = self.while_running(backup, replace).await?.map(|backup| backup.parts).unwrap_or_default();
        for storage in old.storage.iter().chain(new.as_ref().and_then(|new| new.storage.as_ref())) {
            if !recorded.iter().any(|part| part.storage.as_ref() == Some(storage)) {
                self.discard(storage).await?;
            }
        }
        Ok(())
    }
}
