//! The Node stub that replaces npm's own entry scripts, which tools start as `node $npm_execpath`.

use std::fs;
use std::path::Path;

use ai_sandbox_shims::VERDICT_ONLY;
use serde_json::json;

const START: &str = "#!/usr/bin/env node\n// Put here by `ai-sandbox install`.";

/// The stub's source. The shim only gives its verdict, and npm then runs in this same node, with its options and signals.
pub(crate) fn text(shim: &Path, real: &Path) -> String {
    let [shim, real] = [shim, real].map(|path| json!(path.to_string_lossy()));
    format!(
        "{START}
const gate = require('child_process').spawnSync({shim}, process.argv.slice(2), {{
  stdio: ['ignore', 'ignore', 'inherit'],
  env: {{ ...process.env, {VERDICT_ONLY}: '1' }},
}})
if (gate.error) console.error(`ai-sandbox: error: cannot run the gate: ${{gate.error.message}}`)
if (gate.status !== 0) process.exit(gate.status || 125)
require({real})
"
    )
}

pub(crate) fn is_at(file: &Path) -> bool {
    file.extension() == Some("js".as_ref())
        && fs::read_to_string(file).is_ok_and(|text| text.starts_with(START))
}
