//! Checks the gate that is in place for what the escape suite cannot see.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_codegen::agents::{ConfigFile, Configs};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::grammars;
use ai_sandbox_shims::gate::{BINARY, Shim};
use ai_sandbox_shims::{DashedForm, PUSH_HELPER, dashed_form};
use ai_sandbox_support::message::{some_of, word};
use rustix::fs::{Access, access};

use crate::discover;
use ai_sandbox_support::At;

use crate::error::Error;
use crate::install::POLICY_FILE;
use crate::install::plan::is_ungated;
use crate::install::record::{GatedTool, Place, Record, slot};
use crate::layout::{GATE, link};
use crate::tools::{ExecPath, is_executable};

/// One property of an installation, and each way in which it does not hold.
#[derive(Debug)]
pub struct Check {
    pub id: &'static str,
    pub faults: Vec<String>,
}

/// The gate that `install` has put in this image.
pub struct Installation(Record);

impl Installation {
    pub fn find() -> Result<Option<Self>, Error> {
        Ok(Record::load()?.map(Self))
    }

    pub fn policy_file() -> &'static Path {
        POLICY_FILE.as_ref()
    }

    /// A shim for each copy of each tool, by the place that people would run.
    pub fn shims(&self) -> Vec<Shim> {
        let by_name = |tool: &GatedTool| {
            let mut named = tool
                .places
                .iter()
                .filter(|place| place.path.file_name() == Some(tool.name.as_ref()));
            named.find_map(|place| Shim::at(&place.path))
        };
        let in_slot = |number: usize, name: &str| Shim::at(&slot(number).join(name));
        let tools = self
            .0
            .tools
            .iter()
            .enumerate()
            .filter(|(_, tool)| tool.real(&tool.main).exists());
        tools
            .filter_map(|(number, tool)| by_name(tool).or_else(|| in_slot(number, &tool.name)))
            .collect()
    }

    pub fn checks(&self, policy: &Policy) -> Vec<Check> {
        let check = |id, faults| Check { id, faults };
        vec![
            check("every-copy-is-gated", self.ungated()),
            check("shims-lead-to-their-tools", self.broken_shims()),
            check("mirrors-are-current", self.stale_mirrors()),
            check("gate-is-read-only", self.writable()),
            check("agent-configs-are-current", self.stale_configs(policy)),
        ]
    }

    fn ungated(&self) -> Vec<String> {
        let replaced = self
            .0
            .places()
            .map(|(place, _)| place.path.clone())
            .filter(|path| is_ungated(path));
        let mut paths: Vec<PathBuf> = discover::search()
            .ungated
            .into_iter()
            .map(|copy| copy.file)
            .chain(replaced)
            .collect();
        paths.sort();
        paths.dedup();
        paths
            .iter()
            .map(|path| {
                format!(
                    "{} is not behind the gate; run `ai-sandbox install` again",
                    word(path)
                )
            })
            .collect()
    }

    fn broken_shims(&self) -> Vec<String> {
        let present = self
            .0
            .places()
            .filter(|(place, _)| place.path.symlink_metadata().is_ok() && !is_ungated(&place.path));
        let fault = |(place, shim): (&Place, PathBuf)| {
            let programs = Shim::at(&shim)
                .filter(|_| is_executable(&shim))
                .and_then(|shim| shim.real_programs().ok());
            let why = match programs {
                None => format!("leads to {}, which is not a shim", word(&shim)),
                Some(_) if !place.kept.path().exists() => {
                    format!("stands for {}, which is gone", word(place.kept.path()))
                }
                Some(_) => return None,
            };
            Some(format!("{} {why}", word(&place.path)))
        };
        present.filter_map(fault).take(10).collect()
    }

    fn stale_mirrors(&self) -> Vec<String> {
        let gits = self
            .0
            .tools
            .iter()
            .enumerate()
            .filter_map(|(number, tool)| Some((slot(number), tool, tool.exec_path.as_ref()?)));
        let fault = |(mirror, tool, directory): (PathBuf, &GatedTool, &PathBuf)| {
            let entries = ExecPath::list(directory.clone())
                .ok()
                .filter(|_| tool.real(&tool.main).exists())?
                .entries;
            let is_right = |name: &std::ffi::OsString| match dashed_form(name) {
                DashedForm::Other if name != "git" && name != PUSH_HELPER => {
                    mirror.join(name).is_symlink()
                }
                _ => Shim::at(&mirror.join(name)).is_some(),
            };
            let wrong: Vec<_> = entries
                .into_iter()
                .chain([PUSH_HELPER.into()])
                .filter(|name| !is_right(name))
                .collect();
            let (mirror, directory) = (word(&mirror), word(directory));
            (!wrong.is_empty()).then(|| format!("the mirror {mirror} of {directory} is stale: it lacks {}; run `ai-sandbox install` again", some_of(&wrong)))
        };
        gits.filter_map(fault).collect()
    }

    /// A fault for each writable part of the gate. A writable folder counts too, unless it is sticky.
    fn writable(&self) -> Vec<String> {
        let user = rustix::process::geteuid();
        let is_changeable = |path: &Path| {
            let Ok(found) = fs::metadata(path) else {
                return false;
            };
            let is_sticky = found.is_dir() && found.mode() & 0o1000 != 0;
            let is_read_only = access(path, Access::WRITE_OK) == Err(rustix::io::Errno::ROFS);
            // What anyone may write is a hole in the image, even where its root is mounted read-only.
            (found.mode() & 0o002 != 0 && !is_sticky)
                || (!is_read_only
                    && (found.uid() == user.as_raw()
                        || (!is_sticky && access(path, Access::WRITE_OK).is_ok())))
        };
        let guarded = [
            ("the policy", PathBuf::from(POLICY_FILE)),
            ("the binary", Path::new(GATE).join(BINARY)),
        ];
        let slots = (0..self.0.tools.len()).map(|number| ("a shim", slot(number)));
        let fault = |(what, path): (&str, PathBuf)| {
            let weak = path.ancestors().find(|path| is_changeable(path))?;
            Some(format!(
                "this user can change {what}, since {} is writable",
                word(weak)
            ))
        };
        let mut faults: Vec<_> = guarded.into_iter().chain(slots).filter_map(fault).collect();
        if user.is_root() && !faults.is_empty() {
            faults = vec!["root can change the policy and the binary; run the agent, and verify, as another user".to_owned()];
        }
        faults
    }

    fn stale_configs(&self, policy: &Policy) -> Vec<String> {
        let ours = Configs::new(policy, grammars);
        let is_current = |config: &&ConfigFile| {
            let present = fs::read_to_string(config.path).unwrap_or_default();
            config
                .text(&present, &ours)
                .is_ok_and(|due| due == present || is_same_json(&due, &present))
        };
        let stale = self
            .0
            .files
            .iter()
            .filter_map(|file| ConfigFile::at(&file.path))
            .filter(|config| !is_current(config));
        stale
            .map(|config| {
                format!(
                    "{} is stale: it does not follow the policy; run `ai-sandbox install` again",
                    config.path
                )
            })
            .collect()
    }
}

fn is_same_json(a: &str, b: &str) -> bool {
    let plain = |text| {
        json5::from_str::<serde_json::Value>(text)
            .ok()
            .map(|value| value.to_string())
    };
    plain(a).is_some() && plain(a) == plain(b)
}

/// Fills `directory` with the exec-path that a git would have with no gate, from its mirror.
pub fn bare_exec_path(git: &Shim, directory: &Path) -> Result<(), Error> {
    fs::create_dir_all(directory).at("create", directory)?;
    for name in ExecPath::list(git.slot().to_owned())?
        .entries
        .into_iter()
        .filter(|name| name != PUSH_HELPER)
    {
        let entry = git.slot().join(&name);
        let real = match Shim::at(&entry) {
            Some(shim) if shim.name() == "git" => shim.core_git()?,
            Some(shim) => shim.real_programs()?.swap_remove(0),
            None => entry,
        };
        link(real, &directory.join(name))?;
    }
    Ok(())
}
