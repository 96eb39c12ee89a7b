//! Programs that know of no proxy reach the allowed hosts, and no others.

use ai_sandbox_verify::Identity;
use ai_sandbox_verify::mock::{HttpRequest, Server, Transport, header, response};

use crate::common::{assert_holds, installed};
use crate::project::{OBEY, Project, assert_lacks};

const KEY: &str = "made-up-key-0123456789";
const NO_PROXY: &str = "unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy";
/// Removes the variables that name certificates, which leaves a program with the system's store.
const NO_TRUST: &str = "unset CURL_CA_BUNDLE SSL_CERT_FILE";
const JAVA: &str = r#"System.out.println(new String(java.net.URI.create("ADDRESS").toURL().openStream().readAllBytes()))"#;

/// A project whose gateway has a key for `guarded.test`, and tunnels to `open.test`. The server also is `other.test`.
fn set_up(mut project: Project) -> (Project, Server) {
    project.set("KEY", KEY);
    let identity = Identity::new(&["guarded.test", "open.test", "other.test"]).unwrap();
    let answer = |request: HttpRequest| {
        let has_key = header(&request, "X-Key") == KEY;
        response(
            200,
            &[],
            format!("reached {} {has_key}\n", header(&request, "Host")),
        )
    };
    let hosts = Server::start(Transport::Tls(identity.config), answer).unwrap();
    project.write("~/ca.pem", &identity.authority);
    let (home, proxy) = (project.home.display(), hosts.url());
    project.write(
        "~/.config/ai-sandbox/sandbox.toml",
        &format!("ca-cert = ['{home}/ca.pem']\nupstream-proxy = '{proxy}'\nsecret = ['KEY=guarded.test']\nallow-host = ['open.test']\n"),
    );
    (project, hosts)
}

/// Runs a command, in which `ADDRESS` stands for each host in turn.
#[track_caller]
fn reaches_only_the_allowed(project: &Project, command: &str) {
    let commands = ["guarded", "open", "other"]
        .map(|host| command.replace("ADDRESS", &format!("https://{host}.test/")));
    let ran = project.try_inside("", &format!("set +e\n{}", commands.join("\n")));
    assert!(ran.stdout.contains("reached guarded.test"), "{ran:#?}");
    assert_holds(&ran.stdout, "reached open.test");
    assert_lacks(&ran.stdout, "reached other.test");
    assert_holds(&ran.stderr, "the proxy refused other.test");
}

#[test]
fn an_authority_that_the_machine_trusts_needs_no_option() {
    let (mut project, _hosts) = set_up(Project::new());
    project.host("sed -i /^ca-cert/d ~/.config/ai-sandbox/sandbox.toml");
    let text = r#"curl -sS -H "X-Key: $KEY" https://guarded.test/ https://open.test/"#;
    assert_holds(
        &project.try_inside("", text).stdout,
        "add that with --ca-cert",
    );

    project.set(
        "SSL_CERT_FILE",
        &format!("{}/ca.pem", project.home.display()),
    );
    assert_eq!(
        project.inside(text),
        "reached guarded.test true\nreached open.test false\n"
    );
}

#[test]
fn a_direct_connection_meets_the_same_checks() {
    let (project, _hosts) = set_up(Project::new());
    reaches_only_the_allowed(
        &project,
        &format!("{NO_PROXY}; {NO_TRUST}; curl -sS ADDRESS"),
    );
    let said = project.inside(&format!(
        r#"{NO_PROXY}; curl -sS -H "X-Key: $KEY" https://guarded.test/"#
    ));
    assert_eq!(said, "reached guarded.test true\n");
    let ran = project.try_inside("", &format!("{NO_PROXY}; curl -sS https://open.test:8443/"));
    assert_eq!(ran.code, Some(7), "{ran:#?}");
}

#[test]
fn a_client_that_drops_the_proxys_login_is_served() {
    let (project, _hosts) = set_up(Project::new());
    reaches_only_the_allowed(&project, r#"curl -sS --proxy "${HTTPS_PROXY##*@}" ADDRESS"#);
}

#[test]
fn a_name_that_does_not_resolve_can_be_approved() {
    let (project, _hosts) = set_up(Project::new());
    let mut running = project.start("", &format!("{NO_PROXY}; {OBEY}"));
    assert_holds(
        &running.ask("curl -sS https://other.test/"),
        "Could not resolve",
    );
    let entry: serde_json::Value =
        serde_json::from_str(&project.host("ai-sandbox log --json")).unwrap();
    project.host(&format!(
        "ai-sandbox approve {}",
        entry["request"].as_str().unwrap()
    ));
    running.wait_for("curl -sS https://other.test/", "reached other.test false");
}

#[test]
#[ignore = "needs python3 and wget"]
fn the_agents_own_server_works_beside_an_allowed_name() {
    let (project, _hosts) = set_up(Project::new());
    reaches_only_the_allowed(
        &project,
        &format!("{NO_PROXY}; {NO_TRUST}; wget -qO- ADDRESS"),
    );
    project.inside(
        "getent hosts open.test
        python3 -m http.server --bind 127.0.0.1 80 &
        curl -fsS --retry 20 --retry-connrefused --retry-delay 1 http://app.localhost/file",
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools --engines"]
fn slow_java_and_an_old_node_need_no_set_up() {
    let (mut project, _hosts) = set_up(Project::new());
    project.put_on_path(installed("java"));
    project.put_on_path(installed("node-20"));
    reaches_only_the_allowed(
        &project,
        &format!("echo '{JAVA}' | jshell --execution local -"),
    );
    reaches_only_the_allowed(
        &project,
        "node -e 'fetch(process.argv[1]).then(reply => reply.text()).then(console.log)' ADDRESS",
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools --engines"]
fn slow_psql_reaches_a_database_on_an_allowed_port() {
    let mut project = Project::new();
    project.put_on_path(installed("postgres"));
    // initdb needs a name for the user, whom only a sandbox's own files know.
    let server = "initdb -U me /tmp/data >&2; pg_ctl -D /tmp/data -l /tmp/log start >&2; echo ready; read -r _";
    let _database = project.start("-p 5432", server);

    let options =
        "--allow-host db.test:5432 --add-host db.test:127.0.0.1 --add-host other.test:127.0.0.1";
    let query = |host| {
        project.try_inside(
            options,
            &format!("psql -h {host} -U me -Atc 'select 6 * 7' postgres"),
        )
    };
    assert_eq!(query("db.test").succeeded(), "42\n");
    assert_holds(&query("other.test").stderr, "could not translate host name");
}

#[test]
#[ignore = "needs root and ssh"]
fn every_form_of_ssh_remote_uses_https() {
    // ssh runs only for a user who has a name.
    let (project, _hosts) = set_up(Project::of_root());
    project.write("~/.ssh/config", "Host work\n  HostName guarded.test\n");
    for url in [
        "ssh://forge@guarded.test:2222/acme/app.git",
        "forge@guarded.test:acme/app.git",
        "work:acme/app.git",
    ] {
        project.host(&format!(
            "git config remote.origin.url {url}; rm -rf ~/.local/state/ai-sandbox/projects"
        ));
        assert_eq!(
            project.inside("git remote get-url origin"),
            "https://guarded.test/acme/app.git\n"
        );
        assert_holds(
            &project.host("cat ~/.local/state/ai-sandbox/projects/*/grants.json"),
            "guarded.test/acme/app",
        );
    }
}
