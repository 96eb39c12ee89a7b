//! Shares the sign-ins that agents keep themselves among the user's projects. This happens inside the sandbox, so the
//! host never reads one. A home that has a sign-in of its own goes on using that.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use ai_sandbox_denylist::known::SIGN_INS;
use ai_sandbox_denylist::{Agent, SharedBy};
use ai_sandbox_gateway::access::Variables;
use ai_sandbox_support::{files, host};
use serde_json::Value;

use super::json_file::JsonFile;
use crate::short_hash;

/// How often the first process looks for a new sign-in.
const PAUSE: Duration = Duration::from_secs(1);

/// The sign-ins that this sandbox shares by copying.
static COPIES: Mutex<Vec<Copied>> = Mutex::new(Vec::new());

/// A sign-in in the home, and its copy in the shared folder.
struct Copied {
    own: PathBuf,
    shared: PathBuf,
    fields: &'static [&'static str],
    /// The lasting token that the home had when it was last looked at.
    seen: Option<Value>,
}

/// The agent's shared folder, if the sandbox has it.
fn shared_folder(agent: Agent) -> Option<PathBuf> {
    let folder = Path::new(SIGN_INS).join(agent.name());
    folder.is_dir().then_some(folder)
}

/// Adds the variables that lead agents to their shared folders.
pub(super) fn add_variables(variables: &mut Variables) {
    let home = host::folder("HOME").unwrap_or_default();
    for agent in Agent::ALL {
        if let SharedBy::Variable(name) = agent.sign_in().shared_by
            && let Some(folder) = shared_folder(agent)
            && !home.join(agent.sign_in().file).exists()
        {
            variables.insert(name.to_owned(), folder.display().to_string());
        }
    }
}

/// Gives the home each shared sign-in that it lacks, and from now on passes its own on.
pub(super) fn share(home: &Path) {
    let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    for agent in Agent::ALL {
        let own = home.join(agent.sign_in().file);
        if let SharedBy::Copying(fields) = agent.sign_in().shared_by
            && let Some(folder) = shared_folder(agent)
        {
            let shared = folder.join(own.file_name().unwrap_or_default());
            let mut copy = Copied {
                own,
                shared,
                fields,
                seen: None,
            };
            copy.begin();
            copies.push(copy);
        }
    }
    if !copies.is_empty() {
        tokio::spawn(async {
            loop {
                tokio::time::sleep(PAUSE).await;
                pass_on_changes();
            }
        });
    }
}

/// Makes each sign-in or sign-out since the last call hold for the user's other projects.
pub(super) fn pass_on_changes() {
    let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    copies.iter_mut().for_each(Copied::pass_on_change);
}

impl Copied {
    /// Brings a home up to date whose sign-in is missing, or is a copy.
    fn begin(&mut self) {
        let (own, shared) = (self.token_in(&self.own), self.token_in(&self.shared));
        let mark = self.mark();
        let is_copy = mark.is_file() && fs::read_to_string(mark).ok() == own.as_ref().map(hash);
        if own != shared && (own.is_none() || is_copy) {
            self.copy(&self.shared, &self.own);
        }
        self.seen = self.token_in(&self.own);
    }

    /// The file with the hash of the last token that was copied, in either direction.
    fn mark(&self) -> PathBuf {
        self.own.with_file_name(".ai-sandbox-shared")
    }

    fn pass_on_change(&mut self) {
        // The agent may be writing the file just now.
        let Some(own) = JsonFile::read(&self.own) else {
            return;
        };
        let token = self.token(&own);
        if token == self.seen {
            return;
        }
        if token.is_some() {
            self.copy(&self.own, &self.shared);
        } else if self.token_in(&self.shared) == self.seen {
            let _ = files::remove(&self.shared);
        }
        self.seen = token;
    }

    fn token_in(&self, path: &Path) -> Option<Value> {
        self.token(&JsonFile::read(path)?)
    }

    fn token(&self, file: &JsonFile) -> Option<Value> {
        let token = file.fields.get(*self.fields.first()?)?;
        let is_empty = token.is_null() || token.as_object().is_some_and(|it| it.is_empty());
        (!is_empty).then(|| token.clone())
    }

    /// Gives one file the other's sign-in, or its lack of one. A failure only means that the user has to sign in once more.
    fn copy(&self, from: &Path, to: &Path) {
        let (Some(from), Some(mut target)) = (JsonFile::read(from), JsonFile::read(to)) else {
            return;
        };
        let token = self.token(&from);
        let is_part = |name: &String| self.fields.contains(&name.as_str());
        target.fields.retain(|name, _| !is_part(name));
        target
            .fields
            .extend(from.fields.into_iter().filter(|(name, _)| is_part(name)));
        let _ = if target.fields.is_empty() {
            files::remove(to)
        } else {
            target.write()
        };
        let _ = files::replace(
            &self.mark(),
            token.as_ref().map(hash).unwrap_or_default(),
            0o600,
        );
    }
}

fn hash(token: &Value) -> String {
    short_hash(token.to_string())
}
