//! Each upgrade step in the changelog has a test that follows it.

use std::process::Command;

use crate::common::Ran;
use crate::common::manual::{CHECKOUT, read};

/// The start of each step's row, and its test.
#[rustfmt::skip]
const STEPS: &[(&str, &str)] = &[
    ("A `run` that should stay", "slow_the_engines_name_keeps_a_run_in_its_container_and_its_home"),
    ("`/workspace` in a command", "the_projects_own_path_replaces_workspace"),
    ("A worktree or a `.venv`", "a_worktree_from_workspace_is_repaired"),
    ("A kept sandbox", "slow_one_of_the_last_release_is_made_again_with_its_home"),
    ("`--proxy-image`", "slow_one_of_the_first_release_is_made_again_with_its_home"),
    ("A compose file", "slow_an_earlier_compose_file_is_written_again_with_its_policy"),
    ("A Containerfile", "the_native_engine_leaves_a_containerfile_out"),
    ("An image with a policy", "slow_an_images_policy_is_the_default_and_its_required_one_binds_the_gateway"),
    ("A container that relies", "a_container_has_its_own_build_products"),
    ("An engine's socket", "slow_within_podman"),
    ("A subfolder", "an_empty_file_makes_a_subfolder_its_own_project"),
    ("A token in a remote's URL", "a_token_in_a_remotes_url_is_granted_with_a_yes"),
    ("An agent or a fleet", "a_policys_list_replaces_the_projects"),
    ("A program that needs a real secret from a `.env`", "show_takes_a_path_or_a_name"),
    ("A program that needs a real secret from an `--env-file`", "an_env_files_secrets_are_handed_in_by_name"),
    ("A provider's key", "a_providers_key_is_left_out_or_given_its_host"),
    ("`--secret` beside", "a_providers_key_is_left_out_or_given_its_host"),
    ("A sign-in", "claude_finds_the_shared_sign_in_unless_its_home_has_one"),
    ("A script that downloads", "a_file_gets_the_token_only_if_the_client_sends_its_placeholder"),
    ("A script that matches", "a_token_in_a_remotes_url_is_granted_with_a_yes"),
    ("An agent that should not delete", "a_policy_that_blocks_deletions_blocks_those_of_its_own_branches"),
    ("A policy that sets `repo-admin`", "a_policy_lifts_a_rule_by_its_id_or_as_forge_write"),
    ("An agent that reads GitLab's", "a_policy_lifts_a_rule_by_its_id_or_as_forge_write"),
    ("An agent that runs `gh pr update-branch", "a_branch_is_saved_before_github_rebases_it"),
    ("A script behind the gate", "a_variable_that_skips_the_hook_is_refused_unless_the_person_had_set_it"),
    ("A script that takes a password", "a_script_gets_the_one_value_that_it_asks_for_and_a_failure_keeps_its_status"),
    ("A script that starts `run`", "a_script_on_a_terminal_is_asked_nothing_if_its_input_is_elsewhere"),
    ("A script that reads `sandbox/BRANCH`", "a_script_reads_a_named_clones_branch_and_the_json"),
    ("A script that reads `run --list`", "a_script_reads_a_named_clones_branch_and_the_json"),
    ("A script that expects `run`", "run_opens_a_shell_only_with_no_command"),
    ("`0` or a bad value", "nonsense_is_refused_by_run_and_init_alike"),
    ("`$XDG_RUNTIME_DIR`", "a_folder_of_the_users_choice_holds_the_gate"),
    ("An agent in a folder", "a_known_agent_gets_checkpoints_unless_they_are_turned_off"),
    ("An agent that writes to a file", "a_larger_store_makes_a_large_file_writable"),
    ("A script that reads a saved", "saved_show_prints_the_command_for_an_ignored_file"),
    ("Saves from 0.1", "an_earlier_save_can_be_dropped"),
    ("Version 0.1 beside", "version_2_is_listed_and_restored"),
];

#[test]
fn each_has_a_test() {
    let changelog = read("CHANGELOG.md");
    let rows = changelog.lines().filter_map(|line| line.strip_prefix("| "));
    let rows = Vec::from_iter(rows.filter(|row| !row.starts_with("If you have")));
    assert_eq!(rows.len(), STEPS.len());
    for (row, (start, test)) in rows.into_iter().zip(STEPS) {
        assert!(row.starts_with(start), "no test is listed for: {row}");
        let mut grep = Command::new("grep");
        grep.args(["-rq", &format!("^fn {test}()"), "tests"]);
        assert_eq!(
            Ran::of(grep.current_dir(CHECKOUT)).code,
            Some(0),
            "{test} is gone"
        );
    }
}
