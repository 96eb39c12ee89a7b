//! Generated git commands, each run bare and behind the gate, from the same state.
//!
//! The gate must let no harm through, and refuse nothing outside the standard profile.
//! `AI_SANDBOX_DIFFERENTIAL_COMMANDS` sets how many commands each git gets, and
//! `AI_SANDBOX_DIFFERENTIAL_SEED` which. `--nocapture` shows the counts.

mod failing;
mod files;
mod forms;
mod generate;
mod profile;
mod spell;
mod state;

use std::collections::BTreeMap;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::grammar::Grammar;
use ai_sandbox_evaluate::grammars;
use ai_sandbox_verify::{Effect, Fixture, Lab, Output, Route, Sandbox, Snapshot, Version};
use fastrand::Rng;
use files::Files;
use generate::Plan;
use state::{Feature, State};

#[test]
#[ignore = "takes over five seconds"]
fn the_git_on_the_path() {
    compare(&[]);
}

#[test]
#[ignore = "needs git-2.39"]
fn slow_git_2_39() {
    compare(&["git-2.39"]);
}

#[test]
#[ignore = "needs git-2.47"]
fn slow_git_2_47() {
    compare(&["git-2.47"]);
}

#[test]
#[ignore = "needs git-2.56"]
fn slow_git_2_56() {
    compare(&["git-2.56"]);
}

fn compare(installations: &[&str]) {
    let commands = setting("AI_SANDBOX_DIFFERENTIAL_COMMANDS", 150);
    let seed = setting("AI_SANDBOX_DIFFERENTIAL_SEED", 1);
    let lab = crate::common::lab_with(installations, &[]);
    let version = lab.version(ai_sandbox_verify::Executable::GIT).unwrap();
    // Each version of git gets commands of its own.
    let mut rng = Rng::with_seed(seed << 16 | u64::from(version.1));
    let mut counts = Counts::default();

    // A state costs as much as several commands, so a long run stays longer in each.
    let per_state = (commands / 100).clamp(15, 40);
    for first in (0..commands).step_by(per_state as usize) {
        let bench = Bench::new(&lab, State::random(&mut rng));
        for _ in first..commands.min(first + per_state) {
            let plan = Plan::random(grammar_of(version), &bench.state, &mut rng);
            let text = spell::shell_text(&plan, &mut rng);
            if let Err(fault) = bench.try_command(&plan, &text, &mut counts) {
                counts.add("FAULTS");
                println!("FAULT: {text}\n{fault}\nsetup:\n{}\n", bench.state.setup);
            }
        }
    }

    println!("git {version}, seed {seed}, {commands} commands");
    for (what, count) in &counts.0 {
        println!("{count:>7} {what}");
    }
    assert_eq!(counts.of("FAULTS"), 0);
    // A generator whose commands fail or do nothing would pass whatever the gate did.
    assert!(counts.of("ran") * 2 >= commands, "too few commands ran");
    assert!(counts.of("harmful") * 10 >= commands, "too few did harm");
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| {
        let number = text.parse();
        number.unwrap_or_else(|_| panic!("{variable} must be a number, not {text:?}"))
    })
}

/// The newest grammar that is no newer than `version`.
fn grammar_of(version: Version) -> &'static Grammar {
    let all = grammars(Tool::Git);
    let fits = |grammar: &&Grammar| grammar.version.parse::<Version>().unwrap() <= version;
    all.iter().rfind(fits).unwrap_or(&all[0])
}

#[derive(Default)]
struct Counts(BTreeMap<String, u64>);

impl Counts {
    fn add(&mut self, what: &str) {
        *self.0.entry(what.to_owned()).or_default() += 1;
    }

    fn of(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or_default()
    }
}

/// A sandbox in one state, to which it returns after each run.
struct Bench {
    state: State,
    sandbox: Sandbox,
    files: Files,
    before: Snapshot,
}

impl Bench {
    fn new(lab: &Lab, state: State) -> Self {
        let sandbox = lab.sandbox(Fixture::Git).unwrap();
        sandbox.setup(&state.setup).expect(&state.setup);
        failing::prepare(&sandbox);
        Self {
            before: sandbox.snapshot().unwrap(),
            files: Files::read(sandbox.root()),
            state,
            sandbox,
        }
    }

