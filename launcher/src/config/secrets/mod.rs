//! The user's secrets: where they are found, and what the agent gets in their place.

pub(crate) mod files;
pub(crate) mod forge_login;
pub(crate) mod found_tokens;
pub(crate) mod stand_in;
mod values;
