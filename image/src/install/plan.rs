//! Works out the record that an install should end with. It changes nothing.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ai_sandbox_codegen::agents::{ConfigFile, Configs};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_denylist::{Agent, Program, Tool};
use ai_sandbox_evaluate::grammars;
use ai_sandbox_shims::gate::Shim;
use ai_sandbox_shims::{DashedForm, dashed_form};
use ai_sandbox_support::files::{self, Access};
use ai_sandbox_support::message::word;

use super::record::{GatedTool, Kept, Original, Place, Record, WrittenFile};
use super::{COMMAND, POLICY_FILE, dpkg, exists};
use crate::discover::{self, Found, Ungated};
use crate::error::Error;
use crate::exec::load_policy;
use crate::layout::GATE;
use crate::node;
use crate::tools::{ExecPath, is_script, size};

const DEFAULT_POLICY: &str = "# The ai-sandbox policy. Every key is optional; `ai-sandbox rules` lists the rules.\n\
    # Run `ai-sandbox install` again after a change, to bring the agents' configs up to date.\n\
    profile = \"standard\"\nmode = \"enforce\"\n";

/// The changes that an install would make.
pub struct Plan {
    pub(super) record: Record,
    /// Copies that are left as they are, and why.
    pub(super) left_alone: Vec<String>,
    /// Configs of agents that are no longer asked for.
    pub(super) dropped: Vec<WrittenFile>,
}

impl Plan {
    /// Plans an install. `policy_file` defaults to the installed policy, and `agents` to those of the
    /// last install, or to all on a first install.
    pub fn new(policy_file: Option<&Path>, agents: Option<&[Agent]>) -> Result<Self, Error> {
        let installed = Some(Path::new(POLICY_FILE)).filter(|file| file.exists());
        let (policy, text) = match policy_file.or(installed) {
            Some(file) => load_policy(file)?,
            None => (crate::standard_policy()?, DEFAULT_POLICY.to_owned()),
        };
        let mut plan = Self::of(discover::search(), &policy, agents)?;
        plan.write(POLICY_FILE.as_ref(), |_| Ok(text))?;
        if let Some(log) = policy.log.filter(|log| !exists(log)) {
            plan.write(&log, |_| Ok(String::new()))?;
        }
        plan.record_created_paths();
        Ok(plan)
    }

    /// Plans to gate the copies that were found, and to write the agents' configs.
    pub(super) fn of(
        found: Found,
        policy: &Policy,
        agents: Option<&[Agent]>,
    ) -> Result<Self, Error> {
        let earlier = Record::file().load()?;
        let is_wanted = |agent: &Agent| match (agents, &earlier) {
            (Some(agents), _) => agents.contains(agent),
            (None, Some(record)) => record.files.iter().any(|file| file.is_for(*agent)),
            (None, None) => true,
        };
        let (wanted, unwanted): (Vec<_>, Vec<_>) = Agent::ALL.into_iter().partition(is_wanted);
        let mut plan = Self {
            record: earlier.unwrap_or_default(),
            left_alone: Vec::new(),
            dropped: Vec::new(),
        };
        let is_dropped = |file: &mut WrittenFile| unwanted.iter().any(|agent| file.is_for(*agent));
        plan.dropped = plan.record.files.extract_if(.., is_dropped).collect();

        plan.add_tools(found)?;
        let ours = Configs::new(policy, grammars);
        for config in wanted.into_iter().flat_map(ConfigFile::of) {
            plan.write(config.path.as_ref(), |present| {
                Ok(config.text(present, &ours)?)
            })?;
        }
        Ok(plan)
    }

