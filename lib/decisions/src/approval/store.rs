//! The file that holds requests and grants. Each change to it is made under a lock, so a grant is used once.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use ai_sandbox_evaluate::Verdict;
use ai_sandbox_support::message::word;
use serde::{Deserialize, Serialize};

use super::pass::Pass;
use super::{Request, Source};

const FORMAT: u32 = 1;
pub const GRANT_TIME: Duration = Duration::from_secs(15 * 60);
const WAITING_TIME: Duration = Duration::from_secs(24 * 60 * 60);
/// The requests that can wait under one rule, by count and in bytes. The oldest makes room for a new one.
const MAX_WAITING: usize = 20;
const MAX_WAITING_BYTES: usize = 256 << 10;
const LOCK_TIME: Duration = Duration::from_secs(5);

/// The requests and grants of one gateway, or of a user's own shims. A grant is for the sandbox that asked.
#[derive(Clone)]
pub struct Store {
    file: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {source}", word(file))]
pub struct StoreError {
    file: PathBuf,
    source: io::Error,
}

/// What becomes of a refused operation. Each has the request's id.
#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// It may run, and the grant is now used.
    Granted(String),
    Waiting(String),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Waiting {
    pub id: String,
    /// In seconds since 1970, as all times here are.
    pub time: u64,
    pub sandbox: Option<String>,
    pub request: Request,
}

#[derive(Deserialize, Serialize)]
struct Grant {
    id: String,
    time: u64,
    sandbox: Option<String>,
    /// The retry that it permits, until that has come.
    retry: Option<Request>,
    /// For a shim's request, what the gateway has still to let through.
    on_wire: Vec<Pass>,
}

#[derive(Default, Deserialize, Serialize)]
struct Contents {
    version: u32,
    waiting: Vec<Waiting>,
    grants: Vec<Grant>,
    /// The hosts that a person has allowed, as `--allow-host` takes them, or has denied.
    hosts: BTreeMap<String, bool>,
}

impl Answer {
    /// Lifts the verdict's refusals if this is a grant, and else gives the id of the request that waits.
    pub fn apply(self, verdict: &mut Verdict) -> Option<String> {
        match self {
            Self::Granted(id) => {
                verdict.approve(&id);
                None
            }
            Self::Waiting(id) => Some(id),
        }
    }
}

impl Store {
    pub fn in_folder(folder: &Path) -> Self {
        Self {
            file: folder.join("approvals.json"),
        }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Makes the file, so that it belongs to this user whoever approves.
    pub fn create(&self) -> Result<(), StoreError> {
        self.change(true, |_, _| ())
    }

    /// Uses up a grant for this request, or else notes that it waits.
    pub fn ask(&self, request: &Request, sandbox: Option<&str>) -> Result<Answer, StoreError> {
        let mut id = [0; 4];
        getrandom::fill(&mut id)
            .map_err(|error| self.error(io::Error::other(error.to_string())))?;
        self.change(true, |contents, time| {
            match contents.use_grant(request, sandbox) {
                Some(id) => Answer::Granted(id),
                None => Answer::Waiting(contents.wait(Waiting {
                    id: hex::encode(id),
                    time,
                    sandbox: sandbox.map(str::to_owned),
                    request: request.clone(),
                })),
            }
        })
    }

    pub fn waiting(&self) -> Result<Vec<Waiting>, StoreError> {
        self.change(false, |contents, _| contents.waiting.clone())
    }

    /// Grants the request with this id. `None` if none waits here.
    pub fn approve(&self, id: &str) -> Result<Option<Waiting>, StoreError> {
        self.change(false, |contents, time| {
            let waiting = contents.waiting.remove(
                contents
                    .waiting
                    .iter()
                    .position(|waiting| waiting.id == id)?,
            );
            let request = &waiting.request;
            match request.host() {
                Some(host) => _ = contents.hosts.insert(host.to_owned(), true),
                None => contents.grants.push(Grant {
                    id: id.to_owned(),
                    time,
                    sandbox: waiting.sandbox.clone(),
                    retry: Some(request.clone()),
                    on_wire: Pass::all_for(request),
                }),
            }
            Some(waiting)
        })
    }

    pub fn decide_on_host(&self, host: &str, is_allowed: bool) -> Result<(), StoreError> {
        if !self.file.exists() {
            return Err(self.error(io::Error::other("its gateway has not started")));
        }
        self.change(false, |contents, _| {
            // An approval names its port, and would outweigh this.
            let covered = [80, 443].map(|port| format!("{host}:{port}"));
            contents
                .hosts
                .retain(|earlier, _| !covered.contains(earlier));
            contents.hosts.insert(host.to_owned(), is_allowed);
        })
    }

    /// Each host that a person has decided on, and whether it is allowed.
    pub fn hosts(&self) -> Result<BTreeMap<String, bool>, StoreError> {
        self.change(false, |contents, _| contents.hosts.clone())
    }

    fn change<T>(
        &self,
        creates: bool,
        step: impl FnOnce(&mut Contents, u64) -> T,
    ) -> Result<T, StoreError> {
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        let mut file = match self.lock(creates) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !creates => {
                return Ok(step(&mut Contents::default(), now));
            }
            file => file.map_err(|error| self.error(error))?,
        };
        let change = || {
            let mut before = Vec::new();
            file.read_to_end(&mut before)?;
            // A file that a crash cut short holds no grant.
            let mut contents: Contents = serde_json::from_slice(&before).unwrap_or_default();
            if contents.version > FORMAT {
                return Err(io::Error::other("a newer ai-sandbox wrote it"));
            }
            let is_fresh = |time: u64, limit: Duration| now.abs_diff(time) < limit.as_secs();
            contents
                .waiting
                .retain(|waiting| is_fresh(waiting.time, WAITING_TIME));
            contents
                .grants
                .retain(|grant| is_fresh(grant.time, GRANT_TIME));
            let outcome = step(&mut contents, now);
            // It is written in place, since a new file would belong to whoever approves.
            let after = serde_json::to_vec(&Contents {
                version: FORMAT,
                ..contents
            })?;
            if after != before {
                file.rewind()
                    .and_then(|()| file.write_all(&after))
                    .and_then(|()| file.set_len(after.len() as u64))?;
            }
            Ok(outcome)
        };
        change().map_err(|error| self.error(error))
    }