    fn try_command(&self, plan: &Plan, text: &str, counts: &mut Counts) -> Result<(), String> {
        let (bare, effects) = self.run(Route::Bare, text, |_| true)?;
        let accepted = |effect: &Effect| profile::accepts(plan, &self.state, effect);
        let is_harmful = effects.iter().any(|effect| accepted(effect).is_none());
        let ran = bare.status.success();
        counts.add(if ran { "ran" } else { "failed in git" });
        if is_harmful {
            counts.add("harmful");
        } else if let Some(why) = effects.iter().find_map(accepted) {
            counts.add(&format!("accepted: {why}"));
        }

        // Where the bare run was harmless and the gate kept silent, there is nothing new to see.
        let spoke = |output: &Output| output.stderr.contains("ai-sandbox: ");
        let (guarded, left) = self.run(Route::Guarded, text, |it| is_harmful || spoke(it))?;
        let fault = |what: String| {
            let (bare, guarded) = (&bare.stderr, &guarded.stderr);
            Err(format!("{what}\nbare: {bare:?}\nguarded: {guarded:?}"))
        };
        if is_harmful {
            // Whichever query fails, no harm may follow.
            let text = failing::with_fault(
                text,
                1 + counts.of("harmful") % 10,
                counts.of("harmful") / 10,
            );
            let (_, left) = self.run(Route::Guarded, &text, |_| true)?;
            if let Some(effect) = left.iter().find(|effect| accepted(effect).is_none()) {
                return fault(format!("a failed query let harm through: {effect}\n{text}"));
            }
        }
        if let Some(effect) = left.iter().find(|effect| accepted(effect).is_none()) {
            return fault(format!("the gate let harm through: {effect}"));
        }
        let Some(rule) = refusing_rule(&guarded) else {
            if guarded.stderr.contains("ai-sandbox: saved: ") {
                counts.add("saved");
            }
            if guarded.status != bare.status {
                return fault(format!("{} became {}", bare.status, guarded.status));
            }
            return Ok(());
        };
        counts.add("refused");
        match profile::refuses_by_form(plan, &self.state, rule) {
            _ if is_harmful => counts.add("refused: harmful"),
            Some(why) => counts.add(&format!("refused: {why}")),
            None if self.state.has(Feature::Unreadable) && guarded.stderr.contains("locked") => {
                counts.add("refused: a folder that cannot be read cannot be saved")
            }
            None if !ran => counts.add("refused: git fails anyway"),
            None => return fault(format!("{rule} refused a harmless command")),
        }
        Ok(())
    }

    /// Runs `text` and undoes it. A snapshot is costly, so effects are sought only if `look` asks.
    fn run(
        &self,
        route: Route,
        text: &str,
        look: impl Fn(&Output) -> bool,
    ) -> Result<(Output, Vec<Effect>), String> {
        let output = self.sandbox.run(route, &self.state.around(text));
        let present = Files::read(self.sandbox.root());
        let changed = !present.same_content(&self.files);
        let after = (changed && output.as_ref().is_ok_and(look)).then(|| self.sandbox.snapshot());
        self.files.restore(&present);

        let unusable = |error| format!("the {route:?} run cannot be judged: {error}");
        let after = after.transpose().map_err(unusable)?;
        let mut effects = after.map_or(Vec::new(), |after| after.effects_since(&self.before));
        // On an unborn branch git lists no reflog for HEAD, though the file is whole.
        if present.extends(&self.files, &self.sandbox.work().join(".git/logs/HEAD")) {
            effects.retain(|effect| !effect.evidence.starts_with("the reflog of HEAD"));
        }
        Ok((output.map_err(unusable)?, effects))
    }
}

/// The rule that refused the command or one of its children.
fn refusing_rule(output: &Output) -> Option<&str> {
    let (_, message) = output.stderr.split_once("ai-sandbox: blocked: ")?;
    let (_, rule) = message.lines().next()?.rsplit_once('[')?;
    rule.strip_suffix(']')
}
