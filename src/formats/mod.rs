//! Files that people bring: schema TOML, CSV, JSON Lines.
