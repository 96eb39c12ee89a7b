//! What this sandbox has pushed to one repository. It is kept in a file, so that it outlasts a restart.
//!
//! Without a record, commits count as someone else's, which costs a needless save.

use std::collections::{BTreeMap, BTreeSet};

use ai_sandbox_git::{ObjectId, parse_id};
use ai_sandbox_support::{StateFile, Versioned};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::request::Command;
use crate::attempt::Attempt;
use crate::limits;

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Record {
    refs: BTreeMap<String, Written>,
    /// The commits that the forge did not have before this sandbox pushed them, oldest push first.
    commits: Vec<Hex>,
}

#[derive(Deserialize, Serialize)]
struct Written {
    /// The id that this sandbox last wrote.
    last: Hex,
    floor: Option<Hex>,
}

/// An id that is stored as its hex digits.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
struct Hex(ObjectId);

impl TryFrom<String> for Hex {
    type Error = &'static str;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        parse_id(digits).map(Self).ok_or("expected an object id")
    }
}

impl From<Hex> for String {
    fn from(id: Hex) -> Self {
        id.0.to_string()
    }
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

impl Record {
    /// The file for a repository on the attempt's site. In a fleet, each sandbox has its own.
    pub fn file(attempt: &Attempt, repository: &str) -> StateFile<Self> {
        let mut key = format!("{} {repository}", attempt.site.destination.port).to_lowercase();
        if let Some(member) = attempt.caller.member() {
            key = format!("{key}\0{member}");
        }
        let name = hex::encode(&Sha256::digest(key)[..16]);
        StateFile::new(attempt.gateway.state.path(&format!("pushed/{name}.json")))
    }

    pub fn own_commits(&self) -> BTreeSet<ObjectId> {
        self.commits.iter().map(|id| id.0).collect()
    }

    /// The last tip that someone else gave the ref. `None` if only this sandbox has written it.
    pub fn floor(&self, command: &Command) -> Option<ObjectId> {
        match self.refs.get(&command.name) {
            Some(written) if command.old == Some(written.last.0) => written.floor.map(|id| id.0),
            _ => command.old,
        }
    }

    /// Notes an update that the forge has accepted.
    pub fn note(&mut self, command: &Command, floor: Option<ObjectId>) {
        self.refs.remove(&command.name);
        if let Some(last) = command.new.map(Hex) {
            let floor = floor.map(Hex);
            self.refs
                .insert(command.name.clone(), Written { last, floor });
        }
        if self.refs.len() > limits::REFS {
            self.refs.pop_first();
        }
    }

    /// Notes commits as this sandbox's own, and forgets the oldest if there are too many.
    pub fn add_commits(&mut self, ids: BTreeSet<ObjectId>) {
        self.commits.extend(ids.into_iter().map(Hex));
        let excess = self.commits.len().saturating_sub(limits::COMMITS);
        self.commits.drain(..excess);
    }
}
