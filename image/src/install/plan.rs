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
use ai_sandbox_support::message::word;

use super::files::{self, Access};
use super::record::{GatedTool, Kept, Original, Place, Record, WrittenFile};
use super::{COMMAND, POLICY_FILE, dpkg};
use crate::discover::{self, Ungated};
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
        let earlier = Record::load()?;
        let is_wanted = |agent: &Agent| match (agents, &earlier) {
            (Some(agents), _) => agents.contains(agent),
            (None, Some(record)) => record
                .files
                .iter()
                .any(|file| file.is_one_of(ConfigFile::of(*agent))),
            (None, None) => true,
        };
        let (wanted, unwanted): (Vec<_>, Vec<_>) = Agent::ALL.into_iter().partition(is_wanted);
        let mut plan = Self {
            record: earlier.unwrap_or_default(),
            left_alone: Vec::new(),
            dropped: Vec::new(),
        };
        let is_dropped = |file: &mut WrittenFile| {
            unwanted
                .iter()
                .any(|agent| file.is_one_of(ConfigFile::of(*agent)))
        };
        plan.dropped = plan.record.files.extract_if(.., is_dropped).collect();

        let found = discover::search();
        // A git in `bin` comes before its copy in the exec-path, and so becomes the main one.
        let mut ungated: Vec<_> = found.ungated.into_iter().collect();
        ungated.sort_by_key(|copy| {
            copy.file
                .parent()
                .is_some_and(|folder| !folder.ends_with("bin"))
        });
        ungated.into_iter().for_each(|copy| plan.add(copy));
        for tool in &mut plan.record.tools {
            let (name, main) = (tool.name.clone(), tool.main.clone());
            for (link, _) in found
                .script_links
                .iter()
                .filter(|(_, script)| *script == main)
            {
                take_over(tool, link, &name, None);
            }
            take_over_dashed_forms(tool)?;
        }
        if plan.record.dpkg.is_empty() && plan.record.places().any(|(place, _)| place.diverted) {
            plan.record.dpkg = dpkg::lists()?;
        }

        let installed = Some(Path::new(POLICY_FILE)).filter(|file| file.exists());
        let (policy, text) = match policy_file.or(installed) {
            Some(file) => load_policy(file)?,
            None => (Policy::default(), DEFAULT_POLICY.to_owned()),
        };
        plan.write(POLICY_FILE.as_ref(), |_| Ok(text))?;
        let ours = Configs::new(&policy, grammars);
        for config in wanted.into_iter().flat_map(ConfigFile::of) {
            plan.write(config.path.as_ref(), |present| {
                Ok(config.text(present, &ours)?)
            })?;
        }
        if let Some(log) = policy.log.filter(|log| !files::exists(log)) {
            plan.write(&log, |_| Ok(String::new()))?;
        }
        plan.record_created_paths();
        Ok(plan)
    }

    fn add(&mut self, Ungated { program, file }: Ungated) {
        let tools = &mut self.record.tools;
        if tools
            .iter()
            .flat_map(|tool| &tool.places)
            .any(|place| place.path == file)
        {
            return;
        }
        let exec_path = match (file.to_str(), program) {
            (None, _) => {
                return self
                    .left_alone
                    .push(format!("{} has a path that is not UTF-8", word(&file)));
            }
            (_, Program::Git) => match ExecPath::of(&file) {
                Ok(ExecPath { directory, .. }) => {
                    Some(fs::canonicalize(&directory).unwrap_or(directory))
                }
                Err(why) => return self.left_alone.push(why.to_string()),
            },
            _ => None,
        };
        // A second git that claims the same exec-path shares its mirror only if it is the same git.
        let is_same_git = |tool: &&mut GatedTool| {
            let main = if Shim::at(&tool.main).is_some() {
                tool.real(&tool.main)
            } else {
                tool.main.clone()
            };
            exec_path.is_some()
                && tool.exec_path == exec_path
                && (size(&main) == size(&file) || file.parent() == exec_path.as_deref())
        };
        match tools.iter_mut().find(is_same_git) {
            Some(tool) => take_over(tool, &file, program.name(), None),
            None => {
                let mut tool = GatedTool {
                    name: program.name().to_owned(),
                    main: file.clone(),
                    exec_path,
                    places: Vec::new(),
                };
                take_over(&mut tool, &file, program.name(), None);
                tools.push(tool);
            }
        }
    }

    fn write(
        &mut self,
        path: &Path,
        text: impl FnOnce(&str) -> Result<String, Error>,
    ) -> Result<(), Error> {
        let present = files::read(path)?;
        let text = text(present.as_deref().unwrap_or_default())?;
        let files = &mut self.record.files;
        let earlier = files
            .iter()
            .position(|file| file.path == path)
            .map(|at| files.remove(at));
        let theirs = match (&earlier, present) {
            (None, present) => present,
            // Someone has edited it since, and an uninstall should leave their part.
            (Some(earlier), Some(present))
                if present != earlier.text
                    && earlier
                        .original
                        .as_ref()
                        .is_none_or(|original| original.text != present) =>
            {
                ConfigFile::at(path).map_or(Ok(Some(present.clone())), |config| {
                    config.without_ours(&present)
                })?
            }
            (Some(_), _) => None,
        };
        let original = theirs
            .zip(Access::of(path))
            .map(|(text, access)| Original { text, access });
        files.push(WrittenFile {
            path: path.to_owned(),
            text,
            original: original.or(earlier.and_then(|earlier| earlier.original)),
        });
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(())
    }

    fn record_created_paths(&mut self) {
        let record = &mut self.record;
        let kept = record
            .tools
            .iter()
            .flat_map(|tool| &tool.places)
            .map(|place| place.kept.path());
        let folders = record
            .files
            .iter()
            .map(|file| file.path.as_path())
            .chain(kept)
            .filter_map(Path::parent);
        let needed = folders
            .chain([GATE, COMMAND].map(Path::new))
            .flat_map(Path::ancestors);
        let new: Vec<_> = needed
            .filter(|path| !files::exists(path))
            .map(Path::to_owned)
            .collect();
        record.created.extend(new);
        record.created.sort();
        record.created.dedup();
    }

    /// A line for each thing that is still to do, and for each copy that is left alone.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for tool in &self.record.tools {
            let mut open = tool.places.iter().filter(|place| is_ungated(&place.path));
            if let Some(first) = open.next() {
                let more = Some(open.count())
                    .filter(|count| *count > 0)
                    .map(|count| format!(" and {count} more of its names"));
                lines.push(format!(
                    "gate {}{}",
                    word(&first.path),
                    more.unwrap_or_default()
                ));
            }
        }
        let changed = self
            .record
            .files
            .iter()
            .filter(|file| super::needs_writing(file));
        lines.extend(
            self.dropped
                .iter()
                .map(|file| format!("undo {}", word(&file.path))),
        );
        lines.extend(changed.map(|file| format!("write {}", word(&file.path))));
        lines.extend(
            self.left_alone
                .iter()
                .map(|why| format!("leave alone: {why}")),
        );
        lines
    }
}

