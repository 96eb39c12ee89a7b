//! What a project's agents get with no flag, and the question that the user is asked about it.

use std::collections::{BTreeMap, BTreeSet};

use ai_sandbox_denylist::Agent;
use ai_sandbox_gateway::access::{Host, Variables};
use ai_sandbox_support::message::word;
use ai_sandbox_support::question::{self, Usual, confirm};
use ai_sandbox_support::{StateFile, Versioned};
use serde::{Deserialize, Serialize};

use super::terminal;
use crate::config::places::Workspace;
use crate::config::project::Project;
use crate::config::registries::{self, Search};
use crate::config::secrets::files::{Cleaned, Kind, Ruling};
use crate::config::secrets::forge_login::{self, Login};
use crate::config::secrets::{found_tokens, stand_in};
use crate::config::{Inputs, Options, remotes};
use crate::{LaunchError, Result, say};

/// What has been granted in one project.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
struct Grants {
    /// The repositories that may be written to: those of the first run, and those that the user has accepted since.
    repositories: BTreeSet<String>,
    /// Whether the user has answered the first question.
    is_answered: bool,
    /// The hosts for which the gateway may use the user's login.
    logins: BTreeSet<String>,
    /// The hosts that packages may be read from.
    registries: BTreeSet<String>,
    /// The last search for registries, if it found none.
    empty_search: Option<Search>,
    /// The repositories and the hosts about which the user has said no.
    declined: BTreeSet<String>,
}

impl Versioned for Grants {
    const VERSION: u32 = 1;
}

/// The call of `run` for which the grants are wanted.
#[derive(Clone, Copy)]
pub(super) struct Occasion {
    /// Whether the sandbox is only shown, in which case nothing is asked or stored.
    pub is_dry_run: bool,
    /// Whether the sandbox is new and gets a network. For any other, only the repositories count.
    pub sets_up_network: bool,
}

/// Adds what has been granted to the options and the inputs. On a terminal, it first asks about what would be new.
pub(super) fn apply(
    project: &Project,
    occasion: Occasion,
    agent: Option<Agent>,
    options: &mut Options,
    inputs: &mut Inputs,
) -> Result<()> {
    let file = file(project)?;
    let stored = file.load()?;
    let can_ask = occasion.sets_up_network
        && !occasion.is_dry_run
        && question::can_ask()
        && !terminal::is_in_background();
    let mut remotes = BTreeMap::new();
    if stored.is_none() || can_ask {
        remotes = remotes::of(".".as_ref());
    }
    let mut grants = stored
        .clone()
        .map_or_else(|| Grants::at_first(&remotes), Ok)?;
    let mut logins = Logins {
        options,
        agent,
        variables: &inputs.variables,
        found: BTreeMap::new(),
    };
    if can_ask {
        grants.ask(&remotes, &mut logins)?;
    }
    if stored.as_ref() != Some(&grants) && !occasion.is_dry_run {
        Workspace::at(project.top()).state("")?;
        file.store(&grants)?;
    }
    inputs.repositories = grants.repositories.into_iter().collect();
    if !occasion.sets_up_network {
        return Ok(());
    }
    grants.logins.iter().for_each(|host| _ = logins.of(host));
    let (found, given) = (logins.found, inputs.variables.clone());
    for (host, login) in found {
        let Some(login) = login.filter(|_| grants.logins.contains(&host)) else {
            continue;
        };
        // The user has handed that variable in.
        if given.contains_key(&login.variable) {
            continue;
        }
        // Two servers of one kind of forge would both have its usual variable.
        let mut names = [login.variable, forge_login::variable_for(&host)].into_iter();
        if let Some(name) = names.find(|name| !inputs.variables.contains_key(name)) {
            options.access.secret.push(format!("{name}={host}"));
            inputs.variables.insert(name, login.value);
        }
    }
    options.access.registry.extend(grants.registries);
    Ok(())
}

/// The repositories that a project's agents may write to, as far as that is settled with no question.
pub(super) fn repositories(project: &Project) -> Result<Vec<String>> {
    let grants = match file(project)?.load()? {
        Some(stored) => stored,
        None => Grants::at_first(&remotes::of(&project.root))?,
    };
    Ok(grants.repositories.into_iter().collect())
}

fn file(project: &Project) -> Result<StateFile<Grants>> {
    Ok(StateFile::new(
        Workspace::at(project.top())
            .state_folder()?
            .join("grants.json"),
    ))
}

/// The user's logins, each of which is looked for once.
struct Logins<'a> {
    options: &'a Options,
    agent: Option<Agent>,
    variables: &'a Variables,
    found: BTreeMap<String, Option<Login>>,
}

impl Logins<'_> {
    /// `None` also if an option has given the sandbox a token for that host.
    fn of(&mut self, host: &str) -> Option<&Login> {
        let find = || {
            let given = self.options.access.check(self.variables).ok()?.secrets;
            let is_given = given
                .iter()
                .any(|secret| Host::parse(host).is_some_and(|it| secret.hosts.contains(&it)));
            if is_given {
                None
            } else {
                forge_login::find(host)
            }
        };
        self.found
            .entry(host.to_owned())
            .or_insert_with(find)
            .as_ref()
    }
}

impl Grants {
    /// A remote that an agent has added, as in another worktree of the project, is not the user's.
    fn at_first(remotes: &BTreeMap<String, Option<String>>) -> Result<Self> {
        let added = remotes::added()?;
        let repositories = remotes
            .keys()
            .filter(|name| !added.contains(*name))
            .cloned()
            .collect();
        Ok(Self {
            repositories,
            ..Self::default()
        })
    }

