//! Creates and starts a sandbox's gateway, and hands it the secrets.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use ai_sandbox_gateway::state::CLIENT;
use ai_sandbox_support::At;
use rustix::process::{getegid, geteuid};

use super::Instance;
use crate::mount::Mount;
use crate::network::Subnet;
use crate::sandbox::Sandbox;
use crate::spec::{ENTRYPOINT, Storage};
use crate::{Result, arguments, files, gateway};

const NOBODY: u32 = 65534;
/// The file that lists the variables that the gateway waits for at each start.
const NEEDS: &str = "needs";

impl Instance {
    /// The gateway's folder. It belongs to whoever runs this, so that they can read the log, but not to root.
    pub(super) fn storage(&self) -> Result<Storage> {
        let state = self.gateway_folder();
        Ok(Storage {
            state: Mount::bind(&state, gateway::STATE, false)?,
            client: Mount::bind(&state.join(CLIENT), gateway::CLIENT, false)?,
            user: if geteuid().is_root() {
                (NOBODY, NOBODY)
            } else {
                (geteuid().as_raw(), getegid().as_raw())
            },
        })
    }

    pub(super) fn make_storage(
        &self,
        Storage {
            state,
            client,
            user,
        }: &Storage,
    ) -> Result<()> {
        for (folder, mode) in [
            (Path::new(&state.source), 0o700),
            (Path::new(&client.source), 0o755),
        ] {
            fs::create_dir_all(folder)
                .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode)))
                .and_then(|()| chown(folder, Some(user.0), Some(user.1)))
                .at("create", folder)?;
        }
        Ok(())
    }

    /// The engine's arguments before and after the image.
    pub(super) fn gateway_options(
        &self,
        sandbox: &Sandbox,
        subnet: Subnet,
        storage: &Storage,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let mut container =
            sandbox.gateway_container(&self.name, &self.folder(), subnet.proxy(), storage)?;
        container.args.extend(
            (!sandbox.gateway.needs().is_empty())
                .then(|| format!("--secrets-file={}", gateway::SECRETS_FILE)),
        );
        let [_, outside] = self.networks();
        let start = [
            "create",
            "--name",
            &self.proxy(),
            "--network",
            if sandbox.has_proxy() {
                &outside
            } else {
                "none"
            },
            "--stop-timeout=0",
        ]
        .map(str::to_owned);
        Ok((
            [
                start.to_vec(),
                arguments::container(self.engine, &container),
            ]
            .concat(),
            container.args,
        ))
    }

    pub(super) fn create_gateway(
        &self,
        sandbox: &Sandbox,
        image: &str,
        subnet: Subnet,
        storage: &Storage,
    ) -> Result<()> {
        let (engine, proxy, [inside, _]) = (self.engine, self.proxy(), self.networks());
        files::write(
            &self.folder().join(NEEDS),
            sandbox.gateway.needs().join("\n").as_bytes(),
        )?;
        let (options, entry) = self.gateway_options(sandbox, subnet, storage)?;
        engine.run_command(
            "create the gateway",
            engine.command().args(options).arg(image).args(entry),
        )?;
        if !sandbox.has_proxy() {
            return Ok(());
        }
        let address = subnet.proxy().to_string();
        engine
            .run(
                "connect the gateway",
                ["network", "connect", "--ip", &address, &inside, &proxy],
            )
            .map(drop)
    }

    /// Starts the gateway, if there is one and it is not running.
    pub fn start_gateway(&self, sandbox: &Sandbox) -> Result<()> {
        let (engine, proxy) = (self.engine, self.proxy());
        if engine
            .inspect(&proxy, "{{.State.Running}}")
            .is_none_or(|is_running| is_running == "true")
        {
            return Ok(());
        }
        let needs = fs::read_to_string(self.folder().join(NEEDS)).unwrap_or_default();
        let needs: Vec<_> = needs.lines().map(str::to_owned).collect();
        let values = sandbox.gateway.values(&needs, &sandbox.variables)?;
        engine.run("start the gateway", ["start", &proxy])?;
        if !needs.is_empty() {
            let args = [
                "exec",
                "--interactive",
                &proxy,
                ENTRYPOINT,
                "receive-secrets",
                gateway::SECRETS_FILE,
            ];
            let json = serde_json::json!(values).to_string();
            engine.run_with_input(
                "give the gateway its secrets",
                engine.command().args(args),
                json.as_bytes(),
            )?;
        }
        Ok(())
    }
}
