//! The main job on each engine and runtime, against a real Gitea. `main-job.sh` has its steps.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::common::manual::CHECKOUT;
use crate::common::release::unpack_archive;
use crate::common::{BINARY, Ran, assert_holds, installed, script};
use crate::guest::Guest;
use crate::project::{Engine, OWNER, Project};
use crate::rootless::add_owners_account;
use crate::servers::Servers;

const JOB: &str = include_str!("main-job.sh");
/// The end of a command that imports the image of `small-image.sh`.
pub const IMPORT: &str =
    "import --change 'ENV PATH=/usr/bin:/bin' small.tar localhost/small >/dev/null";

/// Gives a test's scratch folder the binary, the job, the forge's authority and the small image.
fn provide(project: &Project, servers: &Servers) {
    script(&project.path("bin/main-job"), JOB);
    fs::copy(BINARY, project.path("bin/ai-sandbox")).unwrap();
    fs::copy(servers.path("ca.pem"), project.path("ca.pem")).unwrap();
    write_small_image(project);
}

pub fn write_small_image(project: &Project) {
    let mut maker = Command::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/launcher/small-image.sh"
    ));
    Ran::of(maker.stdout(fs::File::create(project.path("small.tar")).unwrap())).succeeded();
}

/// A shell in the scratch folder, with the forge's token.
fn shell(project: &Project, servers: &Servers, text: &str) -> Command {
    let mut shell = project.command("/bin/sh");
    let path = format!("{}:/usr/bin:/usr/sbin", project.path("bin").display());
    shell.env("PATH", path).envs(servers.tokens());
    shell.current_dir(project.path("")).args(["-ec", text]);
    shell
}

#[track_caller]
fn assert_done(servers: &Servers, branch: &str, owner: u32, ran: Ran) {
    let (said, tip) = (ran.succeeded(), servers.git(&format!("rev-parse {branch}")));
    for part in [
        "refused, with ai-sandbox-placeholder",
        &format!("{}\trefs/heads/{branch}", tip.trim()),
        &format!("work belongs to {owner}\n"),
        "block  git.push.protected",
        "block  network.denied",
        "It would write to a protected branch",
    ] {
        assert_holds(&said, part);
    }
    assert_eq!(
        servers.git(&format!("log --format=%s main..{branch}")),
        "Work\n"
    );
}

/// The job with this binary and no option for a back end, where no engine can be started.
fn with_no_engine(binary: &Path) {
    let (project, servers) = (Project::new(Engine::Podman), Servers::start());
    provide(&project, &servers);
    fs::copy(binary, project.path("bin/ai-sandbox")).unwrap();
    let text = "rm bin/podman; unshare --mount sh -ec '
        for engine in /usr/bin/podman /usr/bin/docker; do test ! -e $engine || mount --bind /dev/null $engine; done
        main-job native --ca-cert ../ca.pem'";
    assert_done(
        &servers,
        "native",
        0,
        Ran::of(&mut shell(&project, &servers, text)),
    );
}

#[test]
#[ignore = "needs root and .ci/engines, and builds the last commit"]
fn slow_when_installed_from_a_git_url() {
    let root = TempDir::new().unwrap();
    let mut install = Command::new(env!("CARGO"));
    install.args([
        "install",
        "--locked",
        "--root=.",
        "--git",
        &format!("file://{CHECKOUT}"),
        "ai-sandbox",
    ]);
    Ran::of(install.current_dir(&root)).succeeded();
    let binary = root.path().join("bin/ai-sandbox");
    let headers = Ran::of(
        Command::new("readelf")
            .arg("--program-headers")
            .arg(&binary),
    )
    .succeeded();
    assert!(
        headers.contains("LOAD") && !headers.contains("INTERP"),
        "{headers}"
    );
    with_no_engine(&binary);
}

