//! A real Gitea and a real verdaccio, over HTTPS on the engine's machine, which is a test's own network namespace.

use std::fs::{self, File};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use ai_sandbox_verify::Identity;
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{Ran, installed};
use crate::hosts::Hosts;
use crate::project::{OWNER, wait_until};

pub const FORGE: &str = "forge.test:3443";
pub const REGISTRY: &str = "registry.test:4873";
const ADDRESS: &str = "198.51.100.1";

/// Gitea has the private repository `acme/lantern`, with `main` and `theirs`. The registry has the private package
/// `greeter`. Both stop on drop.
pub struct Servers {
    running: Vec<Child>,
    folder: TempDir,
    _hosts: Hosts,
    pub forge_token: String,
    pub registry_token: String,
}

impl Servers {
    pub fn start() -> Self {
        let mut servers = Self {
            running: Vec::new(),
            folder: TempDir::new().unwrap(),
            _hosts: Hosts::start(),
            forge_token: String::new(),
            registry_token: String::new(),
        };
        fs::set_permissions(&servers.folder, fs::Permissions::from_mode(0o777)).unwrap();
        let (identity, home) = (
            Identity::new(&["forge.test", "registry.test", ADDRESS]).unwrap(),
            servers.folder.path().display().to_string(),
        );
        let gitea = format!(
            "WORK_PATH = {home}/gitea\n[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n[log]\nLEVEL = Error
            [cron]\nENABLED = false\n[cron.update_checker]\nENABLED = false
            [server]\nPROTOCOL = https\nHTTP_PORT = 3443\nROOT_URL = https://{FORGE}/\nDISABLE_SSH = true\nOFFLINE_MODE = true
            LOCAL_ROOT_URL = https://127.0.0.1:3443/\nLFS_START_SERVER = true\nCERT_FILE = {home}/host.pem\nKEY_FILE = {home}/host.key\n"
        );
        let verdaccio = format!(
            "{{ storage: {home}/packages, listen: 'https://0.0.0.0:4873', web: {{ enable: false }}, auth: {{ htpasswd: {{ file: {home}/users }} }},
            https: {{ key: {home}/host.key, cert: {home}/host.pem, ca: {home}/ca.pem }},
            packages: {{ '**': {{ access: $authenticated, publish: $authenticated, unpublish: $authenticated }} }} }}"
        );
        for (name, text) in [
            ("ca.pem", identity.authority),
            ("host.pem", identity.certificate),
            ("host.key", identity.key),
            ("app.ini", gitea),
            ("registry.yaml", verdaccio),
            // The tests start in a folder with no remote, and clone inside.
            ("policy.toml", "repositories = ['**']".to_owned()),
        ] {
            fs::write(servers.path(name), text).unwrap();
            std::os::unix::fs::chown(servers.path(name), Some(OWNER), Some(OWNER)).unwrap();
        }
        servers.spawn("verdaccio --config registry.yaml");
        let user = "gitea -c ~/app.ini migrate >&2; gitea -c ~/app.ini admin user create --username acme --password made-up-password \
            --email acme@example.invalid --must-change-password=false >&2
            gitea -c ~/app.ini admin user generate-access-token --username acme --scopes all --raw";
        servers.forge_token = servers.sh(user).trim().to_owned();
        servers.spawn("gitea -c ~/app.ini web");
        wait_until(|| {
            [3443, 4873]
                .iter()
                .all(|port| TcpStream::connect((ADDRESS, *port)).is_ok())
        });
        let login = servers.sh(&format!(r#"json -X PUT https://{ADDRESS}:4873/-/user/org.couchdb.user:acme -d '{{"name": "acme", "password": "made-up-password"}}'"#));
        servers.registry_token = serde_json::from_str::<Value>(&login).unwrap()["token"]
            .as_str()
            .unwrap()
            .to_owned();
        servers.sh(&format!(
            r#"json -u acme:$FORGE_TOKEN https://{ADDRESS}:3443/api/v1/user/repos -d '{{"name": "lantern", "private": true}}'
            git init -qb main seed; cd seed; echo '{{"name": "greeter", "version": "1.0.0"}}' >package.json; git add .; git commit -qm Start
            git branch theirs $(git commit-tree -m Theirs -p main 'main^{{tree}}')
            git push -q https://acme:$FORGE_TOKEN@{ADDRESS}:3443/acme/lantern.git main; git push -q https://acme:$FORGE_TOKEN@{ADDRESS}:3443/acme/lantern.git theirs
            npm publish --registry https://{ADDRESS}:4873 --//{ADDRESS}:4873/:_authToken=$NPM_TOKEN"#
        ));
        servers
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The options of `run` that put both behind the gateway.
    pub fn options(&self) -> Vec<String> {
        let options = format!(
            "--secret=FORGE_TOKEN={FORGE} --secret=NPM_TOKEN={REGISTRY} --registry={REGISTRY} --add-host=forge.test:{ADDRESS} \
            --add-host=registry.test:{ADDRESS} --ca-cert={} --policy={}",
            self.path("ca.pem").display(),
            self.path("policy.toml").display()
        );
        options.split_whitespace().map(str::to_owned).collect()
    }

    pub fn tokens(&self) -> [(&str, &str); 2] {
        [
            ("FORGE_TOKEN", &self.forge_token),
            ("NPM_TOKEN", &self.registry_token),
        ]
    }

    /// What git prints in Gitea's own copy of the repository.
    pub fn git(&self, arguments: &str) -> String {
        self.sh(&format!(
            "git -C gitea/data/gitea-repositories/acme/lantern.git {arguments}"
        ))
    }

    #[track_caller]
    pub fn sh(&self, text: &str) -> String {
        Ran::of(&mut self.command(text)).succeeded()
    }

    fn spawn(&mut self, server: &str) {
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.path("log"))
            .unwrap();
        self.running.push(
            self.command(&format!("exec {server}"))
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        );
    }

    /// Gitea will not run as root.
    fn command(&self, text: &str) -> Command {
        let tools = ["gitea", "verdaccio", "npm-11", "node"]
            .map(|name| installed(name).display().to_string());
        let mut command = Command::new("/bin/sh");
        command
            .env_clear()
            .uid(OWNER)
            .gid(OWNER)
            .current_dir(&self.folder)
            .env("HOME", self.folder.path())
            .env("USER", "acme")
            .envs(self.tokens());
        command
            .env("PATH", format!("{}:/usr/bin:/bin", tools.join(":")))
            .env("npm_config_update_notifier", "false");
        command.envs(
            ["GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]
                .map(|name| (name, self.path("ca.pem"))),
        );
        command.envs(["AUTHOR", "COMMITTER"].iter().flat_map(|role| {
            ["NAME", "EMAIL"].map(|part| (format!("GIT_{role}_{part}"), "acme@example.invalid"))
        }));
        command.args([
            "-ec",
            &format!("json() {{ curl -fsS -H 'Content-Type: application/json' \"$@\"; }}\n{text}"),
        ]);
        command
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        for server in &mut self.running {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }
}
