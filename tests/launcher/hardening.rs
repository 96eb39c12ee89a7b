//! Each default, as it is seen from inside the container.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::{fs, thread};

use crate::common::Ran;
use crate::project::{Engine, OWNER, Project};

with_each_engine!(defaults, options);

/// Prints `name=value` lines. Limits are in one place under cgroups v2, and in another under v1.
pub const FACTS: &str = r#"
    fact() { name=$1; shift; echo "$name=$(echo $*)"; }
    status() { sed -n "s/^$1://p" /proc/self/status; }
    options() { awk -v at="$1" '$2 == at { print $3 "," $4 }' /proc/mounts | tail -1 | tr , '\n' | grep -xE "$2"; }
    limit() { (cd /sys/fs/cgroup && cat "$@" 2>/dev/null); }
    fact user "$(id -u):$(id -G)"
    fact folder "$PWD" $(touch made && echo writable)
    fact capabilities $(status 'Cap[A-Za-z]*' | sort -u)
    fact no-new-privileges $(status NoNewPrivs)
    fact root $(options / 'ro|rw')
    fact tmp $(options /tmp 'tmpfs|rw|nosuid|nodev|noexec')
    fact policy $(options /etc/ai-sandbox/policy.toml 'ro|rw')
    fact home "$HOME" $(touch ~/made && echo writable)
    fact writable $(awk '$3 != "tmpfs" && $4 ~ /^rw/ && $2 !~ "^/(proc|dev|sys)" { print $2 }' /proc/mounts |
        while read -r at; do at=$(printf %b "$at"); test -w "$at" && echo "$at"; done | sort)
    fact memory $(limit memory.max memory/memory.limit_in_bytes)
    fact cpus $(limit cpu.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us | xargs | awk '{ print $1 / $2 }')
    fact pids $(limit pids.max pids/pids.max)
    fact variables $(env | grep -c of-the-host)
    discard() (cd "$1" && git init -q repo && cd repo && touch work && git clean -fdq 2>/dev/null; echo $?)
    fact discard-in-workspace $(discard "$PWD")
    fact discard-in-tmp $(discard /tmp)
"#;

/// Engines like to pass the last two in.
pub const HOST_VARIABLES: [(&str, &str); 3] = [
    ("SECRET", "of-the-host"),
    ("ftp_proxy", "http://of-the-host.invalid"),
    ("NO_PROXY", "of-the-host.invalid"),
];

fn facts(output: &str) -> BTreeMap<&str, &str> {
    output
        .lines()
        .filter_map(|line| line.split_once('='))
        .collect()
}

/// `workspace` is where the project's folder should be inside.
#[track_caller]
pub fn assert_defaults(project: &Project, workspace: &str, output: &str) {
    let cpus = thread::available_parallelism()
        .unwrap()
        .get()
        .min(4)
        .to_string();
    let expected = [
        ("user", "1234:1234"),
        ("folder", &format!("{workspace} writable")),
        ("capabilities", "0000000000000000"),
        ("no-new-privileges", "1"),
        ("root", "ro"),
        ("tmp", "tmpfs rw nosuid nodev"),
        ("policy", "ro"),
        ("home", "/home/sandbox writable"),
        ("writable", &format!("/home/sandbox {workspace}")),
        ("memory", "8589934592"),
        ("cpus", &cpus),
        ("pids", "2048"),
        ("variables", "0"),
        ("discard-in-workspace", "126"),
        ("discard-in-tmp", "0"),
    ];
    assert_eq!(facts(output), expected.into());
    assert_eq!(
        fs::metadata(project.folder.join("made")).unwrap().uid(),
        OWNER
    );
}

fn defaults(engine: Engine) {
    let project = Project::new(engine);
    // The docker client has proxy settings of its own to pass in.
    fs::create_dir(project.path("home/.docker")).unwrap();
    let proxies = r#"{"proxies": {"default": {"ftpProxy": "http://of-the-host.invalid", "allProxy": "http://of-the-host.invalid"}}}"#;
    fs::write(project.path("home/.docker/config.json"), proxies).unwrap();
    let ran = Ran::of(
        project
            .run(&[])
            .envs(HOST_VARIABLES)
            .args(["sh", "-c", FACTS]),
    );
    assert!(
        ran.stderr.starts_with("ai-sandbox: this run had 1 refusal"),
        "{ran:#?}"
    );
    assert_defaults(&project, project.folder.to_str().unwrap(), &ran.succeeded());
    project.assert_nothing_is_left();
}

