//! The gate as `install` leaves it, in real containers.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;
mod images;
mod install;
mod verify;

use std::path::Path;

use common::containers::{Container, Podman};
use common::manual::CHECKOUT;
use common::{BINARY, Ran};
use serde_json::Value;

const ROOT: &str = "0:0";
const USER: &str = "1000:1000";
const HARDENED: &[&str] = &[
    "--read-only",
    "--read-only-tmpfs=false",
    "--tmpfs=/tmp:exec,mode=1777",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
];

/// A Debian container with no gate yet, and the binary under test at `/mnt/ai-sandbox`.
fn ungated<'a>(podman: &'a Podman, options: &[&str]) -> Container<'a> {
    let binary = mount(BINARY.as_ref(), "/mnt/ai-sandbox");
    let options = [&[&binary, "--tmpfs=/tmp:exec,mode=1777"], options].concat();
    podman.start(&podman.debian(), &options)
}

fn mount(source: &Path, target: &str) -> String {
    format!("--volume={}:{target}:ro", source.display())
}

/// What `verify --format json` found, in a run that passed.
struct Proof(Vec<Value>);

impl Proof {
    #[track_caller]
    fn of(ran: Ran) -> Self {
        let report: Value =
            serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
        assert_eq!(report["gate"], "the installed gate");
        let proof = Self(report["results"].as_array().unwrap().clone());
        let failed = proof.with("failed");
        assert!(failed.is_empty(), "{failed:#?}");
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        proof
    }

    fn with(&self, status: &str) -> Vec<&Value> {
        self.0
            .iter()
            .filter(|result| result["status"] == status)
            .collect()
    }

    /// A run passes even if it skips everything, so a test names what must have been tried.
    #[track_caller]
    fn includes(&self, ids: &[&str]) {
        let passed = self.with("passed");
        for id in ids {
            assert!(
                passed.iter().any(|result| result["id"] == *id),
                "{id} did not pass: {:#?}",
                self.with("skipped")
            );
        }
    }
}
