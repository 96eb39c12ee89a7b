//! The changelog's upgrade steps that no other test follows. `tests/project/upgrade_steps.rs` has the whole list.

use crate::common::assert_holds;
use crate::project::{Project, assert_lacks};
use crate::terminal::Terminal;

#[test]
fn the_projects_own_path_replaces_workspace() {
    let project = Project::new();
    project.write("~/data/note", "mounted\n");
    let ran = project.try_inside("-v ~/data:$PWD/data", "pwd; cat data/note");
    assert_eq!(
        ran.succeeded(),
        format!("{}\nmounted\n", project.folder.display())
    );
}

#[test]
fn a_worktree_from_workspace_is_repaired() {
    let project = Project::new();
    project.host(r#"git worktree add -q side; sed -i "s|$PWD|/workspace|" side/.git .git/worktrees/side/gitdir"#);
    let branch = "git -C side branch --show-current";
    assert_eq!(project.try_on_host(branch).code, Some(128));
    project.host("git worktree repair side");
    assert_eq!(project.inside(branch), "side\n");
}

#[test]
fn the_native_engine_leaves_a_containerfile_out() {
    let project = Project::new();
    project.write(".ai-sandbox/Containerfile", "FROM localhost/absent\n");
    assert_eq!(
        project.try_inside("--trust", "cat file").succeeded(),
        "base\n"
    );
}

#[test]
fn an_empty_file_makes_a_subfolder_its_own_project() {
    let mut project = Project::new();
    project.write(".ai-sandbox/sandbox.toml", "env = ['FROM=above']\n");
    project.host("mkdir sub");
    project.folder.push("sub");
    let seen = || {
        project
            .try_inside("--trust", "echo ${FROM-nowhere}")
            .succeeded()
    };
    assert_eq!(seen(), "above\n");
    project.write(".ai-sandbox/sandbox.toml", "");
    assert_eq!(seen(), "nowhere\n");
}

#[test]
fn an_env_files_secrets_are_handed_in_by_name() {
    let mut project = Project::new();
    let (key, token) = ("madeUpValueOfTheShopKey1", "ghp_madeUpValueOfTheToken1");
    project.write(
        "~/variables",
        &format!("SHOP_SECRET={key}\nGH_TOKEN={token}\n"),
    );
    project.set("GH_TOKEN", token);
    let seen = |options: &str| {
        let options = format!("--env-file ~/variables {options}");
        project
            .try_inside(&options, "echo $SHOP_SECRET $GH_TOKEN")
            .succeeded()
    };
    assert_lacks(&seen(""), "madeUpValue");
    assert_eq!(
        seen("--show SHOP_SECRET -e GH_TOKEN"),
        format!("{key} {token}\n")
    );
}

#[test]
fn a_providers_key_is_left_out_or_given_its_host() {
    let mut project = Project::new();
    project.set("ANTHROPIC_API_KEY", "made-up-value-1");
    project.set("ANTHROPIC_BASE_URL", "https://llm.test/v1");
    let plan = "ai-sandbox run --engine native --agent claude --dry-run";
    assert_holds(&project.host(plan), "--secret=ANTHROPIC_API_KEY=llm.test ");
    let unset = project.host(&format!("env -u ANTHROPIC_API_KEY {plan}"));
    assert_lacks(&unset, "--secret=ANTHROPIC_API_KEY");
    let named = project.host(&format!("{plan} --secret ANTHROPIC_API_KEY=other.test"));
    assert_holds(&named, "--secret=ANTHROPIC_API_KEY=other.test ");
    assert_lacks(&named, "ANTHROPIC_API_KEY=llm.test");
}

#[test]
fn a_script_on_a_terminal_is_asked_nothing_if_its_input_is_elsewhere() {
    let project = Project::new();
    project.write("~/.npmrc", "registry=https://registry.test/\n");
    let script = "echo edit >file; ai-sandbox run -- git reset --hard </dev/null || true
        ai-sandbox approve $(ai-sandbox approve | head -c8) </dev/null
        ai-sandbox run -- git reset --hard </dev/null";
    assert_lacks(&Terminal::with_shell(&project, script).rest(), "? [");
    assert_eq!(project.read("file"), "base\n");
}

#[test]
fn a_script_reads_a_named_clones_branch_and_the_json() {
    let project = Project::new();
    let text = "git switch -qc fix; git commit -qm Fix --allow-empty";
    project.try_inside("--clone --name night", text).succeeded();
    assert_eq!(
        project.host("git log -1 --format=%s sandbox/night/fix"),
        "Fix\n"
    );
    assert_eq!(project.record("night")["status"], 0);
    let listed = project.host("ai-sandbox run --list --json");
    serde_json::from_str::<serde_json::Value>(&listed).unwrap();
    assert_holds(&listed, r#""night""#);
}

#[test]
fn run_opens_a_shell_only_with_no_command() {
    let project = Project::new();
    let input = "echo echo from the shell | ai-sandbox run --engine native";
    assert_eq!(project.host(input), "from the shell\n");
    assert_eq!(
        project.host(&format!("{input} -- cat")),
        "echo from the shell\n"
    );
}

#[test]
fn a_larger_store_makes_a_large_file_writable() {
    let mut project = Project::new();
    project.host("head -c 2M /dev/urandom >large");
    project.set("AI_SANDBOX_CHECKPOINT_MIB", "20");
    // Where the file system has reflinks, the file is writable either way.
    let has_reflinks = project
        .try_on_host("cp --reflink=always large ../copy")
        .code
        == Some(0);
    assert_eq!(
        project.try_inside("", ": >>large").code == Some(0),
        has_reflinks
    );
    project.set("AI_SANDBOX_CHECKPOINT_MIB", "200");
    project.inside(": >>large");
}

#[test]
fn saved_show_prints_the_command_for_an_ignored_file() {
    let project = Project::new();
    project.host(
        "echo notes >.gitignore; echo precious >notes; ai-sandbox exec -- git clean -fx notes",
    );
    let shown = project.host("ai-sandbox saved show $(ai-sandbox saved list | cut -d' ' -f1)");
    let (_, rest) = shown.split_once("read an ignored file with: ").unwrap();
    let (command, row) = rest.split_once('\n').unwrap();
    let id = row.split_whitespace().nth(1).unwrap();
    assert_eq!(
        project.host(&command.replace(" ID", &format!(" {id}"))),
        "precious\n"
    );
}
