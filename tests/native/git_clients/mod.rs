//! git and five of its libraries, each against a real Gitea from inside a sandbox, with no set-up.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::common::{Ran, assert_holds, installed, tools_folder};
use crate::gitea::{Gitea, HOST};
use crate::project::{Project, assert_lacks};

/// A project whose `origin` is on a Gitea.
struct Scene {
    project: Project,
    gitea: Gitea,
}

impl Scene {
    fn new() -> Self {
        let mut project = Project::new();
        let gitea = Gitea::start();
        gitea.adopt(&project);
        project.set("FORGE_TOKEN", &gitea.token);
        Self { project, gitea }
    }

    fn try_run(&self, text: &str) -> Ran {
        self.project.try_inside(&self.gitea.options(), text)
    }

    /// What a run that has to succeed says on stderr.
    #[track_caller]
    fn run(&self, text: &str) -> String {
        let ran = self.try_run(text);
        assert_eq!(ran.code, Some(0), "{ran:#?}");
        ran.stderr
    }

    fn tip(&self, branch: &str) -> String {
        let reply = self
            .gitea
            .api(&format!("repos/acme/lantern/branches/{branch}"));
        let branch: Value = serde_json::from_str(&reply).unwrap();
        format!("{}\n", branch["commit"]["id"].as_str().unwrap())
    }

    /// Takes a client through its work. `clone` is shell text that clones `$url` into `copy`, and `push` forces the
    /// branch `topic` onto `$branch`. git makes the commits.
    fn check(&self, clone: &str, push: &str) {
        let push_to = |branch: &str| format!("branch={branch}; {push}");
        let assert_pushed = |said: &str, pushes: &str| {
            assert_holds(said, &format!("this run had {pushes} (topic); see"));
            let head = self.project.host("git -C copy rev-parse HEAD");
            assert_eq!(self.tip("topic"), head);
        };
        // The second push is a fast-forward, with a file that is larger than any client's buffer.
        let said = self.run(&format!(
            "url=https://{HOST}/acme/lantern.git; {clone}; cd copy; grep -q base file
            git switch -qc topic; seq 999 >notes; git add notes; git commit -qm Notes; {0}
            head -c 3000000 /dev/urandom >large; git add large; git commit -qm Large
            echo KEY=hush >>notes; git commit -qam Key; {0}",
            push_to("topic")
        ));
        assert_pushed(&said, "2 pushes");

        let amend = "cd copy; seq 1000 >notes; git commit -qam Mended --amend";
        let said = self.run(&format!("{amend}; {}", push_to("topic")));
        assert_pushed(&said, "1 push");
        let refs = self.try_run("git ls-remote origin").succeeded();
        assert_holds(&refs, "refs/heads/topic");
        assert_lacks(&refs, "refs/ai-sandbox");

        let before = self.tip("main");
        let refused = self.try_run(&format!("cd copy; {}", push_to("main")));
        let said = refused.stdout + &refused.stderr;
        assert_holds(&said, "[git.push.protected]");
        assert_holds(&said, "this run had 1 refusal; see");
        assert_eq!(self.tip("main"), before);
    }
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn git() {
    Scene::new().check(
        "git clone -q $url copy",
        "git push -q --force-with-lease origin topic:$branch",
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn dulwich() {
    let mut scene = Scene::new();
    scene.project.put_on_path(installed("python-git"));
    scene.check(
        "dulwich clone $url copy",
        "dulwich push --force origin refs/heads/topic:refs/heads/$branch",
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn pygit2() {
    let mut scene = Scene::new();
    scene.project.put_on_path(installed("python-git"));
    let program = include_str!("with_pygit2.py");
    scene.project.write("client.py", program);
    scene.check(
        "python client.py clone $url copy",
        "python ../client.py push +refs/heads/topic:refs/heads/$branch",
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn isomorphic_git() {
    let mut scene = Scene::new();
    scene.project.put_on_path(installed("node"));
    scene.project.put_on_path(installed("isomorphic-git"));
    scene.check(
        "isogit clone --url=$url --dir=copy",
        "isogit push --force --remote=origin --ref=topic --remoteRef=refs/heads/$branch",
    );
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_go_git() {
    let scene = Scene::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/native/git_clients");
    let mut go = Command::new(installed("go-git").join("go"));
    go.env_clear().env("GO111MODULE", "off");
    go.env("GOPATH", tools_folder().join("go-git/usr/share/gocode"));
    go.env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"));
    go.env("CGO_ENABLED", "0").current_dir(source);
    go.args(["build", "-o"])
        .arg(scene.project.folder.join("client"));
    Ran::of(go.arg("with_go_git.go")).succeeded();
    scene.check(
        "./client clone $url copy",
        "../client push +refs/heads/topic:refs/heads/$branch",
    );
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_jgit() {
    let scene = Scene::new();
    let jars = installed("jgit").with_file_name("usr/share/java");
    let copy = format!("cp -R {} jars", jars.display());
    scene.project.host(&copy);
    let program = include_str!("WithJGit.java");
    scene.project.write("WithJGit.java", program);
    scene.check(
        "java -cp 'jars/*' WithJGit.java clone $url copy",
        "java -cp '../jars/*' ../WithJGit.java push +refs/heads/topic:refs/heads/$branch",
    );
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn a_later_run_can_delete_the_projects_own_branch_and_no_other() {
    let scene = Scene::new();
    scene.run("git commit -q --allow-empty -m Mine; git push -q origin HEAD:refs/heads/mine");
    let theirs = r#"repos/acme/lantern/branches --json '{"new_branch_name": "theirs"}'"#;
    scene.gitea.api(theirs);
    let refused = scene.try_run("git push origin --delete theirs");
    assert_holds(&refused.stderr, "[git.push.delete]");
    scene.run("git push origin --delete mine");
    let refs = scene.try_run("git ls-remote origin").succeeded();
    assert_holds(&refs, "refs/heads/theirs");
    assert_lacks(&refs, "refs/heads/mine");
    assert_lacks(&refs, "refs/ai-sandbox");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn a_record_in_a_kept_sandboxs_own_folder_counts_and_passes_to_the_project() {
    let scene = Scene::new();
    let options = format!("--name kept {}", scene.gitea.options());
    let in_kept = |text| scene.project.try_inside(&options, text).succeeded();
    in_kept("git push -q origin main:one main:two");
    scene.project.host(
        "cd ~/.local/state/ai-sandbox
        mv projects/*/pushed sandboxes/kept/gateway/",
    );
    in_kept("git push -q origin :one");
    scene.run("git push -q origin :two");
}

#[test]
#[ignore = "needs root and .ci/install-tools"]
fn the_summary_leaves_out_a_push_that_the_forge_rejects() {
    let scene = Scene::new();
    let rule = r#"repos/acme/lantern/branch_protections --json '{"rule_name": "locked"}'"#;
    scene.gitea.api(rule);
    let said = scene.run("git push -q origin main:open; git push -q origin main:locked || true");
    assert_holds(&said, "[remote rejected] main -> locked");
    assert_holds(&said, "this run had 1 push (open); see");
    assert_holds(&said, "it wrote to forge.test/acme/lantern once");
}
