//! The options that `run` and `init` share, as far as they were given. Flags and the project file each make one set.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ai_sandbox_denylist::Agent;
use ai_sandbox_gateway::access::Access;
use ai_sandbox_support::host;

use super::mount::{Kind, Mount};
use super::values::{
    AgentChoice, Cpus, EngineName, Name, Network, Package, Publication, Size, User, Value, Variable,
};
use crate::{LaunchError, Result};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Keep the sandbox under this name, or enter the one that has it
    #[arg(long, value_parser = Name::parse)]
    pub(crate) name: Option<Name>,
    /// Work in a private clone, whose branches come back under refs/remotes/sandbox/
    #[arg(long)]
    pub(crate) clone: bool,
    /// Take no checkpoints of the folder
    #[arg(long)]
    pub(crate) no_checkpoints: bool,
    /// A shell command that gets each request and each run's end as JSON on stdin [default: a desktop or terminal notification]
    #[arg(long, value_name = "COMMAND", value_parser = String::parse)]
    pub(crate) notify: Option<String>,
    /// What makes the sandbox [default: native; podman or else docker if a container is needed; for init, docker first]
    #[arg(long, value_enum)]
    pub engine: Option<EngineName>,
    /// Run in a container of this image, to which the gate is added
    #[arg(long, value_name = "IMAGE", value_parser = String::parse)]
    pub(crate) image: Option<String>,
    /// Run in the reference image, built on this Debian-based image with Node
    #[arg(long, value_name = "IMAGE", value_parser = String::parse, conflicts_with = "image")]
    pub(crate) base: Option<String>,
    /// Run in a container that also has this Debian package
    #[arg(long, value_name = "NAME", value_parser = Package::parse)]
    pub(crate) package: Vec<Package>,
    /// Run in a container that has a rootless engine of its own, as `docker`
    #[arg(long)]
    pub(crate) docker: bool,
    /// Run in a container of .ai-sandbox/Containerfile, which is the default once that is trusted
    #[arg(long, hide = true)]
    pub(crate) project_image: bool,
    /// The agent whose hosts to allow, and to put in the reference image [default: the command, if it is one]
    #[arg(long, value_enum)]
    pub(crate) agent: Option<AgentChoice>,
    /// The policy file, which adjusts the rules
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,

    /// What the sandbox can reach [default: allowlist]
    #[arg(long, value_enum)]
    pub(crate) network: Option<Network>,
    #[command(flatten)]
    pub(crate) access: Access,
    /// Allow, for reading, the registries that your own npm, pip, cargo and go use
    #[arg(long)]
    pub(crate) allow_registries: bool,
    /// Make a port of the sandbox's appear on this machine's loopback
    #[arg(short, long, value_name = "[HOST_PORT:]PORT", value_parser = Publication::parse)]
    pub(crate) publish: Vec<Publication>,
    /// Make a port of this machine's loopback appear on the sandbox's
    #[arg(long, value_name = "PORT", value_parser = u16::parse)]
    pub(crate) host_port: Vec<u16>,

    /// Also mount a path or a named volume
    #[arg(short, long, value_name = "SOURCE:TARGET[:ro]", value_parser = Mount::parse)]
    pub(crate) volume: Vec<Mount>,
    /// Pass a variable in, where the agent can read it; for a token, use --secret
    #[arg(short, long, value_name = "NAME[=VALUE]", value_parser = Variable::parse)]
    pub(crate) env: Vec<Variable>,
    /// Pass in the variables of a .env file; later files and -e win
    #[arg(long, value_name = "FILE")]
    pub(crate) env_file: Vec<PathBuf>,
    /// Let the agent see the secrets in this file or folder, or this variable's value in any .env file
    #[arg(long, value_name = "PATH|NAME")]
    pub(crate) show: Vec<PathBuf>,
    /// Make this file or folder look empty
    #[arg(long, value_name = "PATH")]
    pub(crate) hide: Vec<PathBuf>,
    /// The most memory [default: no limit; in a container, 8g]
    #[arg(long, value_name = "SIZE", value_parser = Size::parse)]
    pub(crate) memory: Option<Size>,
    /// The most processors [default: all; in a container, up to 4]
    #[arg(long, value_name = "COUNT", value_parser = Cpus::parse)]
    pub(crate) cpus: Option<Cpus>,
    /// The most processes and threads [default: no limit; in a container, 2048]
    #[arg(long, value_name = "COUNT", value_parser = u32::parse)]
    pub(crate) pids: Option<u32>,
    /// The size of /tmp, which counts toward the memory [default: half of it; in a container, 4g]
    #[arg(long, value_name = "SIZE", value_parser = Size::parse)]
    pub(crate) tmp_size: Option<Size>,
    /// The user to run as [default: you; in a container or under root, the folder's owner or else 65532]
    #[arg(long, value_name = "UID[:GID]", value_parser = User::parse)]
    pub(crate) user: Option<User>,
    /// An OCI runtime that the engine knows, such as runsc (gVisor) or kata
    #[arg(long, value_name = "NAME", value_parser = String::parse)]
    pub(crate) runtime: Option<String>,
}