#[test]
#[ignore = "needs root and .ci/engines, and builds a release"]
fn slow_from_the_release_archive() {
    let folder = TempDir::new().unwrap();
    with_no_engine(&unpack_archive(folder.path()).join("ai-sandbox"));
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_on_rootful_docker() {
    let (project, servers) = (Project::new(Engine::Dockerd("docker-26")), Servers::start());
    provide(&project, &servers);
    let text = format!(
        "docker {IMPORT}; main-job rootful --engine docker --image localhost/small --ca-cert ../ca.pem"
    );
    assert_done(
        &servers,
        "rootful",
        0,
        Ran::of(&mut shell(&project, &servers, &text)),
    );
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_on_rootless_docker() {
    let (project, servers) = (Project::new(Engine::Podman), Servers::start());
    provide(&project, &servers);
    add_owners_account(&project);
    let tools = ["docker-26", "containerd"].map(|name| installed(name).display().to_string());
    let text = format!(
        r#"PATH={}:$PATH; export XDG_RUNTIME_DIR=$PWD/run; mkdir run
        unshare -Urnm --map-auto sh -c 'mount -t tmpfs tmpfs /run; ip link set lo up
            exec dockerd --rootless --iptables=false --ip6tables=false -H $DOCKER_HOST --data-root ~/data --exec-root $PWD/run/x --pidfile $PWD/run/pid' >dockerd.log 2>&1 &
        trap "kill $!; wait" EXIT
        until docker version >/dev/null 2>&1; do kill -0 $! || cat dockerd.log >&2; kill -0 $!; sleep 0.2; done
        docker {IMPORT}; main-job rootless --engine docker --image localhost/small --ca-cert ../ca.pem"#,
        tools.join(":")
    );
    let ran = Ran::of(shell(&project, &servers, &text).uid(OWNER).gid(OWNER));
    assert_done(&servers, "rootless", OWNER, ran);
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_on_gvisor() {
    let (project, servers) = (Project::new(Engine::Podman), Servers::start());
    provide(&project, &servers);
    let options = format!(
        "--image localhost/small --runtime {:?}",
        installed("gvisor").join("runsc")
    );
    let text = format!("podman {IMPORT}; main-job gvisor {options} --ca-cert ../ca.pem");
    assert_done(
        &servers,
        "gvisor",
        0,
        Ran::of(&mut shell(&project, &servers, &text)),
    );

    let text = format!(
        r#"set -- {options}; cd gvisor; ai-sandbox run "$@" -- cat /proc/version
        ai-sandbox approve $(ai-sandbox approve | grep 'by a shim' | cut -c-8) --run"#
    );
    let kernel = Ran::of(&mut shell(&project, &servers, &text)).succeeded();
    assert_holds(&kernel, "Linux version 4.4.0");
    assert_eq!(
        servers.git("rev-parse main"),
        servers.git("rev-parse gvisor")
    );
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_on_debian_13_with_cgroups_v2() {
    // Under emulation, a debug build takes minutes for each start.
    let mut build = Command::new(env!("CARGO"));
    Ran::of(build.args(["build", "--profile=dist", "--locked", "--bin=ai-sandbox"])).succeeded();
    let release = Path::new(BINARY).with_file_name("../dist/ai-sandbox");
    let (project, servers) = (Project::new(Engine::Podman), Servers::start());
    provide(&project, &servers);
    fs::copy(release, project.path("bin/ai-sandbox")).unwrap();
    let guest = Guest::boot(&project.path(""));
    guest.copy(
        &["bin/main-job", "bin/ai-sandbox"].map(|name| project.path(name)),
        "/usr/local/bin",
    );
    guest.copy(
        &["ca.pem", "small.tar"].map(|name| project.path(name)),
        "/home/owner",
    );
    let sh = |text: &str| {
        guest.sh(&format!(
            "export FORGE_TOKEN={}; {text}",
            servers.forge_token
        ))
    };
    let facts = sh(
        "stat -fc %T /sys/fs/cgroup; podman info --format '{{.Host.Security.Rootless}} {{.Version.Version}}'",
    );
    assert_holds(&facts.succeeded(), "cgroup2fs\ntrue 5.");

    sh(&format!("podman {IMPORT}")).succeeded();
    for (branch, options) in [
        ("native", "--engine native"),
        ("podman", "--image localhost/small"),
    ] {
        let ran = sh(&format!("main-job {branch} {options} --ca-cert ../ca.pem"));
        assert_done(&servers, branch, OWNER, ran);
        // `tail` keeps all of a line in memory.
        let text = format!(
            "cd {branch}; systemd-run -q --user --scope ai-sandbox run {options} --network none --memory 128m --pids 32 -- sh -c '
                tail /dev/zero; echo memory $?; for n in {}; do sleep 600 & echo $n; done'",
            Vec::from_iter((1..=40).map(|number| number.to_string())).join(" ")
        );
        let limited = sh(&text);
        assert!(
            limited.stdout.starts_with("memory 137\n1\n") && !limited.stdout.contains("\n32\n"),
            "{limited:#?}"
        );
        assert_holds(&limited.stderr, "Cannot fork");
    }
}