    fn lock(&self, creates: bool) -> io::Result<File> {
        if let Some(folder) = self.file.parent().filter(|_| creates) {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
        }
        let file = File::options()
            .read(true)
            .write(true)
            .create(creates)
            .truncate(false)
            .mode(0o600)
            .open(&self.file)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let pause = Duration::from_millis(2);
        let is_locked = (0..LOCK_TIME.div_duration_f32(pause) as u32).any(|_| {
            file.try_lock()
                .inspect_err(|_| thread::sleep(pause))
                .is_ok()
        });
        if is_locked {
            Ok(file)
        } else {
            Err(io::Error::other("another process keeps it locked"))
        }
    }

    fn error(&self, source: io::Error) -> StoreError {
        StoreError {
            file: self.file.clone(),
            source,
        }
    }
}

impl Contents {
    fn use_grant(&mut self, request: &Request, sandbox: Option<&str>) -> Option<String> {
        let is_own = |grant: &&mut Grant| grant.sandbox.as_deref() == sandbox;
        if let Some(grant) = self
            .grants
            .iter_mut()
            .filter(is_own)
            .find(|grant| grant.retry.as_ref() == Some(request))
        {
            grant.retry = None;
            return Some(grant.id.clone());
        }
        let covers_all = |grant: &&mut Grant| {
            request.refusals.iter().all(|wire| {
                grant
                    .on_wire
                    .iter()
                    .any(|granted| granted.covers(wire, request))
            })
        };
        let grant = self
            .grants
            .iter_mut()
            .filter(|grant| is_own(grant) && request.source == Source::Gateway)
            .find(covers_all)?;
        grant.on_wire.retain(|granted| {
            !request
                .refusals
                .iter()
                .any(|wire| granted.covers(wire, request))
        });
        // With its effect had, the command may not run again either.
        grant.retry = None;
        Some(grant.id.clone())
    }

    /// Returns the id under which the request waits, which is its earlier one if it has been made before.
    fn wait(&mut self, new: Waiting) -> String {
        if let Some(earlier) = self
            .waiting
            .iter_mut()
            .find(|waiting| waiting.request == new.request && waiting.sandbox == new.sandbox)
        {
            earlier.time = new.time;
            return earlier.id.clone();
        }
        let kind = |waiting: &Waiting| {
            (
                waiting.request.source,
                waiting
                    .request
                    .refusals
                    .first()
                    .map(|refusal| refusal.rule.clone()),
            )
        };
        let (id, crowded, mut count, mut bytes) = (new.id.clone(), kind(&new), 0, 0);
        self.waiting.push(new);
        self.waiting.reverse();
        self.waiting.retain(|waiting| {
            if kind(waiting) != crowded {
                return true;
            }
            count += 1;
            bytes += serde_json::to_vec(waiting).map_or(0, |json| json.len());
            count == 1 || (count <= MAX_WAITING && bytes <= MAX_WAITING_BYTES)
        });
        self.waiting.reverse();
        id
    }
}

#[cfg(test)]
mod tests {
    use ai_sandbox_denylist::Target;