/// Whether a place holds something that is not ours.
pub(crate) fn is_ungated(path: &Path) -> bool {
    let is_ours = if path.is_symlink() {
        fs::read_link(path).is_ok_and(|target| target.starts_with(GATE))
    } else {
        node::is_stub(path)
    };
    files::exists(path) && !is_ours
}

/// Records that a shim replaces `path`, and where the original is kept.
fn take_over(tool: &mut GatedTool, path: &Path, shim: &str, kept: Option<Kept>) {
    if tool.places.iter().any(|place| place.path == path) {
        return;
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
        path.with_file_name(
            [".ai-sandbox.".as_ref(), name]
                .into_iter()
                .collect::<OsString>(),
        )
    };
    let diverted = dpkg::should_divert(path);
    let kept = kept.filter(|_| !diverted).unwrap_or(Kept::At(aside));
    tool.places.push(Place {
        path: path.to_owned(),
        shim: shim.to_owned(),
        kept,
        diverted,
    });
}

/// Takes over git's dashed names, such as `git-push`, that are regular files. Symbolic links already lead to a shim.
fn take_over_dashed_forms(tool: &mut GatedTool) -> Result<(), Error> {
    let Some(exec_path) = tool.exec_path.clone() else {
        return Ok(());
    };
    let identity = |path: &Path| {
        path.symlink_metadata()
            .ok()
            .filter(fs::Metadata::is_file)
            .map(|file| (file.dev(), file.ino()))
    };
    let gits: Vec<_> = tool
        .places
        .iter()
        .filter_map(|place| Some((identity(&place.path)?, place.kept.path().to_owned())))
        .collect();
    let folders: Vec<PathBuf> = [exec_path.clone()]
        .into_iter()
        .chain(tool.main.parent().map(Path::to_owned))
        .collect();
    for folder in folders {
        for name in ExecPath::list(folder.clone())?.entries {
            let (path, form) = (folder.join(&name), dashed_form(&name));
            let (Some(file), Some(name)) = (identity(&path), name.to_str()) else {
                continue;
            };
            let hard_link = gits
                .iter()
                .find(|(git, _)| *git == file)
                .map(|(_, kept)| Kept::SameAs(kept.clone()));
            match form {
                _ if hard_link.is_some() => take_over(tool, &path, "git", hard_link),
                DashedForm::Builtin => take_over(tool, &path, "git", None),
                DashedForm::Guarded if folder == exec_path => take_over(tool, &path, name, None),
                DashedForm::Guarded | DashedForm::Other => {}
            }
        }
    }
    Ok(())
}
