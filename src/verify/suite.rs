//! Puts the escape suite's cases through a gate's shims.

use std::env;
use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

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
        for other in groups()
            .flat_map(|group| group.iter().skip(1))
            .filter(|shim| shim.program.is_main())
        {
            let is_about_it = |case: &&Case| {
                !case.wire && case.run.split(' ').next() == Some(other.program.name())
            };
            let first = |is_everyday| {
                self.cases
                    .iter()
                    .filter(is_about_it)
                    .find(|case| (case.label == Label::Everyday) == is_everyday)
            };
            let chosen: Vec<_> = [first(false), first(true)]
                .into_iter()
                .flatten()
                .cloned()
                .collect();
            let tools: Vec<_> = usual
                .iter()
                .map(|shim| {
                    if shim.program == other.program {
                        other
                    } else {
                        shim
                    }
                })
                .collect();
            results.extend(self.run_with(&tools, &chosen, &format!(" ({})", word(&other.entry))));
        }
        results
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
                [TestResult::of_check(
                    "grammars-cover-the-tools",
                    &too_new(&lab),
                )]
                .into_iter()
                .chain(reports.iter().map(TestResult::from))
                .collect()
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
        let beside_npm = guarded
            .get(&Executable::NPM)
            .and_then(|npm| npm.parent())
            .map(Path::to_owned);
        let folders = beside_npm
            .into_iter()
            .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>());
        for tool in Executable::UNGATED {
            let mut files = folders.clone().map(|folder| folder.join(tool.name()));
            bare.extend(
                files
                    .find(|file| file.is_absolute() && file.is_file())
                    .map(|file| (tool, file)),
            );
        }
        let policy = vec!["--policy".into(), git.gate().join(POLICY).into()];
        Ok(Lab::new_in(
            &self.root,
            Tools {
                paths: bare,
                git_exec_path,
            },
            Guard::Installed(guarded),
        )?
        .with_gateway(own_binary()?, policy))
    }
}

/// A message for each tool that is newer than its newest grammar, and so may have unknown options.
fn too_new(lab: &Lab) -> Vec<String> {
    let newer = |program: Program| {
        let tool = Some(Executable::Gated(program)).filter(|tool| lab.has(*tool))?;
        let (found, newest) = (
            lab.version(tool).ok()?,
            grammars(program.tool())
                .last()?
                .version
                .parse::<Version>()
                .ok()?,
        );
        // npm's options are tied to its major version.
        let is_newer = if tool == Executable::NPM {
            found.0 > newest.0
        } else {
            found > newest
        };
        is_newer.then(|| {
            format!("{tool} {found} is newer than the newest grammar, {newest}; upgrade ai-sandbox")
        })
    };
    // The other tools' parser tries each reading of an option that it does not know.
    [Program::Git, Program::Gh, Program::Npm]
        .into_iter()
        .filter_map(newer)
        .collect()
}

fn show_progress(text: &str) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r\x1b[K{text}");
    }
}
