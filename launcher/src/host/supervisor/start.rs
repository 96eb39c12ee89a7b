//! From the first request to a sandbox that is ready for commands.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;

use ai_sandbox_gateway::Embedded;
use ai_sandbox_gateway::access::chatgpt::{CALLBACK_PORT, SignIn};
use ai_sandbox_support::At;
use ai_sandbox_support::message::word;
use tokio::runtime::Runtime;

use super::services::{Services, Setting};
use super::{Event, Running, Supervisor, door, side_by_side};
use crate::backends::{Build, Started, Volume};
use crate::config::places::{Workspace, from_here};
use crate::config::project::Project;
use crate::config::values::Network;
use crate::config::{Config, Layout, Options, Placement, Spec, Value};
use crate::host::choice::choose;
use crate::host::clone;
use crate::host::control::Invocation;
use crate::host::folder::Held;
use crate::host::guard::{Covered, Guard};
use crate::host::home::Home;
use crate::host::record::Record;
use crate::link::messages::Preparation;
use crate::{LaunchError, Result, say, say_paths};

impl Supervisor {
    /// Describes the sandbox, and sets up all that is on the host's side. Bad input ends here, before anything runs.
    pub(super) fn new(
        held: &Held,
        invocation: &Invocation,
        events: Sender<Event>,
        is_interrupted: Arc<AtomicBool>,
    ) -> Result<(Self, Runtime)> {
        let (name, folder) = (&held.name, held.folder.clone());
        held.begin_supervision()?;
        let listener = door::bind(&folder)?;
        let (mut options, mut inputs) = (
            Options::from_entries(&invocation.options),
            invocation.inputs.clone(),
        );
        let earlier = Record::file(name)?.load()?;
        if let Some(record) = &earlier {
            record.check(name, invocation)?;
            options = record.complete(options, &mut inputs)?;
        }
        let has_policy = inputs.policy.is_some();
        let mut config = Config::new(&options, inputs, &invocation.command, Placement::Supervisor)?;
        config.name = name.clone();
        let secrets = config.gateway.values(&config.variables)?;
        let (engine, mut runner) = choose(&options, &config, |runner| runner.prepare(&config))?;

        let state = Workspace::at(&invocation.workspace).state_folder()?;
        config.gateway.allowlist.push_records = Some(state.join("pushed"));
        let (allowlist, scope) = (config.gateway.allowlist.clone(), config.scope());
        let layout = runner.layout();
        let make_gateway = |policy| {
            let (state, name) = (folder.gateway(), name.text());
            let gateway = Embedded::new(&state, name, allowlist, scope, policy, &secrets)?;
            Ok((gateway, ai_sandbox_gateway::runtime()?))
        };
        let describe = |config| {
            let workspace = Workspace::at(&invocation.workspace);
            let project = Project::around(&workspace.folder);
            let claim = Guard::claim(&workspace)?;
            Ok((Spec::new(config, workspace, &project.root, layout)?, claim))
        };
        let ((mut spec, claim), (gateway, runtime)) = if layout == Layout::Native {
            let policy = config.read_policy(&options)?;
            side_by_side(|| describe(config), || make_gateway(policy))?
        } else {
            // The policy depends on the image, and the engine is asked about that only once all input is known to be good.
            let (mut spec, claim) = describe(config)?;
            let baked = runner.provide_base(&spec, invocation.build)?;
            spec.config.adopt(baked, &options, has_policy)?;
            let made = make_gateway(spec.config.read_policy(&options)?)?;
            ((spec, claim), made)
        };
        let clone_lock = clone::claim(&mut spec, &invocation.clone)?;
        let mut record = earlier.unwrap_or_else(|| Record::new(&spec, &options, engine));
        record.renew(engine);
        Record::file(name)?.store(&record)?;
        if spec.config.has_own_certificates() {
            spec.certificates = Some(gateway.certificates());
        }
        for file in spec.files() {
            let path = folder.0.join(file.name);
            fs::write(&path, file.contents).at("write", &path)?;
            fs::set_permissions(&path, Permissions::from_mode(0o644)).at("write", &path)?;
        }

        for shared in spec.sign_in_folders() {
            spec.user.make_folder(shared)?;
        }

        let config = &spec.config;
        let (services, driver) = Services::new(config, gateway, runtime.handle().clone());
        for publication in &config.published {
            services.publish(*publication)?;
        }
        door::open(listener, Arc::clone(&services), events.clone())?;
        let stop = events.clone();
        let supervisor = Self {
            folder,
            spec,
            record,
            runner,
            services,
            events,
            is_interrupted,
            driver: Some(driver),
            running: None,
            covered: Covered::new(move |need| _ = stop.send(Event::Uncovered(need))),
            first_claim: Some(claim),
            clone_lock,
            announced: Default::default(),
            shift: None,
            visits: Default::default(),
            visit_count: 0,
        };
        Ok((supervisor, runtime))
    }

