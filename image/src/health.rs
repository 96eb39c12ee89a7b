//! Checks the gate that is in place for what the escape suite cannot see.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_codegen::agents::{ConfigFile, Configs};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::grammars;
use ai_sandbox_shims::gate::{BINARY, Shim};
use ai_sandbox_shims::{DashedForm, PUSH_HELPER, dashed_form};
use ai_sandbox_support::At;
use ai_sandbox_support::host::is_executable;
use ai_sandbox_support::message::{some_of, word};
use rustix::fs::{Access, access};

use crate::discover;
use crate::error::Error;
use crate::install::POLICY_FILE;
use crate::install::plan::is_ungated;
use crate::install::record::{Record, slot};
use crate::layout::{GATE, link};
use crate::tools::ExecPath;

const REINSTALL: &str = "run `ai-sandbox install` again";
/// The most broken shims that are named. One broken gate breaks them all.
const MAX_BROKEN: usize = 10;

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
        Ok(Record::file().load()?.map(Self))
    }

    pub fn policy_file() -> &'static Path {
        POLICY_FILE.as_ref()
    }

    /// A shim for each copy of each tool, by the place that people would run.
    pub fn shims(&self) -> Vec<Shim> {
        let mut shims = Vec::new();
        for (number, tool) in self.0.tools.iter().enumerate() {
            if tool.real(&tool.main).exists() {
                let places = tool.places.iter().map(|place| &place.path);
                let mut named = places.filter(|path| path.ends_with(&tool.name));
                let in_slot = || Shim::at(&slot(number).join(&tool.name));
                shims.extend(named.find_map(|path| Shim::at(path)).or_else(in_slot));
            }
        }
        shims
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
        let found = discover::search().ungated;
        let mut paths = BTreeSet::from_iter(found.iter().map(|copy| &copy.file));
        let places = self.0.places().map(|(place, _)| &place.path);
        paths.extend(places.filter(|path| is_ungated(path)));
        let fault = |path| format!("{} is not behind the gate; {REINSTALL}", word(path));
        paths.into_iter().map(fault).collect()
    }

    fn broken_shims(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for (place, shim) in self.0.places() {
            if place.path.symlink_metadata().is_err() || is_ungated(&place.path) {
                continue;
            }
            let (path, kept) = (word(&place.path), place.kept.path());
            let has_record = Shim::at(&shim).is_some_and(|shim| shim.real_programs().is_ok());
            if !has_record || !is_executable(&shim) {
                let shim = word(&shim);
                faults.push(format!("{path} leads to {shim}, which is not a shim"));
            } else if !kept.exists() {
                faults.push(format!("{path} stands for {}, which is gone", word(kept)));
            }
        }
        faults.truncate(MAX_BROKEN);
        faults
    }

    fn stale_mirrors(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for (number, tool) in self.0.tools.iter().enumerate() {
            if let Some(directory) = &tool.exec_path
                && tool.real(&tool.main).exists()
            {
                match ExecPath::list(directory.clone()) {
                    Ok(exec_path) => faults.extend(stale_mirror(&slot(number), exec_path)),
                    Err(error) => faults.push(error.to_string()),
                }
            }
        }
        faults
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
        let mut faults = Vec::new();
        let files = self.0.files.iter();
        for config in files.filter_map(|file| ConfigFile::at(&file.path)) {
            let present = fs::read_to_string(config.path).unwrap_or_default();
            let due = config.text(&present, &ours);
            if !due.is_ok_and(|due| due == present || is_same_json(&due, &present)) {
                let path = config.path;
                faults.push(format!(
                    "{path} is stale: it does not follow the policy; {REINSTALL}"
                ));
            }
        }
        faults
    }
}

/// The fault of a mirror that lacks entries of its exec-path.
fn stale_mirror(mirror: &Path, exec_path: ExecPath) -> Option<String> {
    let is_mirrored = |name: &OsStr| match dashed_form(name) {
        DashedForm::Other if name != "git" && name != PUSH_HELPER => mirror.join(name).is_symlink(),
        _ => Shim::at(&mirror.join(name)).is_some(),
    };
    let mut missing = exec_path.entries;
    missing.push(PUSH_HELPER.into());
    missing.retain(|name| !is_mirrored(name));
    if missing.is_empty() {
        return None;
    }
    Some(format!(
        "the mirror {} of {} is stale: it lacks {}; {REINSTALL}",
        word(mirror),
        word(exec_path.directory),
        some_of(missing)
    ))
}

fn is_same_json(a: &str, b: &str) -> bool {
    let plain = |text| Some(json5::from_str::<serde_json::Value>(text).ok()?.to_string());
    plain(a).is_some() && plain(a) == plain(b)
}

/// Fills `directory` with the exec-path that a git would have with no gate, from its mirror.
pub fn bare_exec_path(git: &Shim, directory: &Path) -> Result<(), Error> {
    fs::create_dir_all(directory).at("create", directory)?;
    for name in ExecPath::list(git.slot().to_owned())?.entries {
        if name == PUSH_HELPER {
            continue;
        }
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
