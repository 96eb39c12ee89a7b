//! The file that holds requests and grants. Each change to it is made under a lock, so a grant is used once.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::mem::take;
use std::path::Path;
use std::time::Duration;

use ai_sandbox_support::{At, PathError, StateError, StateFile, Versioned, clock};
use serde::{Deserialize, Serialize};

use super::Answer;
use super::pass::{Heads, Pass};
use super::request::{Request, Source, json_size};

/// How long a grant waits for the retry.
pub const GRANT_TIME: Duration = Duration::from_secs(15 * 60);
/// How long a request waits for a person.
const WAITING_TIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// The requests that can wait under one rule, by count and in bytes. The oldest makes room for a new one.
const MAX_WAITING: usize = 20;
const MAX_WAITING_BYTES: usize = 256 << 10;

/// The requests and grants of one gateway, of a project's sandboxes that are gone, or of a user's own shims. A grant is for
/// one sandbox.
#[derive(Clone)]
pub struct Store {
    file: StateFile<Contents>,
}

/// What a person has decided about a host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Deny,
}

/// A request that waits for a person.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Waiting {
    pub id: String,
    /// When it was last made, in seconds since 1970.
    pub time: u64,
    pub sandbox: Option<String>,
    pub request: Request,
}

#[derive(Deserialize, Serialize)]
struct Grant {
    id: String,
    /// When it was given, in seconds since 1970.
    time: u64,
    sandbox: Option<String>,
    /// The retry that it permits, until that has come.
    retry: Option<Request>,
    /// For a shim's request, what the gateway has still to let through.
    on_wire: Vec<Pass>,
}

#[derive(Default, Deserialize, Serialize)]
struct Contents {
    waiting: Vec<Waiting>,
    grants: Vec<Grant>,
    /// The hosts that a person has decided on, as `--allow-host` takes them, and whether each is allowed.
    hosts: BTreeMap<String, bool>,
}

impl Versioned for Contents {
    const VERSION: u32 = 1;
}

impl Store {
    pub fn in_folder(folder: &Path) -> Self {
        Self {
            file: StateFile::new(folder.join("approvals.json")),
        }
    }

    pub fn file(&self) -> &Path {
        self.file.path()
    }

    /// Makes the file if it is missing, so that it belongs to this user whoever approves.
    pub fn create(&self) -> Result<(), StateError> {
        self.update(|_| ())
    }

    /// Uses up a grant for this request, or else notes that it waits.
    pub fn ask(&self, request: &Request, sandbox: Option<&str>) -> Result<Answer, StateError> {
        self.answer(request, sandbox, &Heads::new())
    }

    /// Like [`Store::ask`], for a request to a forge. `head_of` gives the head branch of a pull request by its number.
    pub fn ask_on_forge(
        &self,
        request: &Request,
        sandbox: Option<&str>,
        head_of: impl Fn(&str) -> Option<String>,
    ) -> Result<Answer, StateError> {
        // The forge is asked before the lock is taken, since it may be slow to answer.
        let mut contents = self.load()?;
        let mut numbers = BTreeSet::new();
        for pass in contents.grants_of(sandbox).flat_map(|grant| &grant.on_wire) {
            for target in request.targets() {
                numbers.extend(pass.numbers_to_look_up(target));
            }
        }
        let heads = numbers
            .into_iter()
            .filter_map(|number| Some((number.clone(), head_of(number)?)));
        self.answer(request, sandbox, &heads.collect())
    }

    pub fn waiting(&self) -> Result<Vec<Waiting>, StateError> {
        Ok(self.load()?.waiting)
    }

    /// Grants the request with this id. Returns `None` if none waits here.
    pub fn approve(&self, id: &str) -> Result<Option<Waiting>, StateError> {
        if !self.file().exists() {
            return Ok(None);
        }
        self.update(|contents| contents.approve(id))
    }

    /// The request with this id, if it waits here or has a grant that has not been used.
    pub fn find(&self, id: &str) -> Result<Option<Waiting>, StateError> {
        Ok(self.load()?.take(id))
    }

