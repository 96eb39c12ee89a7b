//! The logins among the files that a sandbox is shown.

use crate::project::{Project, assert_lacks};

#[test]
fn one_is_hidden_at_each_path_of_its_installation() {
    let mut project = Project::new();
    project.write("~/disk/conda/.condarc", "made-up-login\n");
    project.write_script("~/disk/conda/bin/tool", "echo works");
    project.host("mkdir ~/disk/conda/conda-meta; ln -s disk/conda ~/conda");
    project.put_on_path("conda/bin");
    let seen = project.inside("tool; cat ~/conda/.condarc ~/disk/conda/.condarc");
    assert_eq!(seen, "works\n");
}

#[test]
fn one_is_hidden_behind_its_link() {
    let mut project = Project::new();
    project.write("~/conda/share/settings", "made-up-login\n");
    project.write_script("~/conda/bin/tool", "echo works");
    project.host("mkdir ~/conda/conda-meta; ln -s share/settings ~/conda/.condarc");
    project.put_on_path("conda/bin");
    let seen = project.inside("tool; cat ~/conda/.condarc ~/conda/share/settings");
    assert_eq!(seen, "works\n");
}

#[test]
#[ignore = "needs root"]
fn the_systems_settings_come_without_them() {
    let project = Project::of_root();
    project.write(
        "~/etc/npmrc",
        "registry=https://npm.test/\n//npm.test/:_authToken=made-up-login\n",
    );
    project.write(
        "~/etc/gitconfig",
        "[http]\n\textraHeader = Authorization: made-up-login\n[diff]\n\trenames = copies\n",
    );
    project.write_script(
        "~/in-own-mounts",
        "mount -t overlay none -o lowerdir=$HOME/etc:/etc /etc
        exec ai-sandbox run --engine native -- cat /etc/npmrc /etc/gitconfig",
    );
    let seen = project.host("unshare --mount ~/in-own-mounts");
    assert_lacks(&seen, "made-up-login");
    assert!(seen.contains("https://npm.test/") && seen.contains("copies"));
}

#[test]
fn a_clone_sees_no_config_or_stash_of_the_users() {
    let project = Project::new();
    project.host(
        "git config own.setting made-up-login
        echo private >file
        git stash -q",
    );
    let look = "git config --list; git for-each-ref; git stash list; cat file
        grep -rs made-up-login /var/lib/ai-sandbox /run /mnt . || true";
    let seen = project.try_inside("--clone", look).succeeded();
    assert!(seen.ends_with("base\n"), "{seen}");
    assert_lacks(&seen, "made-up-login");
    assert_lacks(&seen, "stash");
}