    /// Adds every copy of each tool that is not behind the gate yet.
    fn add_tools(&mut self, found: Found) -> Result<(), Error> {
        // A git in `bin` comes before its copy in the exec-path, and so becomes the main one.
        let mut ungated = Vec::from_iter(found.ungated);
        ungated.sort_by_key(|copy| !copy.file.with_file_name("").ends_with("bin"));
        for copy in ungated {
            self.add(copy)?;
        }
        let record = &mut self.record;
        for tool in &mut record.tools {
            for (link, script) in &found.script_links {
                if *script == tool.main {
                    take_over(tool, link, &tool.name.clone(), None)?;
                }
            }
            take_over_dashed_forms(tool)?;
        }
        if record.dpkg.is_empty() && record.places().any(|(place, _)| place.diverted) {
            record.dpkg = dpkg::lists()?;
        }
        Ok(())
    }

    fn add(&mut self, Ungated { program, file }: Ungated) -> Result<(), Error> {
        if self.record.places().any(|(place, _)| place.path == file) {
            return Ok(());
        }
        let exec_path = match exec_path_of(program, &file) {
            Ok(exec_path) => exec_path,
            Err(why) => {
                self.left_alone.push(why.to_string());
                return Ok(());
            }
        };
        // A second git that claims the same exec-path shares its mirror only if it is the same git.
        let is_same_git = |tool: &GatedTool| {
            let main = if Shim::at(&tool.main).is_some() {
                tool.real(&tool.main)
            } else {
                tool.main.clone()
            };
            exec_path.is_some()
                && tool.exec_path == exec_path
                && (size(&main) == size(&file) || file.parent() == exec_path.as_deref())
        };
        let tools = &mut self.record.tools;
        let number = tools.iter().position(is_same_git).unwrap_or(tools.len());
        if number == tools.len() {
            tools.push(GatedTool {
                name: program.name().to_owned(),
                main: file.clone(),
                exec_path,
                places: Vec::new(),
            });
        }
        take_over(&mut tools[number], &file, program.name(), None)
    }

    /// Plans to write a file. `text` makes its new text from its present one.
    fn write(
        &mut self,
        path: &Path,
        text: impl FnOnce(&str) -> Result<String, Error>,
    ) -> Result<(), Error> {
        let present = files::read_text(path)?;
        let text = text(present.as_deref().unwrap_or_default())?;
        let files = &mut self.record.files;
        let earlier = files.extract_if(.., |file| file.path == path).next();
        let (theirs, mut original) = match earlier {
            None => (present, None),
            Some(earlier) => (edited_part(&earlier, present)?, earlier.original),
        };
        if let (Some(text), Some(access)) = (theirs, Access::of(path)) {
            original = Some(Original { text, access });
        }
        files.push(WrittenFile {
            path: path.to_owned(),
            text,
            original,
        });
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }

    fn record_created_paths(&mut self) {
        let record = &mut self.record;
        let mut needed = vec![Path::new(GATE), Path::new(COMMAND)];
        needed.extend(record.files.iter().filter_map(|file| file.path.parent()));
        for place in record.tools.iter().flat_map(|tool| &tool.places) {
            needed.extend(place.kept.path().parent());
        }
        for path in needed.into_iter().flat_map(Path::ancestors) {
            if !exists(path) {
                record.created.push(path.to_owned());
            }
        }
        record.created.sort();
        record.created.dedup();
    }

    /// A line for each thing that is still to do, and for each copy that is left alone.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for tool in &self.record.tools {
            let mut open = tool.places.iter().filter(|place| is_ungated(&place.path));
            if let Some(first) = open.next() {
                let path = word(&first.path);
                lines.push(match open.count() {
                    0 => format!("gate {path}"),
                    more => format!("gate {path} and {more} more of its names"),
                });
            }
        }
        for file in &self.dropped {
            lines.push(format!("undo {}", word(&file.path)));
        }
        for file in &self.record.files {
            if super::needs_writing(file) {
                lines.push(format!("write {}", word(&file.path)));
            }
        }
        for why in &self.left_alone {
            lines.push(format!("leave alone: {why}"));
        }
        lines
    }
}

