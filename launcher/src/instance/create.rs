//! Creates a sandbox's networks and containers.

use std::ffi::OsString;

use super::{Instance, NAME_LABEL, WORKSPACE_LABEL};
use crate::build_context::BuildContext;
use crate::checkout::WORKSPACE;
use crate::checkpoints::Home;
use crate::files;
use crate::foreground::{SignalGuard, has_terminal};
use crate::guard::INSIDE_CONFIG;
use crate::mount::Mount;
use crate::network::Subnet;
use crate::sandbox::Sandbox;
use crate::settings::Settings;
use crate::spec::Storage;
use crate::{LaunchError, Result, arguments, variables};

impl Instance {
    /// Creates everything and starts the gateway. With no `command`, the agent's container will idle.
    pub fn create(
        &self,
        sandbox: &Sandbox,
        settings: &Settings,
        is_update: bool,
        command: Option<&[OsString]>,
        signals: &mut SignalGuard,
    ) -> Result<()> {
        let (engine, folder) = (self.engine, self.folder());
        // A secret that is missing should stop this before the image is built.
        sandbox
            .gateway
            .values(&sandbox.gateway.needs(), &sandbox.variables)?;
        let image =
            BuildContext::new(sandbox).and_then(|context| context.ensure_built(engine, is_update));
        let image = signals.check(image)?;
        Home::note(
            &sandbox.project,
            engine,
            &image,
            &sandbox.home,
            sandbox.user,
        )?;
        let subnet = if sandbox.has_proxy() {
            signals.check(self.create_networks())?
        } else {
            Subnet::from_seed("")
        };
        for (name, text) in sandbox.files() {
            files::write(&folder.join(name), text.as_bytes())?;
        }
        files::write(&self.inside_config(), b"")?;
        self.write_record(sandbox, settings)?;
        let storage = self.storage()?;
        self.make_storage(&storage)?;
        signals.check(self.create_gateway(sandbox, &image, subnet, &storage))?;
        signals.check(self.start_gateway(sandbox))?;

        let (options, entry) = self.agent_options(sandbox, subnet, &storage)?;
        let mut client = engine.command();
        client.args(options);
        let _env_file = command
            .map(|_| variables::pass(&sandbox.variables, &mut client))
            .transpose()?;
        client.args(command.map(|_| "--interactive"));
        client.args(command.filter(|_| has_terminal()).map(|_| "--tty"));
        client.arg(image).args(entry);
        client.args(command.unwrap_or_default());
        signals.check(engine.run_command("create the container", &mut client))?;
        Ok(())
    }

    /// The two commands that would create the containers, for a dry run.
    pub fn plan(&self, sandbox: &Sandbox, command: &[OsString]) -> Result<[Vec<OsString>; 2]> {
        let (subnet, storage) = (
            Subnet::from_seed(&format!("{}0", self.name)),
            self.storage()?,
        );
        let line = |(options, entry): (Vec<String>, Vec<String>), extra: Vec<String>| {
            Vec::from_iter(
                [
                    vec![self.engine.program().to_owned()],
                    options,
                    extra,
                    vec!["IMAGE".to_owned()],
                    entry,
                ]
                .concat()
                .into_iter()
                .map(OsString::from),
            )
        };
        let variables = sandbox
            .variables
            .keys()
            .map(|name| format!("--env={name}"))
            .collect();
        let agent = [
            line(self.agent_options(sandbox, subnet, &storage)?, variables),
            command.to_vec(),
        ]
        .concat();
        Ok([
            line(self.gateway_options(sandbox, subnet, &storage)?, Vec::new()),
            agent,
        ])
    }

    /// The engine's arguments before and after the image.
    fn agent_options(
        &self,
        sandbox: &Sandbox,
        subnet: Subnet,
        storage: &Storage,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let mut agent = sandbox.agent_container(&self.folder(), subnet.proxy(), storage)?;
        let [source, target] =
            [self.inside_config(), INSIDE_CONFIG.into()].map(|file| file.with_file_name(""));
        agent
            .container
            .mounts
            .push(Mount::bind(&source, &target.to_string_lossy(), true)?);
        self.engine.check_mounts(&agent.container.mounts)?;
        let labels = [
            format!("{NAME_LABEL}={}", self.name),
            format!("{WORKSPACE_LABEL}={}", sandbox.project.folder.display()),
        ];
        let [inside, _] = self.networks();
        let start = ["create", "--name", &self.agent()]
            .map(str::to_owned)
            .to_vec();
        Ok((
            [
                start,
                arguments::agent(self.engine, &agent, &labels, &inside),
            ]
            .concat(),
            agent.container.args,
        ))
    }

    /// The command that serves the clone from a container of its own, which has nothing else.
    pub fn upload_pack(&self, sandbox: &Sandbox) -> Result<Vec<String>> {
        let image = self
            .inspect("{{.Image}}")
            .ok_or_else(|| LaunchError::NoSuchSandbox(self.name.clone()))?;
        let mut container = sandbox
            .agent_container(
                &self.folder(),
                Subnet::from_seed("").proxy(),
                &self.storage()?,
            )?
            .container;
        container.mounts.retain(|mount| mount.target == WORKSPACE);
        container.sysctls.clear();
        container.extra_hosts.clear();
        (container.entrypoint, container.environment) =
            ("git", [("HOME".to_owned(), "/tmp".to_owned())].into());
        let start = [
            self.engine.program(),
            "run",
            "--rm",
            "--interactive",
            "--network=none",
            "--log-driver=none",
        ]
        .map(str::to_owned)
        .to_vec();
        Ok([
            start,
            arguments::container(self.engine, &container),
            vec![image, "upload-pack".to_owned()],
        ]
        .concat())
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
