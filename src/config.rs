//! `ai-sandbox config`

use ai_sandbox_codegen::agents::Configs;
use ai_sandbox_shims::grammars;

use crate::cli::{Outcome, PolicyArg, print};

#[derive(clap::Args)]
pub struct Args {
    target: Target,
    #[command(flatten)]
    policy: PolicyArg,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// For /etc/claude-code/managed-settings.d/ai-sandbox.json, or `claude --settings`
    Claude,
    /// For /etc/codex/requirements.toml
    Codex,
    /// The same rules for ~/.codex/rules/ai-sandbox.rules, without the instructions
    CodexRules,
    /// For /etc/opencode/opencode.json
    Opencode,
    /// For /etc/ai-sandbox/instructions.md, or any AGENTS.md
    Instructions,
}

pub fn run(args: Args) -> Outcome {
    let render = match args.target {
        Target::Claude => Configs::claude,
        Target::Codex => Configs::codex,
        Target::CodexRules => Configs::codex_rules,
        Target::Opencode => Configs::opencode,
        Target::Instructions => Configs::instructions,
    };
    let configs = Configs::new(&args.policy.load()?, grammars);
    print(render(&configs).trim_end())?;
    Ok(0)
}