    /// Like [`Store::find`], but it also removes the request or the grant. Of several calls, only one gets it.
    pub fn take(&self, id: &str) -> Result<Option<Waiting>, StateError> {
        if !self.file().exists() {
            return Ok(None);
        }
        self.update(|contents| contents.take(id))
    }

    /// Lets a request that was taken wait again.
    pub fn put_back(&self, waiting: Waiting) -> Result<(), StateError> {
        self.update(|contents| contents.waiting.push(waiting))
    }

    /// Grants a request that was taken from any store to a sandbox of this one.
    pub fn grant(&self, waiting: &Waiting, sandbox: &str) -> Result<(), StateError> {
        let grant = Grant::of(waiting, Some(sandbox.to_owned()));
        self.update(|contents| contents.grants.push(grant))
    }

    /// Removes whatever is left of a grant.
    pub fn withdraw(&self, id: &str) -> Result<(), StateError> {
        self.update(|contents| contents.grants.retain(|grant| grant.id != id))
    }

    /// Moves the requests and the unused grants to another store, since this one is about to be deleted.
    pub fn hand_over(&self, heir: &Self) -> Result<(), StateError> {
        let contents = self.load()?;
        if contents.waiting.is_empty() && contents.grants.is_empty() {
            return Ok(());
        }
        self.update(|own| {
            let unused = own.grants.drain(..).filter(|grant| grant.retry.is_some());
            heir.update(|theirs| {
                theirs.waiting.append(&mut own.waiting);
                theirs.grants.extend(unused);
            })
        })?
    }

    /// Moves the grants and the approved hosts to the store of a sandbox, which may then use them.
    pub fn pass_grants_to(&self, heir: &Self, sandbox: &str) -> Result<(), StateError> {
        let contents = self.load()?;
        if contents.grants.is_empty() && contents.hosts.is_empty() {
            return Ok(());
        }
        let (mut grants, hosts) =
            self.update(|own| (take(&mut own.grants), take(&mut own.hosts)))?;
        for grant in &mut grants {
            grant.sandbox = Some(sandbox.to_owned());
        }
        heir.update(|theirs| {
            theirs.grants.extend(grants);
            theirs.hosts.extend(hosts);
        })
    }

    pub fn decide_on_host(&self, host: &str, decision: Decision) -> Result<(), StateError> {
        if !self.file().exists() {
            let cause = io::Error::other("its gateway has not started");
            return Err(PathError::new("use", self.file(), cause).into());
        }
        self.update(|contents| {
            // An approval names its port, and would outweigh this.
            for port in [80, 443] {
                contents.hosts.remove(&format!("{host}:{port}"));
            }
            contents
                .hosts
                .insert(host.to_owned(), decision == Decision::Allow);
        })
    }

    /// Each host that a person has decided on, and whether it is allowed.
    pub fn hosts(&self) -> Result<BTreeMap<String, bool>, StateError> {
        Ok(self.load()?.hosts)
    }

    fn answer(
        &self,
        request: &Request,
        sandbox: Option<&str>,
        heads: &Heads,
    ) -> Result<Answer, StateError> {
        let id = getrandom::u32()
            .map_err(|error| io::Error::other(error.to_string()))
            .at("make an id for", self.file())?;
        self.update(|contents| {
            if let Some(id) = contents.use_grant(request, sandbox, heads) {
                return Answer::Granted(id);
            }
            Answer::Waiting(contents.wait(Waiting {
                id: format!("{id:08x}"),
                time: clock::now().as_secs(),
                sandbox: sandbox.map(str::to_owned),
                request: request.clone(),
            }))
        })
    }

    fn load(&self) -> Result<Contents, StateError> {
        let mut contents = self.file.load()?.unwrap_or_default();
        contents.forget_expired();
        Ok(contents)
    }

    fn update<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> Result<T, StateError> {
        self.file.update(|contents| {
            contents.forget_expired();
            change(contents)
        })
    }
}

