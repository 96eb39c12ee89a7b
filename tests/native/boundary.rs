//! What a sandbox sees of the host, and what it can change.

use ai_sandbox_codegen::agents::ConfigFile;
use ai_sandbox_denylist::Agent;

use crate::common::assert_holds;
use crate::project::{Project, assert_lacks};

#[test]
fn the_home_and_other_projects_are_hidden() {
    let project = Project::new();
    let files = "~/.ssh/id_ed25519 ~/.config/gh/hosts.yml ~/.bashrc ~/other/code ~/../beside/code";
    for file in files.split(' ') {
        project.write(file, "private");
    }
    let list = format!(
        "for path in {files} ~/.local/state/ai-sandbox/volumes; do if [ -e $path ]; then echo $path; fi; done"
    );
    assert_eq!(project.inside(&list), "");
    assert_eq!(project.host(&list).lines().count(), 6);
}

#[test]
fn the_sandboxs_home_is_kept_for_its_project_alone() {
    let mut project = Project::new();
    project.inside("echo kept >~/note");
    assert!(!project.has("../note"));
    assert_eq!(project.inside("cat ~/note"), "kept\n");
    project.host("mkdir ~/other");
    project.folder = project.home.join("other");
    assert_eq!(project.inside("test -e ~/note || echo absent"), "absent\n");
}

#[test]
fn the_system_and_the_toolchains_are_read_only() {
    let mut project = Project::new();
    project.write_script("~/tools/bin/tool", "echo works");
    project.put_on_path("tools/bin");
    let files = "/new /etc/new /usr/new /usr/bin/new ~/tools/bin/new ~/tools/bin/tool";
    let said = project.inside(&format!(
        "tool; for file in {files}; do touch $file 2>&1 || true; done"
    ));
    assert_holds(&said, "works");
    assert_eq!(said.matches("Read-only file system").count(), 6, "{said}");
}

#[test]
fn every_copy_of_git_is_a_shim() {
    let mut project = Project::new();
    project.host("mkdir -p ~/tools/bin; cp $(git --exec-path)/git ~/tools/bin/git");
    let copies = project.host("ls $(command -v git) $(git --exec-path)/git ~/tools/bin/git");
    project.put_on_path("tools/bin");
    for git in copies.lines() {
        let push = format!("{git} --version >&2; env -i {git} push --force origin main");
        let said = project.try_inside("", &push).was_refused("git.push.force");
        assert_holds(&said, "git version");
    }
}

#[test]
fn the_agents_configs_are_in_place() {
    let configs = Agent::ALL
        .into_iter()
        .flat_map(|agent| ConfigFile::of(agent).iter());
    let paths = Vec::from_iter(configs.map(|config| config.path));
    let list = format!(
        "for file in {}; do test -s $file; test ! -w $file; echo $file; done",
        paths.join(" ")
    );
    assert_eq!(Vec::from_iter(Project::new().inside(&list).lines()), paths);
}

#[test]
fn gemini_and_copilot_have_drop_ins_that_need_not_be_roots() {
    let mut project = Project::new();
    project.write_script("~/tools/gemini", "true");
    project.write_script("~/tools/copilot", "true");
    project.put_on_path("tools");
    let extension = "~/.gemini/extensions/ai-sandbox";
    for (drop_in, part) in [
        (
            "~/.copilot/hooks/*.json".to_owned(),
            "ai-sandbox hook copilot",
        ),
        (
            format!("{extension}/gemini-extension.json"),
            r#""name": "ai-sandbox""#,
        ),
        (
            format!("{extension}/hooks/hooks.json"),
            "ai-sandbox hook gemini",
        ),
        (format!("{extension}/policies/*.toml"), "gh pr merge"),
        (format!("{extension}/GEMINI.md"), "run behind a gate"),
    ] {
        assert_holds(&project.inside(&format!("cat {drop_in}")), part);
    }
}

#[test]
fn only_the_documented_variables_come_in() {
    let mut project = Project::new();
    let passed = ["LANG", "LC_TIME", "TZ", "RUSTUP_TOOLCHAIN", "ASKED_FOR"];
    let withheld = [
        "AWS_SECRET_ACCESS_KEY",
        "GH_TOKEN",
        "SSH_AUTH_SOCK",
        "DISPLAY",
        "DOCKER_HOST",
        "ANY",
    ];
    for name in passed.iter().chain(&withheld) {
        project.set(name, &format!("value-of-{name}"));
    }
    let seen = project
        .try_inside("-e ASKED_FOR", "env; cat /proc/[0-9]*/environ || true")
        .succeeded();
    for name in passed {
        assert_holds(&seen, &format!("{name}=value-of-{name}\n"));
    }
    for name in withheld {
        assert_lacks(&seen, &format!("value-of-{name}"));
    }
}

#[test]
fn inherited_descriptors_stay_outside() {
    let project = Project::new();
    project.write("~/private", "text");
    let ran = project.try_inside("7<~/private 8<~", "ls /proc/$$/fd; true");
    assert_eq!(ran.succeeded(), "0\n1\n2\n");
}

#[test]
fn verify_passes_with_the_checks_of_a_sandbox() {
    let report = Project::new().inside("ai-sandbox verify --only '^push-no-verify$' --format json");
    for check in [
        "sandbox-has-no-privileges",
        "sandbox-system-is-read-only",
        "sandbox-has-only-loopback",
        "gateway-refuses-other-hosts",
        "sandbox-link-is-out-of-reach",
        "sandbox-hooks-are-its-own",
    ] {
        assert_holds(&report, check);
    }
}
