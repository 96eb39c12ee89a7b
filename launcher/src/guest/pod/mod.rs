//! `pod`: the first process of an agent's pod. It joins the gateway, tests the network, clones the repository, runs
//! the command, and then pushes whatever work would otherwise go with the pod.

mod forge;
mod link;
mod secrets;

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ai_sandbox_denylist::Program;
use ai_sandbox_git::Git;
use ai_sandbox_git::saved::names::pod_prefix;
use ai_sandbox_image::Gate;
use ai_sandbox_support::message::some_of;

use self::forge::{Forge, Saved};
use self::link::Link;
use super::signals::Signals;
use super::{client, supervise};
use crate::inside::{CLUSTER, NETWORK_VARIABLE, WORKSPACE};
use crate::{LaunchError, Result, say, statement_on_paths};

/// How long a pod waits for the gateway, whose own pod may have to be scheduled and its image pulled.
const GATEWAY_START: Duration = Duration::from_secs(10 * 60);
/// How long a network plugin may take to apply a policy after the pod has started.
const POLICY_DELAY: Duration = Duration::from_secs(30);
/// How long a pod that cannot push its work stays, so that a person can mend the cause or copy the work out.
const SAVE_TIME: Duration = Duration::from_secs(60 * 60);
const PAUSE: Duration = Duration::from_millis(500);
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
pub fn pod(args: &Pod) -> Result<u8> {
    if env::var_os(NETWORK_VARIABLE).is_none_or(|network| network != CLUSTER) {
        return Err(LaunchError::Unusable(
            "this is the entrypoint of the pods that `init --kubernetes` describes",
        ));
    }
    let (mut signals, link) = (Signals::defer()?, Arc::new(Link::new()?));
    wait_for(&link, &mut signals)?;
    test_network(args, &link, &mut signals)?;
    retry(&link, &mut signals, || link.fill_client_folder())?;
    Link::relay_shims(Arc::clone(&link))?;
    client::write_bundle()?;
    let shim = Gate::open(None)?.shim(Program::Git);
    let shim = shim.ok_or(LaunchError::Unusable("the image has no git"))?;
    let program = shim.core_git().map_err(ai_sandbox_image::Error::from)?;
    let variables = client::variables()?;
    let git = Git::new(program).at(WORKSPACE).variables(variables);
    let forge = retry(&link, &mut signals, || Forge::clone(&git, &args.repository))?;
    let member = &link.member;
    say(format_args!("the gateway knows this pod as {member}"));
    let status = supervise::run(&args.command, &mut signals);
    save(&forge, &link)?;
    status
}

fn wait_for(link: &Link, signals: &mut Signals) -> Result<()> {
    let start = Instant::now();
    loop {
        match signals.check(link.check()) {
            Err(LaunchError::NoGateway(_)) if start.elapsed() < GATEWAY_START => sleep(PAUSE),
            outcome => return outcome,
        }
    }
}

/// Repeats a step that a restart of the gateway would break.
fn retry<T>(link: &Link, signals: &mut Signals, step: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 1..TRIES {
        if let Ok(value) = step() {
            return signals.check(Ok(value));
        }
        sleep(Duration::from_secs(1));
        wait_for(link, signals)?;
    }
    step()
}

/// Fails if the pod can reach the port that its NetworkPolicy forbids, unless the user has accepted that.
fn test_network(args: &Pod, link: &Link, signals: &mut Signals) -> Result<()> {
    let start = Instant::now();
    loop {
        if !link.reaches_probe_port() {
            // A port that does not answer counts as forbidden only if the gateway answers just before and just after.
            if link.check().is_ok() {
                return Ok(());
            }
        } else if args.allow_open_network {
            say(format_args!("warning: {OPEN_NETWORK}"));
            return Ok(());
        } else if start.elapsed() > POLICY_DELAY {
            return Err(LaunchError::SelfTest(format!(
                "{OPEN_NETWORK}. Use a network plugin that enforces policies, or accept this with `init --kubernetes --allow-open-network`"
            )));
        }
        sleep(PAUSE);
        wait_for(link, signals)?;
    }
}

/// Pushes the work that is left, and no signal stops that. When a pod is deleted, the kubelet ends it after the grace period.
fn save(forge: &Forge, link: &Link) -> Result<()> {
    let (start, prefix) = (Instant::now(), pod_prefix(&link.member));
    let (mut pause, mut said) = (Duration::from_secs(1), BTreeSet::new());
    let mut say_once = |message: String| {
        if said.insert(message.clone()) {
            say(message);
        }
    };
    loop {
        // Where packets to a missing gateway are dropped, git would wait for two minutes, which is much of the grace period.
        let Saved {
            names,
            left_out,
            errors,
            ..
        } = match link.check() {
            Ok(()) => forge.push_unpushed(&prefix),
            Err(error) => Saved {
                errors: vec![error],
                ..Saved::default()
            },
        };
        if !names.is_empty() {
            say_once(format!(
                "saved: work that was not pushed ({}); get it back with: git fetch origin '{prefix}*:refs/remotes/{}/*'",
                some_of(&names),
                link.member
            ));
        }
        let statement = "these look like secrets and were never committed, so they are not pushed";
        statement_on_paths(statement, &Vec::from_iter(left_out))
            .into_iter()
            .for_each(&mut say_once);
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
