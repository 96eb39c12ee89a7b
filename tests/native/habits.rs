//! The user's git settings and their agents' instructions come in, and what cannot is announced.

use crate::common::assert_holds;
use crate::project::{Project, assert_lacks};

#[test]
fn harmless_git_settings_come_in_and_no_others() {
    let project = Project::new();
    project.write(
        "~/.gitconfig",
        "[pull]\nrebase = true\n[alias]\nst = status\nsh = !hush\n[credential]\nhelper = hush\n[http]\nextraHeader = hush\n[core]\nsshCommand = hush\n",
    );
    let settings = project.inside("git config --list");
    assert_holds(&settings, "pull.rebase=true\n");
    assert_holds(&settings, "alias.st=status\n");
    assert_lacks(&settings, "hush");
}

#[test]
fn the_global_ignore_list_holds() {
    for (list, setting) in [
        ("~/.config/git/ignore", "true"),
        (
            "~/ignored",
            "git config --global core.excludesFile '~/ignored'",
        ),
    ] {
        let project = Project::new();
        project.write(list, "private.txt\n");
        project.host(setting);
        project.inside("touch private.txt public.txt; git add -A; git commit -qm Work");
        assert_eq!(project.host("git ls-files"), "file\npublic.txt\n", "{list}");
    }
}

#[test]
fn the_users_global_hooks_run() {
    let project = Project::new();
    project.write_script("~/hooks/pre-commit", "touch ran");
    project.host("git config --global core.hooksPath '~/hooks'");
    project.inside("git commit -q --allow-empty -m Work");
    assert!(project.has("ran"));
}

#[test]
fn commits_are_unsigned_and_that_is_announced() {
    let project = Project::new();
    project.host("git config commit.gpgsign true; git config gpg.format ssh; git config user.signingkey ~/.ssh/key.pub");
    assert_holds(
        &project.said_about("git commit -q --allow-empty -m Work"),
        "sign",
    );
    assert_eq!(
        project.host("git log -1 --format=%s; git config commit.gpgsign"),
        "Work\ntrue\n"
    );
}

#[test]
fn a_hooks_missing_program_is_announced() {
    let mut project = Project::new();
    project.write_script(".git/hooks/pre-commit", "own-linter --all");
    assert_holds(
        &project.said_about("true"),
        "the hook pre-commit needs own-linter",
    );
    project.write_script("~/tools/own-linter", "true");
    project.put_on_path("tools");
    assert_eq!(project.said_about("true"), "");
}

#[test]
fn instructions_and_skills_come_in_and_logins_do_not() {
    let project = Project::new();
    project.write("~/.claude/CLAUDE.md", "for claude\n");
    project.write("~/.codex/AGENTS.md", "for codex\n");
    project.write("~/.claude/skills/own/SKILL.md", "a skill\n");
    project.write("~/.claude/.credentials.json", "made-up-login");
    let seen = project.inside(
        "cd; cat .claude/CLAUDE.md .codex/AGENTS.md .claude/skills/own/SKILL.md; ls -A .claude",
    );
    assert_eq!(seen, "for claude\nfor codex\na skill\nCLAUDE.md\nskills\n");
}

#[test]
fn a_linked_skill_comes_in() {
    let project = Project::new();
    project.write("~/dotfiles/linked/SKILL.md", "linked\n");
    project.write("~/.claude/skills/own/SKILL.md", "own\n");
    project.host("ln -s ../../dotfiles/linked ~/.claude/skills/linked");
    assert_eq!(
        project.inside("cat ~/.claude/skills/*/SKILL.md; ls ~"),
        "linked\nown\napp\n"
    );
}

#[test]
fn instructions_and_skills_are_read_only() {
    let project = Project::new();
    project.write("~/.claude/CLAUDE.md", "mine");
    project.write("~/.claude/skills/own/SKILL.md", "mine");
    let said =
        project.inside("cd ~/.claude; touch CLAUDE.md skills/own/SKILL.md skills/new 2>&1 || true");
    assert_eq!(said.matches("Read-only file system").count(), 3, "{said}");
}

#[test]
fn instructions_that_the_user_removes_leave_no_dead_link() {
    let project = Project::new();
    project.write("~/.claude/skills/own/SKILL.md", "mine");
    assert_eq!(project.inside("ls ~/.claude/skills"), "own\n");
    project.host("rm -r ~/.claude/skills");
    assert_eq!(
        project.inside("mkdir -p ~/.claude/skills/new; ls ~/.claude/skills"),
        "new\n"
    );
}
