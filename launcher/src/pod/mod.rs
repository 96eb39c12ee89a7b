//! `pod`: the first process of an agent's pod. It joins the gateway, tests the network, clones the repository, runs
//! the command, and then pushes whatever work would otherwise go with the pod.

mod forge;
mod git;
mod link;
mod supervise;
mod work;

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ai_sandbox_denylist::Program;
use ai_sandbox_image::Gate;
use ai_sandbox_support::message::some_of;

use self::forge::{Forge, Saved};
use self::git::Git;
use self::link::Link;
use self::supervise::Supervisor;
use crate::checkout::WORKSPACE;
use crate::enter::{gateway_variables, write_bundle};
use crate::gateway::CLIENT;
use crate::spec::{CLUSTER, ENTRYPOINT, NETWORK};
use crate::{LaunchError, Result, say};

/// The gateway's pod may have to be scheduled, and its image pulled.
const GATEWAY_START: Duration = Duration::from_secs(10 * 60);
/// Some network plugins apply a policy only after the pod has started.
const POLICY_DELAY: Duration = Duration::from_secs(30);
/// How long a pod that cannot push its work stays, so that a person can mend the cause or copy the work out.
const SAVE_TIME: Duration = Duration::from_secs(60 * 60);
const TRIES: usize = 3;
const OPEN_NETWORK: &str = "this pod reached a port that its NetworkPolicy forbids, so the cluster does not enforce that policy. \
    The agent could reach any host, and any pod could use the gateway's tokens";

#[derive(Debug, clap::Args)]
pub struct Pod {
    #[arg(long)]
    repository: String,
    #[arg(long)]
    allow_open_network: bool,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Returns the command's exit status, once its work is safe.
pub fn pod(
    Pod {
        repository,
        allow_open_network,
        command,
    }: &Pod,
) -> Result<u8> {
    if env::var_os(NETWORK).is_none_or(|network| network != CLUSTER) {
        return Err(LaunchError::Unusable(
            "this is the entrypoint of the pods that `init --kubernetes` describes",
        ));
    }
    let (mut supervisor, link, client) = (
        Supervisor::new()?,
        Arc::new(Link::new()?),
        Path::new(CLIENT),
    );
    wait_for(&link, &mut supervisor)?;
    match (
        is_open(&link, &mut supervisor, *allow_open_network)?,
        allow_open_network,
    ) {
        (false, _) => {}
        (true, true) => say(format_args!("warning: {OPEN_NETWORK}")),
        (true, false) => {
            return Err(LaunchError::SelfTest(format!(
                "{OPEN_NETWORK}. Use a network plugin that enforces policies, or accept this with `init --kubernetes --allow-open-network`"
            )));
        }
    }
    retry(&link, &mut supervisor, || link.fill(client))?;
    Link::relay_shims(Arc::clone(&link), client)?;
    write_bundle(Some(client))?;
    let git = Gate::open(None)?
        .shim(Program::Git)
        .ok_or(LaunchError::Unusable("the image has no git"))?;
    let program = git.core_git().map_err(ai_sandbox_image::Error::from)?;
    let forge = Forge::new(
        Git::new(program, WORKSPACE.into(), gateway_variables(client)?),
        repository,
    );
    retry(&link, &mut supervisor, || forge.clone_repository())?;
    say(format_args!(
        "the gateway knows this pod as {}",
        link.member
    ));
    let status = supervisor.run(Command::new(ENTRYPOINT).args(["enter", "--"]).args(command));
    save(&forge, &link)?;
    status
}

fn wait_for(link: &Link, supervisor: &mut Supervisor) -> Result<()> {
    let start = Instant::now();
    loop {
        supervisor.check()?;
        match link.check() {
            Err(_) if start.elapsed() < GATEWAY_START => sleep(Duration::from_millis(500)),
            outcome => return outcome,
        }
    }
}

/// Repeats a step that a restart of the gateway would break.
fn retry(link: &Link, supervisor: &mut Supervisor, step: impl Fn() -> Result<()>) -> Result<()> {
    for _ in 1..TRIES {
        if step().is_ok() {
            return supervisor.check();
        }
        sleep(Duration::from_secs(1));
        wait_for(link, supervisor)?;
    }
    step()
}

/// A port that does not answer counts as forbidden only if the gateway answers just before and just after.
fn is_open(link: &Link, supervisor: &mut Supervisor, is_accepted: bool) -> Result<bool> {
    let start = Instant::now();
    loop {
        match link.reaches_probe_port() {
            false if link.check().is_ok() => return Ok(false),
            true if is_accepted || start.elapsed() > POLICY_DELAY => return Ok(true),
            _ => sleep(Duration::from_millis(500)),
        }
        wait_for(link, supervisor)?;
    }
}

/// No signal stops this. When a pod is deleted, the kubelet ends it after the grace period.
fn save(forge: &Forge, link: &Link) -> Result<()> {
    let (start, prefix) = (
        Instant::now(),
        ai_sandbox_git::saved::names::pod_prefix(&link.member),
    );
    let (mut pause, mut said) = (Duration::from_secs(1), BTreeSet::new());
    let mut say_once = |message: String| {
        if said.insert(message.clone()) {
            say(message);
        }
    };
    loop {
        // Where packets to a missing gateway are dropped, git would wait for two minutes, which is much of the grace period.
        let Saved { names, errors } = match link.check() {
            Ok(()) => forge.push_unpushed(&prefix),
            Err(error) => Saved {
                names: Vec::new(),
                errors: vec![error],
            },
        };
        if !names.is_empty() {
            say_once(format!(
                "saved: work that was not pushed ({}); get it back with: git fetch origin '{prefix}*:refs/remotes/{}/*'",
                some_of(&names),
                link.member
            ));
        }
        match errors.into_iter().next() {
            None => return Ok(()),
            Some(error) if start.elapsed() > SAVE_TIME => return Err(error),
            Some(error) => say_once(format!(
                "warning: {error}. This pod tries again for an hour, and meanwhile `kubectl cp` can copy {WORKSPACE} out"
            )),
        }
        sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(30));
    }
}
