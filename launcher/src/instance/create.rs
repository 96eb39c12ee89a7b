//! Creates a sandbox's networks and containers.

use std::ffi::OsString;

use super::{Instance, NAME_LABEL, WORKSPACE_LABEL};
use crate::build_context::{self, BuildContext};
use crate::foreground::{SignalGuard, has_terminal};
use crate::network::Subnet;
use crate::sandbox::Sandbox;
use crate::{Result, arguments, variables};

impl Instance {
    /// Creates everything and starts the gateway. With no `command`, the agent's container will idle.
    pub fn create(
        &self,
        sandbox: &Sandbox,
        command: Option<&[OsString]>,
        signals: &mut SignalGuard,
    ) -> Result<()> {
        let (engine, folder) = (self.engine, self.folder());
        // A secret that is missing should stop this before the image is built.
        sandbox
            .gateway
            .values(&sandbox.gateway.needs(), &sandbox.variables)?;
        let image = BuildContext::new(sandbox).and_then(|context| context.ensure_built(engine));
        let image = signals.check(image)?;
        let subnet = if sandbox.has_proxy() {
            signals.check(self.create_networks())?
        } else {
            Subnet::from_seed("")
        };
        for (name, text) in sandbox.files() {
            build_context::write(&folder.join(name), text.as_bytes())?;
        }
        let storage = self.storage()?;
        signals.check(self.create_gateway(sandbox, &image, subnet, &storage))?;
        signals.check(self.start_gateway(sandbox))?;

        let agent = sandbox.agent_container(&folder, subnet, &storage)?;
        engine.check_mounts(&agent.container.mounts)?;
        let labels = [
            format!("{NAME_LABEL}={}", self.name),
            format!("{WORKSPACE_LABEL}={}", sandbox.workspace.display()),
        ];
        let [inside, _] = self.networks();
        let mut client = engine.command();
        client.args(["create", "--name", &self.agent()]);
        client.args(arguments::agent(engine, &agent, &labels, &inside));
        let _env_file = command
            .map(|_| variables::pass(&sandbox.variables, &mut client))
            .transpose()?;
        client.args(command.map(|_| "--interactive"));
        client.args(command.filter(|_| has_terminal()).map(|_| "--tty"));
        client.arg(image).args(&agent.container.args);
        client.args(command.unwrap_or_default());
        signals.check(engine.run_command("create the container", &mut client))?;
        Ok(())
    }

    fn create_networks(&self) -> Result<Subnet> {
        let (engine, [inside, outside]) = (self.engine, self.networks());
        engine.run("create a network", ["network", "create", &outside])?;
        let is_served_by_podman = engine.is_served_by_podman();
        let attempt = |number: u8| -> Result<Subnet> {
            let subnet = Subnet::from_seed(&format!("{}{number}", self.name));
            let mut client = engine.command();
            client.args(["network", "create", "--internal"]);
            client.args(["--subnet", &subnet.cidr()]);
            client.arg(arguments::isolation(engine, subnet, is_served_by_podman));
            engine.run_command("create a network", client.arg(&inside))?;
            Ok(subnet)
        };
        // Another network may already have the addresses.
        attempt(0).or_else(|_| attempt(1)).or_else(|_| attempt(2))
    }
}
