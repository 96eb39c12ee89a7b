//! `run --docker`, against a real registry.

use std::fs;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use ai_sandbox_verify::Identity;

use crate::common::{BINARY, Ran, assert_holds, installed};
use crate::hosts::{ADDRESS, Hosts};
use crate::images::bare_base;
use crate::main_job::{IMPORT, write_small_image};
use crate::project::{Engine, Project, wait_until};

const WORK: &str = r#"
    docker pull -q registry.test:5000/small >&2
    printf 'FROM registry.test:5000/small\nRUN git init -q /repository && git -C /repository -c user.name=a -c user.email=a commit -qm Built --allow-empty\n' >Dockerfile
    docker build -q -t mine . >&2
    docker run -d -p 3000:3000 mine git daemon --port=3000 --export-all --base-path=/repository >&2
    for _ in $(seq 100); do git clone -q git://localhost:3000/ /tmp/copy && break; sleep 0.2; done
    git -C /tmp/copy log --format=%s"#;

/// It stops on drop.
struct Registry(Child);

impl Registry {
    /// Serves the small image at `registry.test:5000`, whose authority is the project's `ca.pem`.
    fn start(project: &Project) -> Self {
        let identity = Identity::new(&["registry.test"]).unwrap();
        project.write("ca.pem", &identity.authority);
        let config = "{ version: 0.1, storage: { filesystem: { rootdirectory: images } }, http: { addr: ':5000', tls: { certificate: host.pem, key: host.key } } }";
        for (name, text) in [
            ("host.pem", &*identity.certificate),
            ("host.key", &identity.key),
            ("registry.yaml", config),
        ] {
            fs::write(project.path(name), text).unwrap();
        }
        let mut server = Command::new(installed("registry").join("docker-registry"));
        server
            .args(["serve", "registry.yaml"])
            .env_clear()
            .current_dir(project.path(""));
        let registry = Self(
            server
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        wait_until(|| TcpStream::connect("127.0.0.1:5000").is_ok());
        write_small_image(project);
        let text = format!(
            "cd ..; podman {IMPORT}; podman push -q --tls-verify=false localhost/small 127.0.0.1:5000/small"
        );
        let mut shell = project.command("/bin/sh");
        Ran::of(shell.env("PATH", "/usr/bin:/usr/sbin").args(["-ec", &text])).succeeded();
        registry
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_within_podman() {
    the_agent_pulls_builds_and_runs(Engine::Podman);
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_within_dockerd() {
    the_agent_pulls_builds_and_runs(Engine::Dockerd("docker-26"));
}

fn the_agent_pulls_builds_and_runs(engine: Engine) {
    let project = Project::new(engine);
    let (hosts, mirror, _registry) = (
        Hosts::start(),
        bare_base(&project),
        Registry::start(&project),
    );
    let run = |text: &str| {
        let mut run = project.command(BINARY);
        run.env("HTTP_PROXY", mirror.url());
        run.args([
            "run",
            "--docker",
            "--image=localhost/bare",
            "--package=git",
            "--ca-cert=ca.pem",
        ]);
        run.args([
            "--allow-host=registry.test:5000,allowed.test:80",
            "--add-host=registry.test:198.51.100.1",
        ]);
        run.args(["allowed", "other"].map(|name| format!("--add-host={name}.test:{ADDRESS}")));
        Ran::of(run.args(["--", "sh", "-ec", text]))
    };
    assert_eq!(run(WORK).succeeded(), "Built\n");
    assert!(
        !["--privileged", "--cap-add", "--device"]
            .iter()
            .any(|it| project.calls().contains(it))
    );

    hosts.take_seen();
    let probes = format!(
        "for options in '' --privileged --http-proxy=false; do for host in allowed.test other.test {ADDRESS}; do
            docker run --rm --pull=never $options mine git ls-remote http://$host/$host || true
        done; done"
    );
    run(&probes).succeeded();
    assert_eq!(
        hosts
            .take_seen()
            .iter()
            .filter(|path| !path.contains("/allowed.test/"))
            .count(),
        0
    );
    run("docker run --rm mine git ls-remote http://allowed.test/reached || true").succeeded();
    assert_holds(&hosts.take_seen().concat(), "/reached/");

    for text in ["docker run -p 8080:3000 mine", "docker network create own"] {
        run(text).was_an_error("has no networks of its own");
    }
}
