//! `init --kubernetes`, and what it writes on a real cluster.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::{Cluster, IMAGE};
use crate::common::containers::Podman;
use crate::common::{BINARY, Ran};
use crate::hosts;
use crate::servers::{FORGE, Servers};

const GATEWAY: &str = "deployment/ai-sandbox-gateway";
const JOB: &str = "job/ai-sandbox-agent";

fn init(project: &TempDir, arguments: &[&str]) -> Ran {
    let mut init = Command::new(BINARY);
    init.env_clear()
        .env("GH_TOKEN", "made-up-token-value")
        .env("PLAIN", "made-up-plain-value")
        .current_dir(project);
    Ran::of(init.args(["init", "--kubernetes"]).args(arguments))
}

#[test]
fn the_base_has_no_secret_and_nothing_of_this_machine() {
    let project = TempDir::new().unwrap();
    let arguments = "--repository=https://github.com/acme/app.git --image=agent:1 --secret=GH_TOKEN --count=3 -- claude -p yes";
    let arguments = Vec::from_iter(arguments.split(' '));
    init(&project, &arguments).succeeded();
    let folder = project.path().join(".ai-sandbox/kubernetes");
    for file in fs::read_dir(&folder).unwrap().flatten() {
        let text = fs::read_to_string(file.path()).unwrap();
        assert!(
            !text.contains("made-up") && !text.contains(project.path().to_str().unwrap()),
            "{text}"
        );
        assert_eq!(
            text.contains("secretKeyRef"),
            file.file_name() == "gateway.yaml",
            "{text}"
        );
    }
    assert!(
        fs::read_to_string(folder.join("gateway.yaml"))
            .unwrap()
            .contains("--allow-host=api.anthropic.com")
    );
    assert!(!init(&project, &arguments).succeeded().contains("wrote"));
    fs::write(folder.join("agents.yaml"), "edited").unwrap();
    assert!(
        init(&project, &arguments)
            .stderr
            .contains("agents.yaml exists already")
    );
}

#[test]
fn options_that_a_fleet_cannot_honour_are_refused_with_the_cause() {
    let project = TempDir::new().unwrap();
    fs::write(project.path().join("strict.toml"), "profile = 'strict'").unwrap();
    fs::write(
        project.path().join("listed.toml"),
        "repositories = ['github.com/acme/other']",
    )
    .unwrap();
    let usual = "https://github.com/acme/app";
    for (repository, option, cause) in [
        ("git@github.com:acme/app", "--count=1", "expected a URL"),
        (
            "https://me:made-up@github.com/acme/app",
            "--count=1",
            "with no login",
        ),
        (
            "https://forge.test/acme/app",
            "--count=1",
            "no --secret is for its host",
        ),
        (usual, "--policy=strict.toml", "refuses every push"),
        (usual, "--policy=listed.toml", "refuses every push"),
        (usual, "--name=My_Fleet", "small letters"),
        (usual, "--network=none", "through the gateway"),
        (usual, "--volume=cache:/cache", "in an overlay"),
        (usual, "--env=PLAIN", "written into the manifests"),
        (
            usual,
            "--env=NPM_TOKEN=made-up",
            "written into the manifests",
        ),
        (
            usual,
            "--env-file=strict.toml",
            "written into the manifests",
        ),
        (
            usual,
            "--upstream-proxy=http://me:made-up@proxy.test",
            "its login would be written",
        ),
        (
            usual,
            "--env=URL=https://me:made-up-token-value@a.test",
            "would give it away",
        ),
        (usual, "--memory=lots", "expected a size"),
        (usual, "--cpus=0", "expected a number"),
    ] {
        let ran = init(
            &project,
            &[
                "--repository",
                repository,
                "--image=agent:1",
                "--secret=GH_TOKEN",
                option,
                "--",
                "true",
            ],
        );
        assert!(
            ran.code == Some(125) && ran.stderr.contains(cause) && !ran.stderr.contains("made-up"),
            "{option}: {ran:#?}"
        );
        assert!(!project.path().join(".ai-sandbox").exists());
    }
}

struct Fleet {
    cluster: Cluster,
    servers: Servers,
    project: TempDir,
}

