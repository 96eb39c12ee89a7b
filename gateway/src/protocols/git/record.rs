//! What has been pushed to one repository from this sandbox or, under `run`, from any of its project. It is kept in a
//! file, so that it outlasts a restart.
//!
//! Without a record, commits count as someone else's, which costs a needless save.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ai_sandbox_git::{ObjectId, parse_id};
use ai_sandbox_support::{Lock, Sharing, StateError, StateFile, Versioned, Wait, files};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::request::Command;
use crate::attempt::Attempt;
use crate::limits;

/// The folder in the gateway's own that has the records, unless it is given another.
const FOLDER: &str = "pushed";

/// Where the record of one repository is kept.
pub(super) struct Records {
    folder: PathBuf,
    file: StateFile<Record>,
    /// The file in the gateway's own folder, if the record is kept elsewhere. What it has still counts.
    earlier: Option<StateFile<Record>>,
}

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

impl Records {
    /// The place for a repository on the attempt's site. In a fleet, each sandbox has its own.
    pub fn of(attempt: &Attempt, repository: &str) -> Self {
        let mut key = format!("{} {repository}", attempt.site.destination.port).to_lowercase();
        if let Some(member) = attempt.caller.member() {
            key = format!("{key}\0{member}");
        }
        let name = format!("{}.json", hex::encode(&Sha256::digest(key)[..16]));
        let own = attempt.gateway.state.path(FOLDER);
        let (folder, earlier) = match &attempt.gateway.sites.allowlist.push_records {
            Some(shared) => (shared.clone(), Some(StateFile::new(own.join(&name)))),
            None => (own, None),
        };
        Self {
            file: StateFile::new(folder.join(name)),
            folder,
            earlier,
        }
    }

    pub fn load(&self) -> Result<Record, StateError> {
        let mut record = self.file.load()?.unwrap_or_default();
        record.absorb(self.load_earlier()?);
        Ok(record)
    }

    /// Changes the record under a lock, since other gateways may share it.
    pub fn update(&self, change: impl FnOnce(&mut Record)) -> Result<(), StateError> {
        let earlier = self.load_earlier()?;
        self.file.update(|record| {
            record.absorb(earlier);
            change(record);
        })
    }

    /// The turn that one push at a time can have, among all gateways that share the records. `None` if it is taken.
    pub fn take_turn(&self) -> Option<Lock> {
        files::create_private_folder(&self.folder).ok()?;
        Lock::acquire(&self.folder, Sharing::Exclusive, Wait::Never).ok()?
    }

    fn load_earlier(&self) -> Result<Record, StateError> {
        match &self.earlier {
            Some(file) => Ok(file.load()?.unwrap_or_default()),
            None => Ok(Record::default()),
        }
    }
}

impl Record {
    /// Adds what only an earlier record knows.
    fn absorb(&mut self, mut earlier: Self) {
        for (name, written) in earlier.refs {
            self.refs.entry(name).or_insert(written);
        }
        let known = self.own_commits();
        earlier.commits.retain(|id| !known.contains(&id.0));
        self.commits.splice(..0, earlier.commits);
    }

    /// Whether the ref exists, and no one else has written it.
    pub fn is_own_ref(&self, command: &Command) -> bool {
        command.old.is_some() && self.floor(command).is_none()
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
