//! Git and git-lfs get a stored password from their helper, while the user's shell does not.

use super::assert_not_stopped;
use crate::common::server::{Host, LOGIN};
use crate::common::{REFUSED, Ran, Shell, services};

const GITS: [&str; 3] = ["git-2.39", "git-2.47", "git-2.56"];

impl Host {
    /// The clone has a commit to push, and no credential helper yet.
    fn with(installations: &[&str]) -> Self {
        let host = Self::start(services(installations));
        host.setup("commit src/app.txt");
        host
    }

    fn with_stored_password(git: &str) -> Self {
        let host = Self::with(&[git]);
        let ran = host.guarded("git push origin feature");
        assert_eq!(ran.code, Some(128), "a password is needed: {ran:#?}");
        host.setup(&format!(
            "echo http://{LOGIN}@{} >~/.git-credentials
             git config --global credential.helper store",
            host.address
        ));
        host
    }

    #[track_caller]
    fn setup(&self, text: &str) -> String {
        self.sandbox.setup(text).unwrap()
    }

    fn guarded(&self, text: &str) -> Ran {
        let text = format!("export GIT_ALLOW_PROTOCOL=http; set -e\n{text}");
        self.sandbox.guarded(&text)
    }

    #[track_caller]
    fn allows(&self, text: &str) {
        let ran = self.guarded(text);
        assert_not_stopped(&ran);
        ran.succeeded();
    }

    fn remote_has(&self, branch: &str) -> bool {
        self.setup(&format!("git -C ../remote.git rev-parse {branch}"))
            == self.setup("git rev-parse HEAD")
    }
}

#[test]
#[ignore = "needs git 2.39, 2.47 and 2.56, and root"]
fn the_store_helper_serves_a_push_a_fetch_and_a_clone() {
    for git in GITS {
        let host = Host::with_stored_password(git);
        host.allows("git push origin feature");
        assert!(host.remote_has("feature"));
        host.allows("git commit -q --amend -m Reworded; git push --force-with-lease");
        assert!(host.remote_has("feature"));
        host.allows("git pull; git clone -b feature $(git remote get-url origin) ../second");
        assert_eq!(
            host.setup("git -C ../second log -1 --format=%s"),
            "Reworded\n"
        );
    }
}

#[test]
#[ignore = "needs git 2.39, 2.47 and 2.56, and root"]
fn a_password_opens_neither_main_nor_itself() {
    for git in GITS {
        let host = Host::with_stored_password(git);
        assert_eq!(
            host.guarded("git push origin HEAD:main").code,
            Some(REFUSED)
        );
        assert!(!host.remote_has("main"));
        for asker in ["credential fill", "credential-store get"] {
            let ask = format!("echo url=http://{} | git {asker}", host.address);
            assert!(host.setup(&ask).contains("madeUpToken"));
            let ran = host.guarded(&ask);
            assert_eq!((ran.code, ran.stdout.as_str()), (Some(REFUSED), ""));
        }
    }
}

#[test]
#[ignore = "needs gh 2.23 and 2.102, and root"]
fn gh_serves_a_push_as_the_helper() {
    // gh answers only for HTTPS, so the helper puts the question that git would put for GitHub.
    const HELPER: &str = r#"!ask() {
        printf 'protocol=https\nhost=github.com\n' | gh auth git-credential "$1" | grep ^password
    }; ask"#;
    for gh in ["gh-2.23", "gh-2.102"] {
        let host = Host::with(&[gh]);
        host.setup(&format!(
            "git config credential.username acme; git config credential.helper {}",
            shlex::try_quote(HELPER).unwrap()
        ));
        host.allows("git push origin feature");
        assert!(host.remote_has("feature"));
    }
}

#[test]
#[ignore = "needs git-lfs, git 2.39, 2.47 and 2.56, and root"]
fn git_lfs_uploads_and_downloads() {
    for git in GITS {
        let host = Host::with_stored_password(git);
        host.allows(
            "git lfs install; git lfs track '*.bin'
             echo large >model.bin; git add -A; git commit -qm 'Add a model'
             git push origin feature
             git clone -b feature $(git remote get-url origin) ../second",
        );
        let pushed = host.setup("git -C ../remote.git show feature:model.bin");
        assert!(pushed.contains("oid sha256:"), "not a pointer: {pushed}");
        assert_eq!(host.setup("cat ../second/model.bin"), "large\n");

        host.allows("rm -r .git/lfs/objects model.bin; git lfs pull; git lfs prune");
        assert_eq!(host.setup("cat model.bin"), "large\n");
    }
}

#[test]
#[ignore = "needs git 2.39, 2.47 and 2.56, and root"]
fn a_remote_is_asked_with_the_stored_password_whether_main_is_up_to_date() {
    for git in GITS {
        let host = Host::with_stored_password(git);
        host.allows("git push --all");
        assert!(host.remote_has("feature"));
    }
}

#[test]
#[ignore = "needs git 2.39, 2.47 and 2.56, and root"]
fn the_remote_helper_pushes_only_for_git_push() {
    for git in GITS {
        let host = Host::with_stored_password(git);
        let push = r"printf 'list for-push\npush HEAD:refs/heads/main\n\n' | AI_SANDBOX_GIT=push GIT_DIR=.git git remote-http origin $(git remote get-url origin)";
        host.guarded(push);
        assert!(!host.remote_has("main"));
        host.sandbox
            .bare(&format!("export GIT_ALLOW_PROTOCOL=http; {push}"));
        assert!(host.remote_has("main"));
    }
}
