// NODE_OPTIONS loads this into every Node process. It judges a package manager that a version manager has put ahead of the gate.
"use strict";

const ENTRY = /\/(?:bin|dist)\/(npm|npx|pnpm|pnpx|yarn|yarnpkg|corepack)(?:-cli)?\.[cm]?js$/;

let script = "";
try {
  script = require("fs").realpathSync(process.argv[1]);
} catch {
  // node runs no script, or will report by itself that it is missing.
}
const name = ENTRY.exec(script)?.[1];
if (name && require("worker_threads").isMainThread) {
  require("./node.cjs").ask(`${__dirname}/tools/spare/${name}`, script);
}
