// Lets a package manager that is a Node script ask its shim for a verdict, and then go on in the same process.
"use strict";

/**
 * Ends the process if the shim refuses this command. Returns the tool's own script.
 * @param {string} shim
 * @param {string} [script] The tool's own script, if the shim has no record of it.
 * @returns {string}
 */
exports.ask = (shim, script = "recorded") => {
  const gate = require("child_process").spawnSync(shim, process.argv.slice(2), {
    stdio: ["ignore", "pipe", "inherit"],
    env: { ...process.env, AI_SANDBOX_VERDICT_ONLY: script },
  });
  if (gate.error) console.error(`ai-sandbox: error: cannot run the gate: ${gate.error.message}`);
  if (gate.status !== 0) process.exit(gate.status || 125);
  const answer = JSON.parse(gate.stdout.toString());
  Object.assign(process.env, answer.variables);
  return answer.script;
};
