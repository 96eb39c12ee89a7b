//! A sandbox that root starts, and the limits that only a user with a cgroup can have.

use std::fs;

use crate::common::{assert_holds, wait_until};
use crate::project::Project;

#[test]
#[ignore = "needs root"]
fn the_agent_cannot_read_what_only_root_can() {
    let mut project = Project::of_root();
    project.write_script("~/tools/bin/tool", "echo works");
    project.host("echo private >~/tools/bin/key; chmod 640 ~/tools/bin/key");
    project.put_on_path("tools/bin");
    let ran = project.try_inside("", "tool; cat ~/tools/bin/key");
    assert_eq!(ran.stdout, "works\n");
    assert_holds(&ran.stderr, "Permission denied");
}

#[test]
#[ignore = "needs root"]
fn the_agent_cannot_leave_a_set_id_file() {
    let project = Project::of_root();
    project.inside(
        "set +e
        touch user group nested
        chmod u+s user
        chmod g+s group
        install -m 6755 file installed
        unshare --map-root-user chmod u+s nested
        true",
    );
    assert!(project.has("user"));
    assert_eq!(project.host("find . -type f -perm /6000"), "");
}

#[test]
#[ignore = "needs root"]
fn owners_and_groups_are_kept() {
    let project = Project::of_root();
    project.host("chgrp -R 4321 .; chmod -R g+w,o-rwx .");
    project.inside("echo more >>file; echo new >new; git add .; git commit -qm Inside");
    assert_eq!(
        project.host("stat -c %u:%g . file .git/config"),
        "0:4321\n".repeat(3)
    );
    assert_eq!(project.host("find . -not -user 0"), "");
    assert_eq!(project.host("git log -1 --format=%s"), "Inside\n");
}

#[test]
#[ignore = "needs root"]
fn a_folder_that_hands_its_group_down_still_does() {
    let project = Project::of_root();
    project.host("chgrp -R 4321 .; find . -type d -exec chmod g+ws {} +");
    project.inside("mkdir new; echo new >new/file; git add .; git commit -qm Inside");
    assert_eq!(project.host("stat -c %u:%g new/file"), "0:4321\n");
}

#[test]
#[ignore = "needs root"]
fn the_limit_on_memory_holds() {
    let project = Project::of_root();
    let allocate = |size| {
        project
            .try_inside(
                "--memory 64m",
                &format!("dd if=/dev/zero of=/dev/null bs={size} count=1"),
            )
            .code
    };
    assert_eq!(allocate("8M"), Some(0));
    assert_eq!(allocate("256M"), Some(137));
}

#[test]
#[ignore = "needs root, and a kernel that counts swap"]
fn the_limit_on_memory_leaves_no_room_for_swap() {
    let project = Project::of_root();
    let _running = project.start("--memory 64m", "echo ready; cat");
    let files = format!(
        "-path '*/ai-sandbox-{}/*' -name memory.memsw.limit_in_bytes",
        project.sandboxes()[0]
    );
    let files = format!(
        "{files} -o {}",
        files.replace("memsw.limit_in_bytes", "swap.max")
    );
    let limit = project.host(&format!("find /sys/fs/cgroup {files} | xargs cat"));
    assert!(["67108864\n", "0\n"].contains(&limit.as_str()), "{limit:?}");
}

#[test]
#[ignore = "needs root"]
fn the_limit_on_processes_holds() {
    let project = Project::of_root();
    let start = |count| {
        project.try_inside(
            "--pids 40",
            &format!("for job in $(seq {count}); do sleep 600 & done >/dev/null"),
        )
    };
    start(5).succeeded();
    assert_holds(&start(60).stderr, "fork");
}

#[test]
#[ignore = "needs root"]
fn the_cgroup_goes_with_the_sandbox() {
    let project = Project::of_root();
    let mut running = project.start("--pids 40", "echo ready; cat");
    let find = format!(
        "find /sys/fs/cgroup -name ai-sandbox-{} 2>/dev/null || true",
        project.sandboxes()[0]
    );
    let group = project.host(&find);
    assert_eq!(
        fs::read_to_string(format!("{}/pids.max", group.trim())).unwrap(),
        "40\n"
    );
    running.finish().succeeded();
    wait_until(|| project.host(&find).is_empty());
}

#[test]
#[ignore = "needs root, to be a user who surely has no cgroup"]
fn a_limit_is_an_error_for_a_user_without_a_cgroup() {
    let project = Project::new();
    for (option, value) in [("--memory", "64m"), ("--pids", "40"), ("--cpus", "1")] {
        project
            .try_inside(&format!("{option} {value}"), "touch ran")
            .was_an_error(option);
    }
    assert!(!project.has("ran"));
}