impl Fleet {
    fn start() -> Self {
        let podman = Podman::new();
        let servers = Servers::start();
        let cluster = Cluster::start(&podman);
        let secrets = servers
            .tokens()
            .map(|(name, value)| format!("--from-literal={name}={value}"));
        cluster
            .kubectl(&[
                "create",
                "secret",
                "generic",
                "ai-sandbox-gateway",
                &secrets[0],
                &secrets[1],
            ])
            .succeeded();
        Self {
            cluster,
            servers,
            project: TempDir::new().unwrap(),
        }
    }

    /// Replaces the Job. The server checks every field, and Pod Security's warnings count as errors.
    fn apply(&self, options: &[&str], script: &str) {
        let fixed = format!(
            "--force --repository=https://{FORGE}/acme/lantern.git --image={IMAGE} --memory=512m --cpus=1"
        );
        let servers = self.servers.options();
        let arguments = fixed
            .split(' ')
            .chain(servers.iter().map(String::as_str))
            .chain(options.iter().copied());
        init(
            &self.project,
            &Vec::from_iter(arguments.chain(["--", "sh", "-c", script])),
        )
        .succeeded();
        self.cluster
            .kubectl(&["delete", JOB, "--ignore-not-found", "--cascade=foreground"])
            .succeeded();
        let base = self.project.path().join(".ai-sandbox/kubernetes");
        self.cluster
            .kubectl(&[
                "apply",
                "--validate=strict",
                "--warnings-as-errors",
                "-k",
                base.to_str().unwrap(),
            ])
            .succeeded();
    }

    /// The agents' pods, by index.
    fn agents(&self) -> Vec<Value> {
        let mut pods = self.cluster.get("pods");
        pods.retain(|pod| pod["metadata"]["labels"]["app.kubernetes.io/component"] == "agent");
        pods
    }