/// Options as a file holds them: the values of each, by its long name.
pub(crate) type Entries = BTreeMap<String, Vec<String>>;

/// A field of [`Options`], which holds a switch, one value or a list.
pub(crate) trait Field {
    /// Sets the field from a file's values. The error says what is wrong with them.
    fn read(&mut self, values: &[String]) -> Result<(), String>;
    /// The field's values, of which there are none if the option was not given.
    fn values(&self) -> Vec<String>;
    /// The field as the project file has it.
    fn toml(&self) -> toml_edit::Value;
    /// Adds what a source of lower rank gives: a single value only if there is none, and a list before this one.
    fn add_lower(&mut self, lower: Self)
    where
        Self: Sized;
}

impl Field for bool {
    fn read(&mut self, values: &[String]) -> Result<(), String> {
        let value = values.join(",").parse();
        *self = value.map_err(|_| "it has to be true or false")?;
        Ok(())
    }

    fn values(&self) -> Vec<String> {
        Vec::from_iter(self.then(|| self.to_string()))
    }

    fn toml(&self) -> toml_edit::Value {
        (*self).into()
    }

    fn add_lower(&mut self, lower: Self) {
        *self |= lower;
    }
}

impl<T: Value> Field for Option<T> {
    fn read(&mut self, values: &[String]) -> Result<(), String> {
        let [value] = values else {
            return Err("it has to be one string or number".to_owned());
        };
        *self = Some(T::parse(value).map_err(|error| error.to_string())?);
        Ok(())
    }

    fn values(&self) -> Vec<String> {
        self.iter().map(T::text).collect()
    }

    fn toml(&self) -> toml_edit::Value {
        self.values().concat().into()
    }

    fn add_lower(&mut self, lower: Self) {
        *self = self.take().or(lower);
    }
}

impl<T: Value> Field for Vec<T> {
    fn read(&mut self, values: &[String]) -> Result<(), String> {
        for value in values {
            self.push(T::parse(value).map_err(|error| error.to_string())?);
        }
        Ok(())
    }

    fn values(&self) -> Vec<String> {
        self.iter().map(T::text).collect()
    }

    fn toml(&self) -> toml_edit::Value {
        self.values().into_iter().collect()
    }

    fn add_lower(&mut self, mut lower: Self) {
        let own = self.values();
        lower.retain(|value| !own.contains(&value.text()));
        self.splice(..0, lower);
    }
}

/// Writes the methods that go through all fields, from a table of each option's long name and its field.
macro_rules! each_option {
    ($($key:literal: $($field:ident).+,)+) => {
        impl Options {
            /// Each field, by the long name of its option.
            pub(crate) fn fields(&mut self) -> BTreeMap<&'static str, &mut dyn Field> {
                BTreeMap::from([$(($key, &mut self.$($field).+ as &mut dyn Field)),+])
            }

            /// These options on top of `lower`: a single value is replaced, and a list is added to.
            pub(crate) fn over(mut self, mut lower: Self) -> Self {
                if self.image.is_some() || self.base.is_some() {
                    (lower.image, lower.base) = (None, None);
                }
                $(self.$($field).+.add_lower(lower.$($field).+);)+
                self
            }
        }
    };
}

