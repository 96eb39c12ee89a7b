//! Times the gate against the bare tool, the floor and other guards. `scripts/benchmark` builds them and runs this.
//!
//! Contenders take turns in a shuffled order, so that a change in the machine's load hits all alike.

use std::env;
use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const POLICY: &str = include_str!("policy.toml");
const HOOK_REQUEST: &str = r#"{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"git rev-parse HEAD"}}"#;

struct Bench {
    /// Holds `ai-sandbox`, `installed/ai-sandbox`, `floor`, `agentic-git/git`, `cc-safety-net` and `instant`, which only exits.
    contenders: PathBuf,
    home: tempfile::TempDir,
    git: PathBuf,
    /// The gate's folder of shims.
    gate: PathBuf,
}

struct Contender {
    name: &'static str,
    command: Command,
    input: Option<PathBuf>,
    /// Runs before each round, and is not timed.
    preparation: Option<Command>,
    status: i32,
    times: Vec<Duration>,
}

fn main() -> Result<()> {
    let [_, contenders, git] = &env::args_os().map(PathBuf::from).collect::<Vec<_>>()[..] else {
        return Err("run this through scripts/benchmark".into());
    };
    let mut bench = Bench {
        contenders: contenders.clone(),
        home: tempfile::tempdir()?,
        git: git.clone(),
        gate: PathBuf::new(),
    };
    fs::write(bench.home.path().join("policy.toml"), POLICY)?;
    bench.gate = bench.gate_of("ai-sandbox")?;
    bench.repository("small", 20, 1)?;
    bench.pass_through()?;
    bench.other_tools()?;
    bench.decisions()?;
    bench.growth()?;
    let peak = |command: &str| {
        let gate = bench.gate.display();
        let text = format!("/usr/bin/time -f %M {gate}/{command} 2>&1 | tail -n 1");
        bench.shell("small", &text)
    };
    println!(
        "\npeak memory of the shim, in KiB: {} passing through, {} refusing",
        peak("gh pr list")?.trim(),
        peak("git push -f")?.trim()
    );
    let size = fs::metadata(contenders.join("ai-sandbox"))?.len();
    println!("size of the binary, in bytes: {size}");
    Ok(())
}

impl Bench {
    /// The folder of shims of one of the contenders' builds.
    fn gate_of(&self, binary: &str) -> Result<PathBuf> {
        let binary = self.contenders.join(binary);
        let text =
            format!("{binary:?} exec --policy policy.toml -- sh -c 'dirname $(command -v git)'");
        Ok(self.shell(".", &text)?.trim().into())
    }

    fn pass_through(&self) -> Result<()> {
        let (words, own) = ("rev-parse HEAD", |name: &str| self.contenders.join(name));
        let run = |name, program: PathBuf| self.contender(name, &program, "small", words);
        let floor = vec![
            run("floor", own("floor")),
            run("bare", self.git.clone()),
            run("ai-sandbox", self.gate.join("git")),
            run(
                "cargo install's",
                self.gate_of("installed/ai-sandbox")?.join("git"),
            ),
            run("agentic-git", own("agentic-git/git")),
        ];
        race("git rev-parse HEAD", 3000, floor)?;

        let request = self.home.path().join("request.json");
        fs::write(&request, HOOK_REQUEST)?;
        let (name, program) = ("cc-safety-net, the hook alone", own("cc-safety-net"));
        let mut hook = self.contender(name, &program, "small", "hook --claude-code");
        hook.input = Some(request);
        let gated = run("ai-sandbox", self.gate.join("git"));
        let contenders = vec![run("floor", own("floor")), gated, hook];
        race("the same, with a guard that is a hook", 30, contenders)
    }

    fn other_tools(&self) -> Result<()> {
        let own = |name: &str| self.contenders.join(name);
        // The real ones take a hundred times longer than what is measured, so `instant` stands in.
        let commands = [
            "gh pr list",
            "npm install --save-dev left",
            "pnpm install --save-dev left",
            "yarn add --dev left",
            "bun install --dev left",
            "cargo build --release",
            "uv sync --frozen",
        ];
        let mut contenders = vec![self.contender("bare", &own("instant"), "small", "")];
        for command in commands {
            let (tool, words) = command.split_once(' ').unwrap_or((command, ""));
            contenders.push(self.contender(command, &self.gate.join(tool), "small", words));
        }
        race("the other tools", 2000, contenders)?;

        let bare = self.contender("bare", &own("instant"), ".", "");
        let words = "exec --policy policy.toml -- instant";
        let exec = self.contender("ai-sandbox exec", &own("ai-sandbox"), ".", words);
        race("a warm exec", 300, vec![bare, exec])
    }

    fn decisions(&self) -> Result<()> {
        let bare = self.contender("bare git --version", &self.git, "small", "--version");
        let shim = self.gate.join("git");
        let mut refusal = self.contender("git push -f, refused", &shim, "small", "push -f");
        refusal.status = 126;
        let title = "a refusal, with its targets resolved";
        race(title, 1000, vec![bare, refusal])?;
        for words in ["push -q", "reset -q --hard", "restore .", "clean -qfd"] {
            self.both_ways("20 files", "small", words, 200)?;
        }
        let commit = "echo $$ >d2/f2; git commit -qam Change";
        self.after(Some(commit), "one new commit", "small", "push -q", 100)?;
        for (words, preparation) in [
            ("restore d1/f1", "echo $$ >d1/f1"),
            ("stash drop -q", "echo $$ >d1/f1; git stash -q"),
            (
                "branch -qD side",
                "git branch side $(git commit-tree -m $$ HEAD^{tree})",
            ),
        ] {
            self.after(Some(preparation), "saved first", "small", words, 100)?;
        }
        Ok(())
    }

