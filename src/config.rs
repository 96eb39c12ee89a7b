//! `ai-sandbox config`

use ai_sandbox_codegen::agents;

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
        Target::Claude => agents::claude,
        Target::Codex => agents::codex,
        Target::CodexRules => agents::codex_rules,
        Target::Opencode => agents::opencode,
        Target::Instructions => agents::instructions,
    };
    print(render(&args.policy.load()?).trim_end())?;
    Ok(0)
}