impl Grant {
    fn of(waiting: &Waiting, sandbox: Option<String>) -> Self {
        Self {
            id: waiting.id.clone(),
            time: clock::now().as_secs(),
            sandbox,
            retry: Some(waiting.request.clone()),
            on_wire: Pass::all_for(&waiting.request),
        }
    }

    /// Uses up the passes for a request that the gateway has refused, if they cover all of it.
    fn use_passes(&mut self, request: &Request, heads: &Heads) -> bool {
        let mut used = BTreeSet::new();
        for refusal in &request.refusals {
            for act in &request.acts {
                let covers = |pass: &Pass| pass.covers(refusal, *act, heads);
                let Some(position) = self.on_wire.iter().position(covers) else {
                    return false;
                };
                used.insert(position);
            }
        }
        for position in used.iter().rev() {
            self.on_wire.remove(*position);
        }
        !used.is_empty()
    }
}

impl Contents {
    fn forget_expired(&mut self) {
        let now = clock::now().as_secs();
        let is_fresh = |time: u64, limit: Duration| now.abs_diff(time) < limit.as_secs();
        self.waiting
            .retain(|waiting| is_fresh(waiting.time, WAITING_TIME));
        self.grants.retain(|grant| is_fresh(grant.time, GRANT_TIME));
    }

    fn grants_of(&mut self, sandbox: Option<&str>) -> impl Iterator<Item = &mut Grant> {
        let grants = self.grants.iter_mut();
        grants.filter(move |grant| grant.sandbox.as_deref() == sandbox)
    }

    fn approve(&mut self, id: &str) -> Option<Waiting> {
        let position = self.waiting.iter().position(|waiting| waiting.id == id)?;
        let waiting = self.waiting.remove(position);
        if let Some(host) = waiting.request.host() {
            self.hosts.insert(host.to_owned(), true);
        } else {
            self.grants
                .push(Grant::of(&waiting, waiting.sandbox.clone()));
        }
        Some(waiting)
    }

    fn take(&mut self, id: &str) -> Option<Waiting> {
        if let Some(position) = self.waiting.iter().position(|waiting| waiting.id == id) {
            return Some(self.waiting.remove(position));
        }
        let is_unused = |grant: &Grant| grant.id == id && grant.retry.is_some();
        let position = self.grants.iter().position(is_unused)?;
        let grant = self.grants.remove(position);
        Some(Waiting {
            id: grant.id,
            time: grant.time,
            sandbox: grant.sandbox,
            request: grant.retry?,
        })
    }

    /// Uses up a grant that covers the request, and returns its id.
    fn use_grant(
        &mut self,
        request: &Request,
        sandbox: Option<&str>,
        heads: &Heads,
    ) -> Option<String> {
        for grant in self.grants_of(sandbox) {
            let is_retry = matches!(&grant.retry, Some(approved) if request.repeats(approved));
            if is_retry || (request.source == Source::Gateway && grant.use_passes(request, heads)) {
                // Once a command has had its effect by any route, it may not run again.
                grant.retry = None;
                return Some(grant.id.clone());
            }
        }
        None
    }

    /// Returns the id under which the request waits, which is its earlier one if it has been made before.
    fn wait(&mut self, new: Waiting) -> String {
        let is_same = |old: &&mut Waiting| old.request == new.request && old.sandbox == new.sandbox;
        if let Some(earlier) = self.waiting.iter_mut().find(is_same) {
            earlier.time = new.time;
            return earlier.id.clone();
        }
        let (mut count, mut bytes) = (1, json_size(&new));
        for position in (0..self.waiting.len()).rev() {
            if kind(&self.waiting[position].request) == kind(&new.request) {
                count += 1;
                bytes += json_size(&self.waiting[position]);
                if count > MAX_WAITING || bytes > MAX_WAITING_BYTES {
                    self.waiting.remove(position);
                }
            }
        }
        let id = new.id.clone();
        self.waiting.push(new);
        id
    }
}

/// What requests have in common if they compete for room: the layer, and the first rule.
fn kind(request: &Request) -> (Source, Option<&str>) {
    let rule = request.refusals.first().map(|refusal| &*refusal.rule);
    (request.source, rule)
}

#[cfg(test)]
mod tests;