    fn growth(&self) -> Result<()> {
        for (name, files, refs) in [
            ("files-5k", 5000, 1),
            ("files-50k", 50_000, 1),
            ("refs-1k", 20, 1000),
            ("refs-10k", 20, 10_000),
        ] {
            self.repository(name, files, refs)?;
        }
        for name in ["files-5k", "files-50k"] {
            let status = self.contender("bare git status", &self.git, name, "status");
            let reset = |label, git: &Path| self.contender(label, git, name, "reset -q --hard");
            let bare = reset("bare", &self.git);
            let gated = reset("ai-sandbox", &self.gate.join("git"));
            let title = format!("git reset --hard, {name}");
            race(&title, 20, vec![bare, gated, status])?;
        }
        for name in ["refs-1k", "refs-10k"] {
            self.both_ways(name, name, "push -q", 30)?;
        }
        for count in [100, 1000] {
            let path = |number| format!("d{}/f{number}", number % 100);
            let paths = Vec::from_iter((1..=count).map(path)).join(" ");
            let words = format!("restore {paths}");
            let edit = format!("for f in {paths}; do echo $$ $f >$f; done");
            self.both_ways(&format!("{count} paths"), "files-5k", &words, 20)?;
            let case = format!("{count} paths, saved first");
            self.after(Some(&edit), &case, "files-5k", &words, 10)?;
            // git reads a file that is as new as the index each time.
            self.shell("files-5k", "sleep 1; git status")?;
        }
        Ok(())
    }

    fn both_ways(&self, case: &str, folder: &str, words: &str, rounds: usize) -> Result<()> {
        self.after(None, case, folder, words, rounds)
    }

    /// Both ways, each time after some shell text.
    fn after(
        &self,
        preparation: Option<&str>,
        case: &str,
        folder: &str,
        words: &str,
        rounds: usize,
    ) -> Result<()> {
        let title = format!("git {}, {case}", words.split(' ').next().unwrap_or(words));
        let lane = |name, git: &Path| Contender {
            preparation: preparation.map(|text| self.script(folder, text)),
            ..self.contender(name, git, folder, words)
        };
        let gated = lane("ai-sandbox", &self.gate.join("git"));
        race(&title, rounds, vec![lane("bare", &self.git), gated])
    }

    /// A clean clone on a pushed branch.
    fn repository(&self, name: &str, files: usize, refs: usize) -> Result<()> {
        let text = format!(
            "git init -q --bare {name}.git; git init -q -b topic {name}; cd {name}
            git config user.name Benchmark; git config user.email benchmark@example.invalid; git config gc.auto 0
            seq -f d%g 0 99 | xargs mkdir; for n in $(seq {files}); do echo $n >d$((n % 100))/f$n; done
            sleep 1; git add .; git commit -qm files; git repack -qad
            seq -f \"create refs/heads/b%g $(git rev-parse HEAD)\" {refs} | git update-ref --stdin
            git remote add origin ../{name}.git; git push -q --all origin; git branch -qu origin/topic
            git pack-refs --all; git -C ../{name}.git pack-refs --all; git clean -qfd"
        );
        self.shell(".", &text).map(drop)
    }

    fn shell(&self, folder: &str, text: &str) -> Result<String> {
        let mut script = self.script(folder, text);
        let output = script.stderr(Stdio::inherit()).output()?;
        if !output.status.success() {
            return Err(format!("this failed: {text}").into());
        }
        Ok(String::from_utf8(output.stdout)?)
    }

    fn script(&self, folder: &str, text: &str) -> Command {
        let mut command = self.command("/bin/sh".as_ref(), folder);
        command.args(["-ec", text]);
        command
    }

    fn command(&self, program: &Path, folder: &str) -> Command {
        let mut folders = vec![self.contenders.clone()];
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        let mut command = Command::new(program);
        command
            .current_dir(self.home.path().join(folder))
            .env_clear()
            .env("HOME", self.home.path())
            .env("PATH", env::join_paths(folders).unwrap_or_default())
            .env("AGENTIC_GIT_REAL_GIT", &self.git);
        command
    }

    fn contender(
        &self,
        name: &'static str,
        program: &Path,
        folder: &str,
        words: &str,
    ) -> Contender {
        let mut command = self.command(program, folder);
        command
            .args(words.split_whitespace())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Contender {
            name,
            command,
            input: None,
            preparation: None,
            status: 0,
            times: Vec::new(),
        }
    }
}

/// Prints each median, and how it compares with the first.
fn race(title: &str, rounds: usize, mut contenders: Vec<Contender>) -> Result<()> {
    let mut order = Vec::from_iter(0..contenders.len());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..rounds {
        random.shuffle(&mut order);
        for &lane in &order {
            let contender = &mut contenders[lane];
            if let Some(input) = &contender.input {
                contender.command.stdin(File::open(input)?);
            }
            if let Some(preparation) = &mut contender.preparation
                && !preparation.status()?.success()
            {
                return Err(format!("{title}: the preparation failed").into());
            }
            let start = Instant::now();
            let ended = contender.command.status()?;
            contender.times.push(start.elapsed());
            if ended.code() != Some(contender.status) {
                return Err(format!("{title}: {} ended with {ended}", contender.name).into());
            }
        }
    }
    println!("\n{title} (median of {rounds})");
    let mut first = None;
    for Contender { name, times, .. } in &mut contenders {
        times.sort();
        let median = times[rounds / 2].as_secs_f64() * 1000.0;
        let base = *first.get_or_insert(median);
        let (ratio, extra) = (median / base, median - base);
        println!("  {name:<30} {median:>9.3} ms {ratio:>7.2}x {extra:>+9.3} ms");
    }
    Ok(())
}
