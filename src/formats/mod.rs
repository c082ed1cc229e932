//! Files that people bring and take away: schemas in TOML, and entities in CSV and JSON.

mod printed;

pub use printed::Printed;