fn options(engine: Engine) {
    let project = Project::new(engine);
    project.write(
        ".env",
        "export FIRST=hush-1 # note\r\nLATER=old\r\nLINES=\"hush-2\r\n b\"\r\n",
    );
    project.write("more.env", "LATER='hush-3 $HOME #'\nPADDED=' hush-4 '\n");
    let shared = project.path("home").join(engine.awkward_name());
    fs::create_dir(&shared).unwrap();
    fs::write(shared.join("note"), "shared\n").unwrap();
    let volume = format!("--volume={}:/mnt/a b:ro", shared.display());
    let options = [
        "--network=none",
        "--memory=300m",
        "--cpus=0.5",
        "--pids=99",
        "--env-file=.env",
        "--env-file=more.env",
        "--env=NAMED",
        "--env=GIVEN=hush-6",
        &volume,
    ];
    let text = format!(
        r#"printf '<%s>' "$FIRST" "$LINES" "$LATER" "$PADDED" "$NAMED" "$GIVEN"; echo
        cat '/mnt/a b/note'; ls /sys/class/net; grep -c ' /mnt/a.040b [^ ]* ro' /proc/mounts
        echo A=1 >>.env; rm .env || echo kept
        {FACTS}"#
    );
    let output = Ran::of(
        project
            .run(&options)
            .env("NAMED", "hush-5")
            .args(["sh", "-c", &text]),
    )
    .succeeded();
    let start =
        "<hush-1><hush-2\n b><hush-3 $HOME #>< hush-4 ><hush-5><hush-6>\nshared\nlo\n1\nkept\n";
    assert!(output.starts_with(start), "{output}");
    assert_eq!(
        ["memory", "cpus", "pids"].map(|name| facts(&output)[name]),
        ["314572800", "0.5", "99"]
    );
    let calls = project.calls();
    assert!(
        calls.contains("--pids-limit=99") && !calls.contains("hush"),
        "{calls}"
    );
}

#[test]
#[ignore = "needs root and podman"]
fn an_extra_certificate_is_trusted() {
    let project = Project::new(Engine::Podman);
    let clients = r#"
        openssl s_server -quiet -www -accept 127.0.0.1:4433 -cert ca.pem -key key.pem >/dev/null 2>&1 &
        until ss -ltn | grep -q 4433; do sleep 0.1; done
        curl -so /dev/null https://localhost:4433 && echo curl
        git ls-remote https://localhost:4433 2>&1 | grep -q certificate || echo git
        node -e 'https.get("https://localhost:4433", { family: 4 }, () => process.exit())' 2>/dev/null && echo node
        true"#;
    let make =
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key.pem -out ca.pem";
    assert_eq!(
        project
            .sh(&["--network=none"], &format!("{make}{clients}"))
            .succeeded(),
        ""
    );
    let trusting = project.sh(
        &["--network=none", "--ca-cert=ca.pem", "--show=key.pem"],
        clients,
    );
    assert_eq!(trusting.succeeded(), "curl\ngit\nnode\n");
    project
        .sh(&["--ca-cert=key.pem"], "true")
        .was_an_error("it holds a private key");
}

#[test]
#[ignore = "needs root and podman"]
fn the_reference_image_is_built_on_first_use_and_verify_passes_in_it() {
    let project = Project::new(Engine::Podman);
    // A policy that no earlier image has.
    project.write(
        "policy.toml",
        &format!("protected_branches = [\"{}\"]", fastrand::u64(..)),
    );
    let start = [
        "run",
        "--base",
        &project.image,
        "--agent=none",
        "--policy=policy.toml",
    ];
    let run = |rest: &[&str]| project.ai_sandbox(&[&start, rest].concat());
    let first = run(&["--", "sh", "-c", crate::compose::VERIFY]);
    assert!(first.stderr.contains("building the image"), "{first:#?}");
    crate::compose::assert_verified(&first.succeeded());
    let second = run(&["--network=none", "--", "cat", "/etc/ai-sandbox/policy.toml"]);
    assert_eq!(second.stderr, "");
    assert!(second.succeeded().contains("protected_branches"));
}
