//! Gemini CLI turns git's hooks and system config off for every shell command, whatever the model asks for.
//!
//! Refusing each such commit would leave the agent no way to work, and allowing it would skip the hooks. So both are turned
//! back on.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::execute::execute;
use crate::gate::SANDBOX_GIT_CONFIG;

/// Starts `program` again without those settings. Returns if there are none.
pub fn restart_with_hooks(program: &Path, argv0: &OsStr, args: &[OsString]) {
    let is_gemini = |number: &u8| {
        let part = |part| env::var_os(format!("GIT_CONFIG_{part}_{number}"));
        part("KEY").is_some_and(|key| key == "core.hooksPath")
            && part("VALUE").is_some_and(|value| value.is_empty())
    };
    if env::var_os("GEMINI_CLI").is_none() {
        return;
    }
    let count = env::var("GIT_CONFIG_COUNT").unwrap_or_default();
    let Some(number) = (0..count.parse().unwrap_or(0)).find(is_gemini) else {
        return;
    };
    let key = format!("GIT_CONFIG_KEY_{number}");
    // Under `run` the first has the person's name. A key that git does not know keeps the numbering intact.
    let system = [SANDBOX_GIT_CONFIG, "/etc/gitconfig"]
        .into_iter()
        .find(|file| Path::new(file).exists());
    let mut variables = vec![
        (key.as_str(), "ai-sandbox.ignored".into()),
        ("GIT_CONFIG_NOSYSTEM", "0".into()),
    ];
    variables.extend(system.map(|file| ("GIT_CONFIG_SYSTEM", file.into())));
    // If this fails, the command is judged as it is.
    let _ = execute(program, argv0, args, &variables);
}
