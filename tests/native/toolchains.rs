//! The user's own tools work inside, without their logins.

use crate::common::assert_holds;
use crate::project::{Project, assert_lacks};

#[test]
fn a_folder_on_the_path_brings_its_installation_but_not_its_neighbours() {
    let mut project = Project::new();
    project.write_script("~/tool/bin/tool", "cat ~/tool/share/data");
    project.write("~/tool/share/data", "works\n");
    project.write("~/tool/notes", "private");
    project.put_on_path("tool/bin");
    assert_eq!(project.inside("tool; ls ~/tool"), "works\nbin\nshare\n");
}

#[test]
fn a_link_on_the_path_brings_the_installation_that_it_leads_to() {
    let mut project = Project::new();
    project.write_script(
        "~/.local/share/pipx/venvs/tool/bin/tool",
        "cat ~/.local/share/pipx/venvs/tool/pyvenv.cfg",
    );
    project.write("~/.local/share/pipx/venvs/tool/pyvenv.cfg", "works\n");
    project.write("~/.local/share/keyrings/login", "private");
    project.host("mkdir -p ~/.local/bin; ln -s ../share/pipx/venvs/tool/bin/tool ~/.local/bin");
    project.put_on_path(".local/bin");
    assert_eq!(project.inside("tool; ls ~/.local/share"), "works\npipx\n");
}

#[test]
fn the_home_is_no_installation() {
    let mut project = Project::new();
    project.write_script("~/bin/tool", "echo works");
    project.write("~/share/private", "text");
    project.put_on_path("bin");
    project.put_on_path("");
    assert_eq!(project.inside("tool; ls ~"), "works\napp\nbin\n");
}

#[test]
fn a_link_in_the_workspace_shows_nothing() {
    let mut project = Project::new();
    project.write_script("~/other/bin/tool", "echo private");
    project.host("mkdir tools; ln -s ~/other/bin bin; ln -s ~/other/bin/tool tools/tool");
    project.put_on_path("app/bin");
    project.put_on_path("app/tools");
    assert_eq!(project.inside("ls ~"), "app\n");
}

#[test]
fn logins_in_an_installation_are_hidden() {
    let mut project = Project::new();
    let logins = "~/.cargo/credentials.toml ~/.nvm/versions/node/v22/etc/npmrc ~/conda/.condarc";
    for login in logins.split(' ') {
        project.write(login, "made-up-login\n");
    }
    project.host("mkdir ~/conda/conda-meta");
    for (bin, name) in [
        (".cargo/bin", "one"),
        (".nvm/versions/node/v22/bin", "two"),
        ("conda/bin", "three"),
    ] {
        project.write_script(&format!("~/{bin}/{name}"), &format!("echo {name}"));
        project.put_on_path(bin);
    }
    assert_eq!(
        project.inside(&format!("one; two; three; cat {logins} || true")),
        "one\ntwo\nthree\n"
    );
}

#[test]
fn a_version_managers_other_versions_have_shims_too() {
    let project = Project::new();
    let bin = "~/.local/share/mise/installs/git/2/bin";
    project.host(&format!("mkdir -p {bin}; cp $(git --exec-path)/git {bin}"));
    let ran = project.try_inside("", &format!("{bin}/git push --force origin main"));
    ran.was_refused("git.push.force");
}

#[test]
fn mirrors_come_in_without_their_logins() {
    let mut project = Project::new();
    project.write(
        "~/.npmrc",
        "registry=https://npm.test/\n//npm.test/:_authToken=hush\n",
    );
    project.write(
        "~/.config/pip/pip.conf",
        "[global]\nindex-url = https://me:hush@pip.test/simple\n",
    );
    project.write(
        "~/.cargo/config.toml",
        "[registries.own]\nindex = 'sparse+https://crates.test/'\ntoken = 'hush'\n",
    );
    project.set("GOPROXY", "https://me:hush@go.test");
    let seen = project.inside("cat ~/.npmrc ~/.config/pip/pip.conf ~/.cargo/config.toml; env");
    for mirror in ["npm", "pip", "crates", "go"] {
        assert_holds(&seen, &format!("https://{mirror}.test"));
    }
    assert_lacks(&seen, "hush");
}

#[test]
fn a_mirror_that_the_user_drops_is_gone_from_the_next_sandbox() {
    let project = Project::new();
    project.write("~/.npmrc", "registry=https://npm.test/\n");
    assert_holds(&project.inside("cat ~/.npmrc"), "npm.test");
    project.host("rm ~/.npmrc");
    assert_eq!(project.inside("cat ~/.npmrc || true"), "");
}

#[test]
fn a_global_install_is_on_the_path_of_the_next_sandbox() {
    let project = Project::new();
    project.inside("mkdir -p $CARGO_INSTALL_ROOT/bin; cd $CARGO_INSTALL_ROOT/bin; echo 'echo works' >tool; chmod +x tool");
    assert_eq!(project.inside("tool"), "works\n");
}

#[test]
fn a_login_shell_keeps_the_path() {
    let mut project = Project::new();
    project.write_script("~/tools/tool", "echo works");
    project.put_on_path("tools");
    assert_eq!(project.inside("bash -lc tool"), "works\n");
}

#[test]
fn no_command_opens_the_users_shell() {
    let mut project = Project::new();
    project.write_script("~/shells/own", "echo own shell in $AI_SANDBOX_NETWORK");
    project.set("SHELL", project.home.join("shells/own").to_str().unwrap());
    assert_eq!(
        project.host("ai-sandbox run --engine native"),
        "own shell in allowlist\n"
    );
}