    pub(super) fn check_signals(&self) -> Result<()> {
        match self.is_interrupted.load(Ordering::Relaxed) {
            true => Err(LaunchError::Interrupted),
            false => Ok(()),
        }
    }

    /// Starts the first process, unless it is running, and waits until it is ready.
    pub(super) fn start(&mut self, build: Build) -> Result<()> {
        let Some(driver) = self.driver.take() else {
            return Ok(());
        };
        let (spec, config, events) = (&self.spec, &self.spec.config, self.events.clone());
        self.covered.expect(spec);
        let Started {
            link,
            image,
            mounter,
        } = self.runner.start(spec, build)?;
        let link = self
            .services
            .drive(driver, link, move || _ = events.send(Event::Stop));
        self.covered.confirm(mounter.clone());
        let running = self.running.insert(Running {
            link,
            mounter,
            is_ready: false,
        });
        let port = self.services.prepare(Preparation {
            has_hosts_network: config.network == Network::Host,
            has_proxy: config.has_proxy(),
            certificates: spec.certificates.clone(),
            home: spec.home.target.clone().into(),
            seeds: spec.seeds.clone(),
        })?;
        running.is_ready = true;
        for port in &config.host_ports {
            self.services.forward_host_port(*port)?;
        }
        if config.gateway.allowlist.chatgpt.is_some() {
            self.services.publish_while_open(CALLBACK_PORT);
        }
        let mut defaults = spec.standard_variables();
        defaults.extend(spec.variables.clone());
        self.services.setting.get_or_init(|| Setting {
            folder: spec.working_dir(),
            defaults,
            proxy: format!("127.0.0.1:{port}"),
            git_overrides: spec.git_overrides(),
        });
        if let Some(engine) = self.record.options()?.engine {
            let volume = Volume {
                name: spec.home.source.clone(),
                image,
                user: spec.user,
            };
            Home { engine, volume }.note(&spec.workspace)?;
        }
        say_what_differs(spec);
        self.check_signals()
    }
}

/// Says what is not as it would be in the user's own shell.
fn say_what_differs(spec: &Spec) {
    // Any sandbox for such an agent can sign in anew, so the user should see whose account it is.
    if let Some(email) = spec.chatgpt.as_ref().and_then(SignIn::email) {
        say(format_args!(
            "the gateway has the ChatGPT sign-in of {}",
            word(email)
        ));
    }
    if spec.git.signs {
        say(
            "your signing key stays outside the sandbox, so the agent's commits and tags are unsigned",
        );
    }
    let with_logins = spec.own_copies.iter().filter(|copy| copy.holds_secret);
    let statement = match spec.layout {
        Layout::Native => {
            "these hold a login, which the sandbox's copy lacks; --secret lets the gateway add one"
        }
        _ => {
            "these hold a login, so the sandbox has a read-only copy without it; --secret lets the gateway add one"
        }
    };
    say_paths(
        statement,
        &Vec::from_iter(with_logins.map(|copy| from_here(&copy.original).to_owned())),
    );
}
