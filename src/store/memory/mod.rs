//! Stores for tests and the simulation. They use no thread, timer or randomness, so a run replays.

mod blobs;
mod tables;

pub use blobs::MemoryBlobs;
pub use tables::MemoryStore;
