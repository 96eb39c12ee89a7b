//! Creates a sandbox's networks and containers, and starts them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use ai_sandbox_support::{At, files};

use super::client::Engine;
use super::plan::{Creation, Parts, Plan, SECRETS_FILE};
use super::{arguments, build};
use crate::Result;
use crate::backends::Build;
use crate::backends::image::BuildContext;
use crate::backends::subnet::{Isolation, Subnet};
use crate::config::places::SandboxFolder;
use crate::config::values::User;
use crate::config::{Config, Lifetime, Name, Spec};
use crate::inside::ENTRYPOINT;
use crate::signals::Signals;

/// The file in a sandbox's folder that lists the variables which its gateway waits for at each start.
const NEEDS: &str = "needs";

/// Creates everything, and returns the image. A kept sandbox is then running, and another waits for its start.
pub(super) fn sandbox(
    engine: Engine,
    spec: &Spec,
    build: Build,
    signals: &mut Signals,
) -> Result<String> {
    let config = &spec.config;
    // A path that cannot be mounted should stop this before the image is built.
    let mut plan = Plan::new(engine, spec, subnet(&config.name, 0))?;
    let context = BuildContext::new(spec)?;
    let image = signals.check(build::image(engine, &context, build))?;
    if config.has_proxy() {
        let subnet = signals.check(networks(engine, &config.name))?;
        plan = Plan::new(engine, spec, subnet)?;
    }
    signals.check(gateway(engine, config, &plan, &image))?;
    signals.check(start_gateway(engine, config))?;
    signals.check(agent(engine, config, &plan.agent, &image))?;
    if config.lifetime == Lifetime::Kept {
        signals.check(start(engine, config))?;
        signals.check(self_test(engine, &config.name))?;
    }
    Ok(image)
}

/// The addresses of a sandbox's internal network, on the first try or a later one.
pub(super) fn subnet(name: &Name, attempt: u8) -> Subnet {
    Subnet::from_seed(&format!("{name}{attempt}"))
}

fn networks(engine: Engine, name: &Name) -> Result<Subnet> {
    let parts = Parts::of(name);
    engine.call("create a network", ["network", "create", &parts.outside])?;
    let attempt = |number| -> Result<Subnet> {
        let subnet = subnet(name, number);
        let isolation = if engine.is_podman() {
            // podman's own client can turn DNS off, and then the host gets no address.
            "--disable-dns".to_owned()
        } else {
            match subnet.isolation(engine.server()) {
                Isolation::Gateway(address) => format!("--gateway={address}"),
                Isolation::DriverOption(key, value) => format!("--opt={key}={value}"),
            }
        };
        let mut client = engine.command(["network", "create", "--internal"]);
        client.args(["--subnet", &subnet.cidr(), &isolation, &parts.inside]);
        engine.output("create a network", &mut client, &[])?;
        Ok(subnet)
    };
    // Another network may already have the addresses.
    attempt(0).or_else(|_| attempt(1)).or_else(|_| attempt(2))
}

fn gateway(engine: Engine, config: &Config, plan: &Plan, image: &str) -> Result<()> {
    let (wiring, parts) = (&plan.wiring, Parts::of(&config.name));
    let User(user, group) = wiring.gateway_user;
    for (folder, mode) in [
        (&wiring.state.source, 0o700),
        (&wiring.client.source, 0o755),
    ] {
        fs::create_dir_all(folder).at("create", folder)?;
        fs::set_permissions(folder, Permissions::from_mode(mode)).at("create", folder)?;
        chown(folder, Some(user), Some(group)).at("create", folder)?;
    }
    let needs = config.gateway.needs().join("\n");
    files::replace(&wiring.files.join(NEEDS), needs, 0o644)?;
    let mut client = engine.command(&plan.gateway.options);
    client.arg(image).args(&plan.gateway.args);
    engine.output("create the gateway", &mut client, &[])?;
    if config.has_proxy() {
        let mut client = engine.command(["network", "connect", "--ip"]);
        client.args([wiring.proxy.to_string(), parts.inside, parts.gateway]);
        engine.output("connect the gateway", &mut client, &[])?;
    }
    Ok(())
}

/// Creates the agent's container. That of a kept sandbox has no command, and idles.
fn agent(engine: Engine, config: &Config, creation: &Creation, image: &str) -> Result<()> {
    let mut client = engine.command(&creation.options);
    let (mut _variables, mut command) = (None, &[][..]);
    if config.lifetime == Lifetime::Once {
        _variables = Some(arguments::for_command(&mut client, &config.variables)?);
        command = &config.command;
    }
    client.arg(image).args(&creation.args).args(command);
    engine.output("create the container", &mut client, &[])?;
    Ok(())
}

/// Starts both containers of a kept sandbox, unless they are running.
pub(super) fn start(engine: Engine, config: &Config) -> Result<()> {
    start_gateway(engine, config)?;
    let agent = Parts::of(&config.name).agent;
    engine.call("start the sandbox", ["start", &agent])?;
    Ok(())
}

/// Starts the gateway and hands it the secrets, unless it is running.
fn start_gateway(engine: Engine, config: &Config) -> Result<()> {
    let gateway = Parts::of(&config.name).gateway;
    if engine.inspect(&gateway, "{{.State.Running}}").as_deref() == Some("true") {
        return Ok(());
    }
    let file = SandboxFolder::of(&config.name)?.0.join(NEEDS);
    let needs = fs::read_to_string(&file).at("read", &file)?;
    let needs = Vec::from_iter(needs.lines().map(String::from));
    let values = config.gateway.values(&needs, &config.variables)?;
    engine.call("start the gateway", ["start", &gateway])?;
    if !needs.is_empty() {
        let mut client = engine.command(["exec", "--interactive", &gateway]);
        client.args([ENTRYPOINT, "receive-secrets", SECRETS_FILE]);
        let json = serde_json::json!(values).to_string();
        engine.output("give the gateway its secrets", &mut client, json.as_bytes())?;
    }
    Ok(())
}

/// Runs the self-test in a kept sandbox. The container's first process also runs it, and may already have failed and
/// exited; the reason is then in the container's log.
fn self_test(engine: Engine, name: &Name) -> Result<()> {
    let agent = Parts::of(name).agent;
    let mut client = engine.command(["exec", &agent, ENTRYPOINT, "enter"]);
    client.args(["--", ENTRYPOINT, "--version"]);
    let Err(error) = engine.output("start the sandbox", &mut client, &[]) else {
        return Ok(());
    };
    let log = engine.command(["logs", &agent]).output();
    let log = log.map(|log| log.stderr).unwrap_or_default();
    match String::from_utf8_lossy(&log).split_once("ai-sandbox: error: ") {
        Some((_, message)) => Err(engine.error("start the sandbox", message.trim())),
        None => Err(error),
    }
}
