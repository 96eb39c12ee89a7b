//! A real Gitea on loopback, over HTTPS, with the private repository `acme/lantern`.

use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Stdio};

use ai_sandbox_verify::Identity;

use crate::common::{installed, wait_until};
use crate::project::Project;

const PORT: u16 = 3443;
pub const HOST: &str = "forge.test:3443";

/// The server stops on drop.
pub struct Gitea {
    server: Child,
    /// Another user's home, with the server's files. Its own repository is the one that the server starts with.
    keeper: Project,
    pub token: String,
}

impl Gitea {
    /// The calling thread enters a new network, so this comes before all else that listens.
    pub fn start() -> Self {
        let mut keeper = Project::new();
        keeper.put_on_path(installed("gitea"));
        keeper.set("USER", "acme");
        let identity = Identity::new(&["forge.test", "127.0.0.1"]).unwrap();
        let home = keeper.home.display();
        let settings = format!(
            "WORK_PATH = {home}/gitea
            [database]\nDB_TYPE = sqlite3
            [security]\nINSTALL_LOCK = true
            [log]\nLEVEL = Error
            [cron.update_checker]\nENABLED = false
            [server]\nPROTOCOL = https\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {PORT}\nROOT_URL = https://{HOST}/
            LOCAL_ROOT_URL = https://127.0.0.1:{PORT}/\nDISABLE_SSH = true\nOFFLINE_MODE = true
            CERT_FILE = {home}/host.pem\nKEY_FILE = {home}/host.key\n"
        );
        keeper.write("~/app.ini", &settings);
        keeper.write("~/ca.pem", &identity.authority);
        keeper.write("~/host.pem", &identity.certificate);
        keeper.write("~/host.key", &identity.key);
        let token = keeper.host(
            "gitea -c ~/app.ini migrate >&2
            gitea -c ~/app.ini admin user create --username acme --password made-up-password \
                --email acme@example.invalid --must-change-password=false >&2
            gitea -c ~/app.ini admin user generate-access-token --username acme --scopes all --raw",
        );
        let mut server = keeper.shell("exec gitea -c ~/app.ini web");
        let gitea = Self {
            server: server.stdout(Stdio::null()).spawn().unwrap(),
            keeper,
            token: token.trim().to_owned(),
        };
        wait_until(|| TcpStream::connect((Ipv4Addr::LOCALHOST, PORT)).is_ok());
        gitea.api(r#"user/repos --json '{"name": "lantern", "private": true}'"#);
        gitea
    }

    /// The options of `run` that put the server behind the gateway, with the token in `FORGE_TOKEN`.
    pub fn options(&self) -> String {
        let home = self.keeper.home.display();
        format!(
            "--secret FORGE_TOKEN={HOST} --add-host forge.test:127.0.0.1 --ca-cert {home}/ca.pem"
        )
    }

    /// Pushes a project's `main`, and makes the repository its `origin`.
    pub fn adopt(&self, project: &Project) {
        let (home, token) = (self.keeper.home.display(), &self.token);
        project.host(&format!(
            "GIT_SSL_CAINFO={home}/ca.pem git push -q https://acme:{token}@127.0.0.1:{PORT}/acme/lantern.git main
            git remote add origin https://{HOST}/acme/lantern.git
            git update-ref refs/remotes/origin/main main"
        ));
    }

    /// The reply to a path in the API, which curl's options may follow.
    pub fn api(&self, request: &str) -> String {
        let curl = format!("curl -fsS --cacert ~/ca.pem -u acme:{}", self.token);
        self.keeper
            .host(&format!("{curl} https://127.0.0.1:{PORT}/api/v1/{request}"))
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
