//! podman without root. It cannot make a network here, since `/dev/net/tun` may be root's alone.

use std::fs;
use std::os::unix::process::CommandExt;

use crate::common::{BINARY, Ran, tools_folder};
use crate::daemon::isolate_mounts;
use crate::project::{Engine, OWNER, Project, unique_name};

/// Gives the project's owner a name, further ids and the scratch folder, in a mount namespace of the calling thread's.
pub fn add_owners_account(project: &Project) {
    isolate_mounts(&project.path(""));
    let accounts = format!(
        "touch calls; echo owner:x:{OWNER}:{OWNER}::/:/bin/sh >>/etc/passwd; echo owner:x:{OWNER}: >>/etc/group
        echo owner:200000:65536 | tee -a /etc/subuid >>/etc/subgid; chown {OWNER}:{OWNER} . calls; chown -R {OWNER}:{OWNER} home"
    );
    let mut shell = std::process::Command::new("sh");
    Ran::of(shell.args(["-ec", &accounts]).current_dir(project.path(""))).succeeded();
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_rootless_podman() {
    let (project, name) = (Project::new(Engine::Podman), unique_name());
    project.init_repository();
    add_owners_account(&project);
    fs::copy(BINARY, project.path("bin/ai-sandbox")).unwrap();
    fs::remove_file(project.path("bin/podman")).unwrap();
    let as_owner = |text: &str| {
        let mut shell = project.command("/bin/sh");
        shell
            .env_remove("CONTAINERS_CONF")
            .env_remove("CONTAINERS_STORAGE_CONF")
            .uid(OWNER)
            .gid(OWNER);
        shell
            .env(
                "PATH",
                format!("{}:/usr/bin:/usr/sbin", project.path("bin").display()),
            )
            .env("XDG_RUNTIME_DIR", project.path("run"));
        Ran::of(shell.args(["-ec", text]))
    };
    let set_up = format!(
        r#"mkdir -p ../run ~/.config/containers; cd ~/.config/containers
        printf '[storage]\ndriver = "overlay"\n' >storage.conf
        printf '[containers]\nnetns = "none"\ndefault_ulimits = ["nofile=1024:1024"]\n' >containers.conf
        printf '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n' >>containers.conf
        podman import -q --change 'ENV PATH=/usr/local/bin:/usr/bin:/bin' {:?} localhost/base"#,
        tools_folder().join("debian-base/rootfs.tar")
    );
    as_owner(&set_up).succeeded();

    let run = "ai-sandbox run --image localhost/base --network none";
    let outcomes = [
        format!("{run} -- sh -ec 'id -u; echo new >top; git commit -qam Inside; git config core.fsmonitor false; git config alias.a !a'"),
        format!("{run} --name {name} -- sh -c 'echo work >file; git clean -fd'"),
        format!("ai-sandbox run --list; ai-sandbox log; ai-sandbox run --remove {name}; git log -1 --format=%s; test -z \"$(git config alias.a)\""),
        format!("{run} --clone -- git switch -qc mine; git rev-parse --verify -q sandbox/mine"),
    ]
    .map(|text| as_owner(&text));
    as_owner("podman system reset --force; podman system migrate");
    let [first, refused, later, cloned] = outcomes;
    // Under cgroups v1, a user has no controller.
    let has_limits = std::path::Path::new("/sys/fs/cgroup/cgroup.controllers").exists();
    assert!(
        has_limits || first.stderr.contains("has not applied --memory"),
        "{first:#?}"
    );
    assert_eq!(first.succeeded(), format!("{OWNER}\n"));
    refused.was_refused("git.clean");
    let later = later.succeeded();
    assert!(
        [&name, "git.clean", "Inside"]
            .iter()
            .all(|part| later.contains(part)),
        "{later}"
    );
    cloned.succeeded();
}