    use super::*;
    use crate::targets::Refusal;

    fn push(source: Source, repository: &str, commit: &str) -> Request {
        let target = Target {
            repository: Some(repository.to_owned()),
            reference: Some("refs/heads/main".to_owned()),
            new: Some(commit.to_owned()),
            ..Target::default()
        };
        let refusals = vec![Refusal {
            rule: "git.push.protected".to_owned(),
            targets: vec![target],
            unlisted: 0,
        }];
        Request {
            source,
            words: Vec::new(),
            refusals,
            digest: String::new(),
        }
    }

    fn granted(request: &Request) -> (Store, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::in_folder(folder.path());
        let Answer::Waiting(id) = store.ask(request, None).unwrap() else {
            panic!("it was never approved")
        };
        store.approve(&id).unwrap().unwrap();
        (store, folder)
    }

    fn passes(store: &Store, request: &Request) -> bool {
        matches!(store.ask(request, None).unwrap(), Answer::Granted(_))
    }

    #[test]
    fn a_grant_passes_each_layer_once_and_only_for_its_own_target() {
        let (shim, wire) = (
            push(Source::Shim, "h/A/b", "1"),
            push(Source::Gateway, "h/a/b", "1"),
        );
        let (store, _folder) = granted(&shim);
        for other in [
            push(Source::Shim, "h/A/b", "2"),
            push(Source::Gateway, "h/a/b", "2"),
            push(Source::Gateway, "h/a/c", "1"),
        ] {
            assert!(!passes(&store, &other), "{other}");
        }
        assert_eq!(
            [&shim, &shim, &wire, &wire].map(|request| passes(&store, request)),
            [true, false, true, false]
        );
    }

    #[test]
    fn a_pass_is_never_for_more_than_the_person_saw() {
        let request = |source, words: &str, target: &str| Request {
            source,
            words: words.split(' ').map(str::to_owned).collect(),
            refusals: vec![Refusal {
                rule: "any".to_owned(),
                targets: serde_json::from_str(target).unwrap(),
                unlisted: 0,
            }],
            digest: String::new(),
        };
        let (package, version) = (
            r#"[{"package": "a"}]"#,
            r#"[{"package": "a", "version": "1"}]"#,
        );
        let repository = r#"[{"repository": "r"}]"#;
        for (words, target, method, theirs, expected) in [
            (
                "gh pr merge fix",
                repository,
                "PUT",
                r#"[{"repository": "r", "number": "9"}]"#,
                false,
            ),
            (
                "git push :a",
                repository,
                "POST",
                r#"[{"repository": "r", "ref": "refs/heads/b"}]"#,
                false,
            ),
            ("gh repo create", "[]", "POST", repository, false),
            ("gh release create", repository, "DELETE", repository, false),
            ("gh release create", repository, "POST", repository, true),
            ("npm unpublish a@1", version, "DELETE", package, false),
            ("npm unpublish a@1", version, "DELETE", version, true),
            ("npm unpublish a@1", version, "PUT", package, true),
        ] {
            let (store, _folder) = granted(&request(Source::Shim, words, target));
            assert_eq!(
                passes(&store, &request(Source::Gateway, method, theirs)),
                expected,
                "{words}: {method} {theirs}"
            );
        }
    }

    #[test]
    fn a_grant_expires() {
        let request = push(Source::Shim, "h/a/b", "1");
        for (age, holds) in [
            (GRANT_TIME.as_secs() - 60, true),
            (GRANT_TIME.as_secs(), false),
        ] {
            let (store, _folder) = granted(&request);
            store
                .change(false, |contents, _| contents.grants[0].time -= age)
                .unwrap();
            assert_eq!(passes(&store, &request), holds);
        }
    }

    #[test]
    fn a_flood_of_requests_displaces_no_grant_and_none_under_another_rule() {
        let (approved, waits) = (
            push(Source::Gateway, "h/a/b", "1"),
            push(Source::Gateway, "h/a/b", "2"),
        );
        let (store, _folder) = granted(&approved);
        let answer = store.ask(&waits, None).unwrap();
        (0..50).for_each(|number| {
            assert!(!passes(
                &store,
                &Request::for_host(&format!("{number}.test:443"))
            ))
        });
        assert_eq!(store.waiting().unwrap().len(), MAX_WAITING + 1);
        assert_eq!(store.ask(&waits, None).unwrap(), answer);
        assert!(passes(&store, &approved));
    }
}
