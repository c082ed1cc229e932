//! Backup and restore.

mod access;
mod crashes;
mod dated;
mod files;
mod formats;
mod gate;
mod restoring;
mod shop;