    /// Asks the first question if that is still open, and then one about each repository or login that is new.
    fn ask(
        &mut self,
        remotes: &BTreeMap<String, Option<String>>,
        logins: &mut Logins,
    ) -> Result<()> {
        if !self.is_answered {
            self.ask_first(remotes, logins)?;
        }
        let added = remotes::added()?;
        for (repository, host) in remotes {
            let is_new = !self.repositories.contains(repository);
            let host = host.as_ref().filter(|host| !self.declined.contains(*host));
            if self.declined.contains(repository)
                || (!is_new && host.is_none_or(|host| self.logins.contains(host)))
            {
                continue;
            }
            let login = host.and_then(|host| logins.of(host));
            if !is_new && login.is_none() {
                continue;
            }
            let is_agents = is_new && added.contains(repository);
            let news = match (is_agents, is_new) {
                (true, _) => "A remote was added during a run, perhaps by the agent.",
                (false, true) => "This project has a new remote.",
                (false, false) => "You have a new login for this project.",
            };
            say(format_args!(
                "{news} The agent could:\n  {}",
                right_to(repository, login.map(|login| login.source.as_str()))
            ));
            let usual = if is_agents { Usual::No } else { Usual::Yes };
            if confirm("Allow it?", usual) {
                self.repositories.insert(repository.clone());
                self.logins.extend(login.and(host).cloned());
            } else {
                self.declined
                    .extend(if is_new { Some(repository) } else { host }.cloned());
            }
        }
        Ok(())
    }

    /// Asks nothing, and leaves the question open, if there is nothing to grant.
    fn ask_first(
        &mut self,
        remotes: &BTreeMap<String, Option<String>>,
        logins: &mut Logins,
    ) -> Result<()> {
        let mut rights = Vec::new();
        // The question about a new remote may have come before this one.
        let settled = &self.logins | &self.declined;
        for (repository, host) in remotes
            .iter()
            .filter(|(name, _)| self.repositories.contains(*name))
        {
            if let Some(host) = host
                && !settled.contains(host)
                && let Some(login) = logins.of(host)
            {
                rights.push(right_to(repository, Some(&login.source)));
                self.logins.insert(host.clone());
            }
        }
        self.find_registries(remotes);
        if !self.registries.is_empty() {
            let names = Vec::from_iter(self.registries.iter().map(word)).join(", ");
            rights.push(format!(
                "read packages from the registries that your tools use: {names}"
            ));
        }
        if rights.is_empty() {
            return Ok(());
        }
        rights.extend(self.rights_from_files(remotes, logins));
        let rights = rights.join("\n  ");
        say(format_args!(
            "This is the first run in this project. The agent may:\n  {rights}{}",
            placeholders()
        ));
        self.is_answered = true;
        match confirm("Go on?", Usual::Yes) {
            true => Ok(()),
            false => Err(LaunchError::Declined),
        }
    }

    /// What the agent may do with a forge's token from the project's files. The options have allowed its host, so it
    /// needs no answer of its own.
    fn rights_from_files(
        &self,
        remotes: &BTreeMap<String, Option<String>>,
        logins: &Logins,
    ) -> Vec<String> {
        let mut rights = Vec::new();
        for token in found_tokens::for_forges(logins.options, logins.agent, logins.variables) {
            // The gateway prefers the user's login.
            if self.logins.contains(&token.host) {
                continue;
            }
            let mut own = Vec::new();
            for (repository, host) in remotes {
                if self.repositories.contains(repository) && host.as_ref() == Some(&token.host) {
                    own.push(right_to(repository, Some(&token.source)));
                }
            }
            if own.is_empty() {
                own.push(format!(
                    "read from {}, with {}, which stays outside",
                    word(&token.host),
                    token.source
                ));
            }
            rights.extend(own);
        }
        rights
    }

    /// The tools are slow to answer, so a search that found nothing is not repeated while nothing has changed.
    fn find_registries(&mut self, remotes: &BTreeMap<String, Option<String>>) {
        let search = Search::now();
        if let Some(earlier) = &self.empty_search
            && search.repeats(earlier)
        {
            return;
        }
        let hosts = registries::configured().unwrap_or_default();
        // A registry is read-only, which a forge must not become.
        let is_forge = |host: &String| remotes.values().flatten().any(|own| own == host);
        self.registries = hosts
            .iter()
            .map(Host::to_string)
            .filter(|host| !is_forge(host))
            .collect();
        self.empty_search = self.registries.is_empty().then_some(search);
    }
}

/// `source` says which login is used for it.
fn right_to(repository: &str, source: Option<&str>) -> String {
    let right = format!(
        "push branches and open pull requests on {}",
        word(repository)
    );
    match source {
        Some(source) => format!("{right}, with {source}, which stays outside"),
        None => right,
    }
}

/// A line about the secrets in the current folder's `.env`, if it has any.
fn placeholders() -> String {
    let (folder, file) = (".".as_ref(), "./.env".as_ref());
    let bytes = stand_in::read(folder, file).unwrap_or_default();
    match Kind::Variables.clean(file, &bytes, |_, _| Ruling::Judge) {
        Some(Cleaned::Replaced(_, secrets)) if secrets.len() == 1 => {
            "\nIt will see a placeholder for 1 value in .env.".to_owned()
        }
        Some(Cleaned::Replaced(_, secrets)) => format!(
            "\nIt will see placeholders for {} values in .env.",
            secrets.len()
        ),
        _ => String::new(),
    }
}
