//! What this sandbox has pushed to one repository. It is kept in a file, so that it outlasts a restart.
//!
//! A record that is lost or cut short only makes commits count as someone else's, which costs a needless save.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::PoisonError;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::request::Command;
use crate::context::Gateway;
use crate::{limits, state};

const FORMAT: u32 = 1;

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Record {
    version: u32,
    refs: BTreeMap<String, Written>,
    /// The commits that the forge did not have before this sandbox pushed them, oldest push first.
    commits: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Written {
    /// The id that this sandbox last wrote.
    last: String,
    floor: Option<String>,
}

impl Record {
    /// `key` names the repository, its host and, in a fleet, the sandbox.
    pub fn load(gateway: &Gateway, key: &str) -> Self {
        let record = fs::read(file(gateway, key))
            .ok()
            .and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        record
            .filter(|record| record.version == FORMAT)
            .unwrap_or_default()
    }

    /// Changes the stored record.
    pub fn update(gateway: &Gateway, key: &str, change: impl FnOnce(&mut Self)) -> io::Result<()> {
        let _turn = gateway
            .records
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let mut record = Self {
            version: FORMAT,
            ..Self::load(gateway, key)
        };
        change(&mut record);
        record
            .commits
            .drain(..record.commits.len().saturating_sub(limits::COMMITS));
        while record.refs.len() > limits::REFS {
            record.refs.pop_first();
        }
        let file = file(gateway, key);
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        state::replace(&file, &serde_json::to_vec(&record)?, 0o600)
    }

    pub fn own_commits(&self) -> BTreeSet<&String> {
        self.commits.iter().collect()
    }

    /// The last tip that someone else gave the ref. `None` if only this sandbox has written it.
    pub fn floor(&self, command: &Command) -> Option<String> {
        match self.refs.get(&command.name) {
            Some(written) if command.old.as_ref() == Some(&written.last) => written.floor.clone(),
            _ => command.old.clone(),
        }
    }

    /// Notes an update that the forge has accepted. After a rewrite the old floor is gone, and the new tip stands in.
    pub fn note(&mut self, command: &Command, was_rewrite: bool) {
        let floor = if was_rewrite {
            command.new.clone()
        } else {
            self.floor(command)
        };
        match command.new.clone() {
            Some(last) => {
                _ = self
                    .refs
                    .insert(command.name.clone(), Written { last, floor })
            }
            None => _ = self.refs.remove(&command.name),
        }
    }

    pub fn add_commits(&mut self, ids: impl IntoIterator<Item = String>) {
        self.commits.extend(ids);
    }
}

fn file(gateway: &Gateway, key: &str) -> PathBuf {
    gateway
        .state
        .path("pushed")
        .join(hex::encode(&Sha256::digest(key)[..16]) + ".json")
}