/// The exec-path of a copy, if it is a git. An error says why the copy has to be left alone.
fn exec_path_of(program: Program, file: &Path) -> Result<Option<PathBuf>, Error> {
    if file.to_str().is_none() {
        let (path, why) = (file.to_owned(), "has a path that is not UTF-8");
        return Err(Error::Unfit { path, why });
    }
    if program != Program::Git {
        return Ok(None);
    }
    Ok(Some(super::target(&ExecPath::of(file)?.directory)))
}

/// The part of a file that an uninstall should leave, if someone has edited the file since it was written.
fn edited_part(written: &WrittenFile, present: Option<String>) -> Result<Option<String>, Error> {
    let Some(present) = present else {
        return Ok(None);
    };
    let original = written.original.as_ref().map(|original| &original.text);
    if present == written.text || original == Some(&present) {
        return Ok(None);
    }
    match ConfigFile::at(&written.path) {
        Some(config) => Ok(config.without_ours(&present)?),
        None => Ok(Some(present)),
    }
}

/// Whether a place holds something that is not ours.
pub(crate) fn is_ungated(path: &Path) -> bool {
    let is_ours = if path.is_symlink() {
        fs::read_link(path).is_ok_and(|target| target.starts_with(GATE))
    } else {
        node::is_stub(path)
    };
    exists(path) && !is_ours
}

/// Records that a shim replaces `path`, and where the original is kept.
///
/// `same_as` is a kept file that `path` is a hard link of.
fn take_over(
    tool: &mut GatedTool,
    path: &Path,
    shim: &str,
    same_as: Option<&Path>,
) -> Result<(), Error> {
    if tool.places.iter().any(|place| place.path == path) {
        return Ok(());
    }
    let name = path.file_name().unwrap_or_default();
    let aside = if shim.starts_with("git-") && is_script(path) {
        // git's scripts print their own name.
        path.with_file_name(".ai-sandbox").join(name)
    } else if !node::is_script(path)
        && Program::named(shim.as_ref())
            .is_some_and(|program| matches!(program.tool(), Tool::Pnpm | Tool::Uv))
    {
        // pnpm and uvx go by the start of their file's name.
        path.with_added_extension("ai-sandbox")
    } else {
        // In the same folder, a program still finds its libraries and modules.
        path.with_file_name(OsString::from_iter([".ai-sandbox.".as_ref(), name]))
    };
    let diverted = dpkg::should_divert(path)?;
    let kept = match same_as {
        Some(file) if !diverted => Kept::SameAs(file.to_owned()),
        _ => Kept::At(aside),
    };
    tool.places.push(Place {
        path: path.to_owned(),
        shim: shim.to_owned(),
        kept,
        diverted,
    });
    Ok(())
}

/// Takes over git's dashed names, such as `git-push`, that are regular files. Symbolic links already lead to a shim.
fn take_over_dashed_forms(tool: &mut GatedTool) -> Result<(), Error> {
    let Some(exec_path) = tool.exec_path.clone() else {
        return Ok(());
    };
    let identity = |path: &Path| {
        let about = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
        Some((about.dev(), about.ino()))
    };
    let mut gits = Vec::new();
    for place in &tool.places {
        gits.extend(identity(&place.path).map(|git| (git, place.kept.path().to_owned())));
    }
    for folder in [exec_path.clone(), tool.main.with_file_name("")] {
        for name in ExecPath::list(folder.clone())?.entries {
            let (path, form) = (folder.join(&name), dashed_form(&name));
            let (Some(file), Some(name)) = (identity(&path), name.to_str()) else {
                continue;
            };
            if let Some((_, kept)) = gits.iter().find(|(git, _)| *git == file) {
                take_over(tool, &path, "git", Some(kept))?;
                continue;
            }
            match form {
                DashedForm::Builtin => take_over(tool, &path, "git", None)?,
                DashedForm::Guarded if folder == exec_path => take_over(tool, &path, name, None)?,
                DashedForm::Guarded | DashedForm::Other => {}
            }
        }
    }
    Ok(())
}
