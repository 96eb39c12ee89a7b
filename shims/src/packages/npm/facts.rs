//! Answers the rules' questions about one reading of an npm command.

use ai_sandbox_denylist::probe::{NpmProbe, Probe};
use ai_sandbox_evaluate::{Answer, Facts, Harm, Invocation, Target, Unknown};

use super::config::Config;
use super::target;
use crate::packages::launch::Launch;
use crate::packages::release;
use crate::packages::spec::package_name;

pub(in crate::packages) struct NpmFacts<'a> {
    pub invocation: &'a Invocation,
    pub config: &'a Config<'a>,
    pub launches: &'a [Launch],
}

impl Facts for NpmFacts<'_> {
    fn targets(&self) -> Vec<Target> {
        target::packages(self.invocation).unwrap_or_default()
    }

    fn probe(&self, probe: Probe) -> Answer {
        match probe {
            Probe::Npm(NpmProbe::NotDryRun { since }) => {
                Harm::when(!self.config.is_dry_run(since)?)
            }
            Probe::Npm(NpmProbe::RunsReleaseTool) => Ok(release::harm(self.launches)),
            Probe::Npm(NpmProbe::ReplacesNpm) => {
                Harm::when(replaces_npm(self.invocation, self.config)?)
            }
            _ => Err(Unknown::FOREIGN_PROBE),
        }
    }
}

fn replaces_npm(invocation: &Invocation, config: &Config) -> Result<bool, Unknown> {
    let names_npm = invocation.operands.iter().try_fold(false, |found, spec| {
        let spec = spec.to_string_lossy();
        Ok::<_, Unknown>(found || spec.starts_with("npm@") || package_name(&spec)? == "npm")
    });
    let takes_all =
        invocation.operands.is_empty() && matches!(invocation.command, "update" | "rebuild");
    // A name that cannot be read matters only if all the rest holds.
    if (matches!(names_npm, Ok(false)) && !takes_all)
        || !config.is_global()?
        || config.is_dry_run((0, 0))?
        || config.has_another_prefix()?
    {
        return Ok(false);
    }
    Ok(names_npm? || !config.prefix_lacks_npm()?)
}
