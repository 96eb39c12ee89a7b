//! Saved work. `docs/saved-work.md` describes the formats.

pub mod names;