    fn name(&self, index: usize) -> String {
        self.agents()[index]["metadata"]["name"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    fn log(&self, index: usize) -> String {
        self.cluster.kubectl(&["logs", &self.name(index)]).stdout
    }

    fn exit_codes(&self) -> Vec<i64> {
        let code = |pod: &Value| {
            pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64()
        };
        self.agents().iter().filter_map(code).collect()
    }

    fn wait_for_logs(&self, text: &str, count: usize) {
        let logs = || {
            self.cluster
                .kubectl(&[
                    "logs",
                    "--tail=-1",
                    "--selector=app.kubernetes.io/component=agent",
                ])
                .stdout
        };
        self.cluster
            .wait_until(text, || logs().matches(text).count() >= count);
    }

    fn in_gateway(&self, text: &str) -> String {
        self.cluster
            .kubectl(&["exec", GATEWAY, "--", "sh", "-ec", text])
            .succeeded()
    }

    /// The gateway's peak memory in kB, and the processor time that it has used in ms.
    fn usage(&self) -> [u64; 2] {
        let text = self.in_gateway("awk '/VmHWM/ { print $2 }' /proc/1/status; awk '{ print ($14 + $15) * 10 }' /proc/1/stat");
        Vec::from_iter(text.lines().map(|number| number.parse().unwrap()))
            .try_into()
            .unwrap()
    }
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_a_fleet_works_through_one_gateway_and_loses_nothing() {
    let fleet = Fleet::start();
    let Fleet {
        cluster, servers, ..
    } = &fleet;
    let main = servers.git("rev-parse main");

    fleet.apply(&[], "echo started");
    cluster.wait_until("the pod stops", || fleet.exit_codes() == [125]);
    let log = fleet.log(0);
    assert!(
        log.contains("does not enforce") && !log.lines().any(|line| line == "started"),
        "{log}"
    );
    let timing = "curl -sS -o /dev/null -w '%{time_total}\\n' \"$@\" 'https://forge.test:3443/api/healthz?[1-201]' | sort | sed -n 101p";
    let script = format!(
        "median() {{ {timing}; }}; echo median seconds: $(median) through the gateway, $(median --noproxy '*' --resolve {FORGE}:198.51.100.1) direct"
    );
    fleet.apply(&["--allow-open-network"], &script);
    cluster.wait_until("the pod runs", || fleet.exit_codes() == [0]);
    let log = fleet.log(0);
    assert!(
        log.contains("warning: this pod reached a port")
            && !log.contains("curl:")
            && !log.contains("saved"),
        "{log}"
    );
    println!("{}", log.lines().last().unwrap());

    cluster.enforce_policies();
    let before = fleet.usage();
    let direct = format!("--env=DIRECT=http://198.51.100.1:{}/", hosts::MACHINE_PORT);
    fleet.apply(
        &[
            "--count=10",
            &direct,
            "--env=TEXT_1=yes",
            "--env=TEXT_2=2026-01-01",
            "--env=TEXT_3=$(HOME)",
        ],
        include_str!("fleet.sh"),
    );
    fleet.wait_for_logs("\nwaiting\n", 10);
    println!(
        "the gateway's peak kB and processor ms: {before:?} before ten pods, {:?} after",
        fleet.usage()
    );
    for index in 0..10 {
        let log = fleet.log(index);
        for expected in [
            "shim: ai-sandbox: blocked:",
            "wire:  ! [remote rejected] HEAD -> main (ai-sandbox: blocked:",
            "[git.push.saved-work])",
            "no direct way",
            "FORGE_TOKEN=ai-sandbox-placeholder",
            "text: yes 2026-01-01 $(HOME)",
        ] {
            assert!(log.contains(expected), "{expected}: {log}");
        }
        assert!(
            !log.contains(&servers.forge_token) && !log.contains("warning:"),
            "{log}"
        );
        assert_eq!(
            servers.git(&format!("log -1 --format=%s agent-{index}")),
            format!("first-{index}\n")
        );
    }
    let entries = cluster.kubectl(&["logs", GATEWAY]).succeeded();
    let entries = Vec::from_iter(
        entries
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    let own = format!("{}.", fleet.name(6));
    let is_own = |entry: &&Value| entry["sandbox"].as_str().unwrap().starts_with(&own);
    assert_eq!(
        entries
            .iter()
            .filter(is_own)
            .filter(|entry| entry["rule"] == "git.push.protected")
            .count(),
        2,
        "{entries:#?}"
    );

    // Scaling down deletes the gateway's pod, and keeps it away until five agents have ended without it.
    let last = servers.git("rev-parse agent-9");
    cluster
        .kubectl(&["scale", GATEWAY, "--replicas=0"])
        .succeeded();
    cluster.wait_until("five pods cannot save", || {
        (5..10).all(|index| fleet.log(index).contains("This pod tries again"))
    });
    cluster
        .kubectl(&["scale", GATEWAY, "--replicas=1"])
        .succeeded();
    servers.git("branch restarted main");
    fleet.wait_for_logs("\nasked\n", 1);
    let waiting = fleet.in_gateway("ai-sandbox approve");
    let request = waiting
        .split("\n\n")
        .find(|request| request.contains("refs/heads/theirs"))
        .unwrap();
    assert!(request.contains(&fleet.name(2)), "{request}");
    fleet.in_gateway(&format!("ai-sandbox approve {}", &request[..8]));
    servers.git("branch approved main");
    fleet.wait_for_logs("\nstop me\n", 1);
    cluster.wait_until("the others end", || {
        fleet.exit_codes() == [0, 0, 0, 7, 0, 0, 0, 0, 0]
    });
    assert!(
        fleet.log(0).contains("forced update") && !fleet.log(0).contains("own: remote: ai-sandbox"),
        "{}",
        fleet.log(0)
    );
    assert!(
        fleet.log(1).contains("other: remote: ai-sandbox: "),
        "{}",
        fleet.log(1)
    );
    let names = Vec::from_iter((0..10).map(|index| fleet.name(index)));
    cluster.kubectl(&["delete", "pod", &names[3]]).succeeded();

    assert_eq!(servers.git("rev-parse main"), main);
    assert_eq!(servers.git("for-each-ref refs/heads/theirs"), "");
    assert_ne!(
        servers.git(&format!(
            "for-each-ref --points-at {} refs/heads refs/ai-sandbox",
            last.trim()
        )),
        ""
    );
    assert_eq!(
        servers.sh("find gitea/data/lfs -type f -exec cat {} +"),
        "large\n"
    );
    for (index, name) in names.iter().enumerate() {
        let saved = servers.git(&format!(
            "for-each-ref --format='%(refname)' 'refs/ai-sandbox/saved/{name}.*/worktree'"
        ));
        let shown = servers.git(&format!(
            "show {0}:second-{index} {0}:notes-{index}",
            saved.trim()
        ));
        assert_eq!(shown, format!("second-{index}\nuncommitted\n"));
    }
}
