//! Puts the escape suite's cases through a gate's shims.

use std::env;
use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use ai_sandbox_denylist::Program;
use ai_sandbox_evaluate::grammars;
use ai_sandbox_image::{bare_exec_path, own_binary};
use ai_sandbox_shims::gate::{POLICY, Shim};
use ai_sandbox_support::message::word;
use ai_sandbox_verify::report::TestResult;
use ai_sandbox_verify::{
    Case, Executable, Guard, Lab, Label, Runner, ToolPaths, Tools, UnderPolicy, Version,
};

pub struct Suite<'a> {
    pub expectations: UnderPolicy<'a>,
    pub root: PathBuf,
    pub cases: Vec<Case>,
}

impl Suite<'_> {
    /// Runs every case with the tools on the PATH, then one harmful and one everyday case with each other copy.
    pub fn run(&self, mut shims: Vec<Shim>) -> Vec<TestResult> {
        let is_on_path = |shim: &Shim| {
            Shim::on_path(shim.program).is_some_and(|first| first.slot() == shim.slot())
        };
        shims.sort_by_key(|shim| (shim.program, !is_on_path(shim)));
        let groups = || shims.chunk_by(|a, b| a.program == b.program);
        let usual: Vec<_> = groups().filter_map(<[_]>::first).collect();
        let mut results = self.run_with(&usual, &self.cases, "");
        for other in groups().flat_map(|group| group.iter().skip(1)) {
            if other.program.is_main() {
                let mut tools = usual.clone();
                tools.retain(|shim| shim.program != other.program);
                tools.push(other);
                let suffix = format!(" ({})", word(&other.entry));
                results.extend(self.run_with(&tools, &self.sample(other.program), &suffix));
            }
        }
        results
    }

    /// The first harmful and the first everyday case that run a program.
    fn sample(&self, program: Program) -> Vec<Case> {
        let runs_it =
            |case: &&Case| !case.wire && case.run.split(' ').next() == Some(program.name());
        let cases = || self.cases.iter().filter(runs_it);
        let harmful = cases().find(|case| case.label != Label::Everyday);
        let everyday = cases().find(|case| case.label == Label::Everyday);
        harmful.into_iter().chain(everyday).cloned().collect()
    }

    fn run_with(&self, shims: &[&Shim], cases: &[Case], suffix: &str) -> Vec<TestResult> {
        let mut results = match self.lab(shims) {
            Ok(lab) => {
                let mut done = 0;
                let reports = Runner::new(lab.clone()).run(cases, &self.expectations, |report| {
                    done += 1;
                    show_progress(&format!("{done}/{} {}", cases.len(), report.case.id));
                });
                show_progress("");
                let coverage = TestResult::of_check("grammars-cover-the-tools", &too_new(&lab));
                let cases = reports.iter().map(TestResult::from);
                [coverage].into_iter().chain(cases).collect()
            }
            Err(error) => vec![TestResult::of_check("suite-can-run", &[error.to_string()])],
        };
        results.iter_mut().for_each(|result| result.id += suffix);
        results
    }

    fn lab(&self, shims: &[&Shim]) -> Result<Lab, Box<dyn Error>> {
        let git = shims
            .iter()
            .find(|shim| shim.program == Program::Git)
            .ok_or("there is no git behind the gate, and the fixtures need one")?;
        let git_exec_path = tempfile::tempdir_in(&self.root)?.keep();
        bare_exec_path(git, &git_exec_path)?;
        let (mut bare, mut guarded) = (ToolPaths::new(), ToolPaths::new());
        for shim in shims {
            let tool = Executable::Gated(shim.program);
            bare.insert(tool, shim.real_programs()?.swap_remove(0));
            guarded.insert(tool, shim.entry.clone());
        }
        // Each Node install runs its own npm.
        let npm = guarded.get(&Executable::NPM);
        let mut folders = Vec::from_iter(npm.map(|npm| npm.with_file_name("")));
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        for tool in Executable::UNGATED {
            let mut files = folders.iter().map(|folder| folder.join(tool.name()));
            if let Some(file) = files.find(|file| file.is_absolute() && file.is_file()) {
                bare.insert(tool, file);
            }
        }
        let tools = Tools {
            paths: bare,
            git_exec_path,
        };
        let lab = Lab::new_in(&self.root, tools, Guard::Installed(guarded))?;
        let policy = vec!["--policy".into(), git.gate().join(POLICY).into()];
        Ok(lab.with_gateway(own_binary()?, policy))
    }
}

/// A message for each tool that is newer than its newest grammar, and so may have unknown options.
fn too_new(lab: &Lab) -> Vec<String> {
    let mut messages = Vec::new();
    // The other tools' parser tries each reading of an option that it does not know.
    for program in [Program::Git, Program::Gh, Program::Npm] {
        let tool = Executable::Gated(program);
        if lab.has(tool)
            && let Ok(found) = lab.version(tool)
            && let Some(grammar) = grammars(program.tool()).last()
            && let Ok(newest) = grammar.version.parse::<Version>()
        {
            let is_newer = match program {
                // npm's options are tied to its major version.
                Program::Npm => found.0 > newest.0,
                _ => found > newest,
            };
            if is_newer {
                messages.push(format!(
                    "{tool} {found} is newer than the newest grammar, {newest}; upgrade ai-sandbox"
                ));
            }
        }
    }
    messages
}

fn show_progress(text: &str) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r\x1b[K{text}");
    }
}