each_option! {
    "add-host": access.add_host,
    "agent": agent,
    "allow-host": access.allow_host,
    "allow-registries": allow_registries,
    "base": base,
    "ca-cert": access.ca_cert,
    "clone": clone,
    "cpus": cpus,
    "docker": docker,
    "engine": engine,
    "env": env,
    "env-file": env_file,
    "hide": hide,
    "host-port": host_port,
    "image": image,
    "memory": memory,
    "name": name,
    "network": network,
    "no-checkpoints": no_checkpoints,
    "notify": notify,
    "package": package,
    "pids": pids,
    "policy": policy,
    "preset": access.preset,
    "project-image": project_image,
    "publish": publish,
    "registry": access.registry,
    "runtime": runtime,
    "secret": access.secret,
    "show": show,
    "tmp-size": tmp_size,
    "upstream-proxy": access.upstream_proxy,
    "user": user,
    "volume": volume,
}

impl Options {
    /// The options that were given, each value in its usual spelling.
    pub(crate) fn entries(mut self) -> Entries {
        let fields = self.fields().into_iter();
        let mut entries = Entries::from_iter(fields.map(|(key, own)| (key.into(), own.values())));
        entries.retain(|_, values| !values.is_empty());
        entries
    }

    /// The options that [`entries`](Self::entries) has given. A value that cannot be given any more is left out.
    pub(crate) fn from_entries(entries: &Entries) -> Self {
        let mut options = Self::default();
        for (key, field) in options.fields() {
            if let Some(values) = entries.get(key) {
                let _ = field.read(values);
            }
        }
        options
    }

    /// The agent that `--agent` names, or else the one that the command is.
    pub(crate) fn agent_for(&self, command: &[OsString]) -> Option<Agent> {
        let program = command.first().map(Path::new).and_then(Path::file_name);
        match self.agent {
            Some(choice) => choice.0,
            None => Agent::ALL
                .into_iter()
                .find(|agent| program == Some(agent.name().as_ref())),
        }
    }

    /// The first option that only a container can honour.
    pub(crate) fn container_option(&self) -> Option<&'static str> {
        let options = [
            ("--image", self.image.is_some()),
            ("--base", self.base.is_some()),
            ("--runtime", self.runtime.is_some()),
            ("--package", !self.package.is_empty()),
            ("--docker", self.docker),
            ("--project-image", self.project_image),
        ];
        let (option, _) = options.into_iter().find(|(_, is_given)| *is_given)?;
        Some(option)
    }

    /// Takes each relative path to start at `folder`, and a leading `~` for the home folder.
    pub(crate) fn starting_at(mut self, folder: &Path) -> Result<Self> {
        let binds = (self.volume.iter_mut()).filter(|mount| mount.kind == Kind::Bind);
        let paths = binds
            .map(|mount| &mut mount.source)
            .chain(&mut self.policy)
            .chain(&mut self.env_file)
            .chain(&mut self.show)
            .chain(&mut self.hide)
            .chain(&mut self.access.ca_cert);
        for path in paths {
            let whole = match (path.strip_prefix("~"), host::folder("HOME")) {
                (Ok(rest), Some(home)) => home.join(rest),
                (Ok(_), None) => return Err(LaunchError::bad_path(&path, "needs HOME to be set")),
                (Err(_), _) => folder.join(&path),
            };
            *path = whole.components().collect();
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::Args;

    use super::*;

    #[test]
    fn the_project_file_has_a_key_for_each_flag() {
        let command = Options::augment_args(clap::Command::new("run"));
        let flags = BTreeSet::from_iter(command.get_arguments().filter_map(clap::Arg::get_long));
        assert_eq!(flags, Options::default().fields().into_keys().collect());
    }
}
