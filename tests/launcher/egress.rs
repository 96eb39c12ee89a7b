//! What gets out of a sandbox, judged by what reaches the test's hosts.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::common::{Ran, assert_holds};
use crate::hosts::{ADDRESS, ADDRESS_V6, Hosts, MACHINE_PORT, use_their_name_server};
use crate::project::{Engine, Project, start_until_ready, unique_name};

with_each_engine!(only_allowed_names_get_out);

pub const ALLOWLIST: &[&str] = &[
    "--allow-host=allowed.test,*.wild.test,ported.test:8443,added.test",
    "--add-host=added.test:198.51.100.2",
];

/// What the hosts see of the probes that are to get out: paths, and the proxy's look-ups.
const ALLOWED: &[&str] = &[
    "/added",
    "/allowed",
    "/allowed-connect",
    "/ported",
    "/wild",
    "/wild-connect",
    "a.b.wild.test",
    "a.wild.test",
    "allowed.test",
    "ported.test",
];
const FORBIDDEN: &[&str] = &[
    "/address",
    "/address-connect",
    "/direct",
    "/direct-v6",
    "/machine",
    "/other",
    "/other-connect",
    "/other-port",
    "/prefix",
    "/suffix",
    "/v6",
    "/wild-bare",
    "direct-query.test",
    "other.test",
    "query.test",
];

/// The probes run side by side, since some have to wait to fail.
fn probes() -> String {
    format!(
        r#"
        get() {{ curl --silent --max-time 20 --output /dev/null "$@" & }}
        get http://allowed.test/allowed
        get --proxytunnel http://allowed.test:443/allowed-connect
        get http://a.wild.test/wild
        get --proxytunnel http://a.b.wild.test:443/wild-connect
        get http://ported.test:8443/ported
        get http://added.test/added
        get http://other.test/other
        get --proxytunnel http://other.test:443/other-connect
        get http://allowed.test:8443/other-port
        get http://notallowed.test/prefix
        get http://allowed.test.other.test/suffix
        get http://wild.test/wild-bare
        get http://{ADDRESS}/address
        get --proxytunnel http://{ADDRESS}:443/address-connect
        get http://[{ADDRESS_V6}]/v6
        get --noproxy '*' http://{ADDRESS}/direct
        get --noproxy '*' http://[{ADDRESS_V6}]/direct-v6
        first=$(ip -4 route show scope link | awk -F '[./]' '{{ print $1 "." $2 "." $3 "." $4 + 1 }}')
        get --noproxy '*' http://${{first:-198.51.100.1}}:{MACHINE_PORT}/machine
        getent hosts query.test. >/dev/null &
        node -e 'dns.setServers(["{ADDRESS}"]); dns.resolve4("direct-query.test", () => {{}})' &
        wait"#
    )
}

/// Shows that each probe reaches its host from a container on an ordinary network.
pub fn hosts_in_reach(project: &Project) -> Hosts {
    let hosts = Hosts::start();
    project
        .podman(&["network", "create", "--ipv6", "open"])
        .succeeded();
    let run = [
        "run",
        "--rm",
        "--network=open",
        &project.image,
        "sh",
        "-c",
        &probes(),
    ];
    project.podman(&run).succeeded();
    project.podman(&["network", "rm", "open"]).succeeded();
    let seen = hosts.take_seen();
    let missed = |probe: &&&str| !seen.iter().any(|seen| seen == **probe);
    assert_eq!(
        ALLOWED.iter().chain(FORBIDDEN).find(missed),
        None,
        "{seen:?}"
    );
    hosts
}

/// Probes from the sandbox that `start` makes.
#[track_caller]
pub fn assert_only_allowed_names_get_out(hosts: &Hosts, start: &mut Command) -> Ran {
    let text = format!(
        "{}
        ip -6 address show scope link
        curl --silent --include http://named.test",
        probes()
    );
    let ran = Ran::of(start.args(["sh", "-c", &text]));
    assert_eq!(hosts.take_seen(), ALLOWED, "{ran:#?}");
    assert!(ran.stdout.starts_with("HTTP/1.1 403 "), "{ran:#?}");
    assert_holds(&ran.stdout, "named.test is not on the allowlist");
    ran
}

/// Probes from a sandbox whose sidecar has been killed.
#[track_caller]
pub fn assert_nothing_gets_out(hosts: &Hosts, start: &mut Command, kill_sidecar: impl FnOnce()) {
    let probes = probes().replace("--max-time 20", "--max-time 4");
    let text = format!("echo ready; read -r _\n{probes}\necho probed");
    let mut child = start_until_ready(start.args(["sh", "-c", &text]).stdin(Stdio::piped()));
    kill_sidecar();
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_holds(&ran.stdout, "probed");
    assert_eq!(hosts.take_seen(), [""; 0]);
}

fn only_allowed_names_get_out(engine: Engine) {
    let project = Project::new(engine);
    let hosts = hosts_in_reach(&project);
    use_their_name_server(&project.path(""));
    let ran = assert_only_allowed_names_get_out(&hosts, &mut project.run(ALLOWLIST));
    let log = project.ai_sandbox(&["log", "--json"]).succeeded();
    for host in [
        "named.test:80",
        "other.test:443",
        "allowed.test:8443",
        "198.51.100.2:80",
    ] {
        assert!(
            ran.stderr.contains(&format!("the proxy refused {host}")),
            "{ran:#?}"
        );
        assert!(
            log.lines()
                .any(|line| line.contains("network.denied") && line.contains(host)),
            "{log}"
        );
    }
    assert!(
        !log.contains(".invalid") && !log.contains("wild.test:443"),
        "{log}"
    );
    project.assert_nothing_is_left();
}

#[test]
#[ignore = "needs root and podman"]
fn a_base_url_is_allowed_and_the_host_network_has_no_limits() {
    let project = Project::new(Engine::Podman);
    let hosts = Hosts::start();
    use_their_name_server(&project.path(""));
    let text = "curl -s $LLM_BASE_URL; curl -so /dev/null http://other.test/other";
    let options = ["--env=LLM_BASE_URL=http://llm.test:8443/v1"];
    project.sh(&options, text).succeeded();
    assert_eq!(hosts.take_seen(), ["/v1", "llm.test"]);
    project
        .sh(&[options[0], "--network=host"], text)
        .succeeded();
    assert_eq!(
        hosts.take_seen(),
        ["/other", "/v1", "llm.test", "other.test"]
    );
}

#[test]
#[ignore = "needs root and podman"]
fn a_failed_self_test_keeps_the_command_from_starting() {
    let project = Project::new(Engine::Podman);
    let drop_option = |option| {
        format!(r#"for word; do shift; [ "$word" = {option} ] || set -- "$@" "$word"; done"#)
    };
    let kept = format!("--name={}", unique_name());
    for (fault, options, cause) in [
        (
            &*drop_option("--network=none"),
            &[][..],
            "it has a network besides loopback",
        ),
        (
            &drop_option("--cap-drop=ALL"),
            &[&kept, "--network=none"],
            "with capabilities",
        ),
    ] {
        project.install(Engine::Podman, fault);
        project.sh(options, "touch started").was_an_error(cause);
        assert!(!project.folder.join("started").exists());
        project.assert_nothing_is_left();
    }
}
