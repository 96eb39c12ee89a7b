//! What a container's image has, and what stays between its runs.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use ai_sandbox_verify::Identity;
use ai_sandbox_verify::mock::{Server, Transport, response};

use crate::common::{BINARY, Ran, assert_holds, installed, script, tools_folder};
use crate::main_job::{IMPORT, write_small_image};
use crate::project::{Engine, Project};

const OFFLINE: &[&str] = &["--network=none"];

/// Imports an image that has only Node. Returns the proxy through which it can install packages.
pub fn bare_base(project: &Project) -> Server {
    let folder = tools_folder().join("debian-bare");
    if project.client(&["image", "inspect", "localhost/bare"]).code != Some(0) {
        let (path, archive) = (
            "--change=ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
            folder.join("rootfs.tar"),
        );
        project
            .client(&["import", path, archive.to_str().unwrap(), "localhost/bare"])
            .succeeded();
    }
    let mirror = Server::start(Transport::Plain, move |request| {
        let name = request.uri().path().replace("%2b", "+").replace("%7e", "~");
        match fs::read(folder.join("mirror").join(name.trim_start_matches('/'))) {
            Ok(contents) => response(200, &[], contents),
            Err(_) => response(404, &[], ""),
        }
    });
    mirror.unwrap()
}

#[test]
#[ignore = "needs root and podman"]
fn the_projects_containerfile_is_built_once_it_is_trusted_and_when_it_changes() {
    let project = Project::new(Engine::Podman);
    fs::create_dir(project.folder.join(".ai-sandbox")).unwrap();
    let containerfile = format!("\u{feff}FROM {}\r\nCOPY note /note\r\n", project.image);
    project.write(".ai-sandbox/Containerfile", &containerfile);
    let run = |options: &[&str]| {
        let mut run = project.command(BINARY);
        Ran::of(
            run.args(["run", OFFLINE[0]])
                .args(options)
                .args(["--", "/bin/cat", "/note"]),
        )
    };
    for note in ["first", "second"] {
        project.write(".ai-sandbox/note", note);
        let untrusted = run(&[]);
        assert_eq!(untrusted.stdout, "");
        assert_holds(
            &untrusted.stderr,
            &format!("COPY note /note\n  note: {note}"),
        );
        assert_holds(
            &untrusted.stderr,
            "Containerfile is left out, since it is not trusted",
        );
        assert_eq!(run(&["--trust"]).succeeded(), note);
    }
    project.write(".ai-sandbox/unused.md", "No step copies this.");
    let again = run(&[]);
    assert_eq!(
        (again.stdout.as_str(), again.stderr.as_str()),
        ("second", "")
    );
    assert_holds(
        &run(&["--image", &project.image]).stderr,
        "another image is named",
    );

    fs::remove_file(project.folder.join(".ai-sandbox/note")).unwrap();
    symlink("/etc/passwd", project.folder.join(".ai-sandbox/note")).unwrap();
    assert_holds(&run(&[]).stderr, "is left out, since");
    run(&["--trust"]).was_an_error("is not a regular file");
}

#[test]
#[ignore = "needs root and podman"]
fn slow_a_step_added_to_inits_containerfile_downloads_as_the_user_would() {
    let project = Project::new(Engine::Podman);
    let identity = Identity::new(&["mirror.test"]).unwrap();
    project.write("company.pem", &identity.authority);
    let proxy = Server::start(Transport::Tls(identity.config), |_| {
        response(200, &[], "downloaded\n")
    })
    .unwrap();
    project
        .ai_sandbox(&["init", "--image", &project.image, "--ca-cert=company.pem"])
        .succeeded();
    let file = project.folder.join(".ai-sandbox/Containerfile");
    let step = format!(
        "USER 0\nRUN curl -fsS $(npm config get registry) >/note # {}\n",
        proxy.address
    );
    fs::write(&file, fs::read_to_string(&file).unwrap() + &step).unwrap();
    fs::write(
        project.path("home/.npmrc"),
        "registry=https://mirror.test/\n//mirror.test/:_authToken=hush\n",
    )
    .unwrap();

    let mut run = project.command(BINARY);
    run.env(
        "HTTPS_PROXY",
        format!("http://me:made-up-password@{}", proxy.address),
    );
    let text = "cat /note; env | grep -c ai-sandbox-downloads; grep -rc hush /usr/local/share/ai-sandbox-downloads/npm*; true";
    let ran = Ran::of(run.args(["run", "--trust", "--", "sh", "-c", text]));
    assert_eq!(ran.succeeded(), "downloaded\n0\n0\n");
    assert!(!project.calls().contains("made-up-password"));
}

#[test]
#[ignore = "needs root and .ci/engines"]
fn slow_the_reference_image_has_the_everyday_tools_and_keeps_what_is_installed() {
    let project = Project::new(Engine::Podman);
    let mirror = bare_base(&project);
    let rust = installed("rust-macos").with_file_name("");
    let run = |text: &str| {
        let mut run = project.command(BINARY);
        run.env("HTTP_PROXY", mirror.url()).args([
            "run",
            "--base=localhost/bare",
            "--package=hello",
            OFFLINE[0],
        ]);
        run.arg(format!("--volume={0}:{0}:ro", rust.display()));
        Ran::of(run.args(["--", "sh", "-ec", text]))
    };
    let install = format!(
        r#"exec >&2; cd /tmp; git lfs version; ps; rg -V; jq -V; gh --version; make -v; python3 -m venv venv
        echo 'int main() {{ return 0; }}' >c.c; cc c.c; ./a.out
        mkdir js; echo '{{"name": "js", "version": "1.0.0", "bin": {{"mine": "js"}}}}' >js/package.json; printf '#!/bin/sh\necho npm' >js/js
        npm pack ./js; npm install -g ./js-1.0.0.tgz
        mkdir py; cd py; echo 'def main(): print("pip")' >py.py
        echo 'import setuptools; setuptools.setup(name="py", py_modules=["py"], entry_points={{"console_scripts": ["py=py:main"]}})' >setup.py
        pip install --no-build-isolation .; cd ..
        PATH=$PATH:{}/bin; cargo new -q rs; cargo install -q --debug --path rs"#,
        rust.display()
    );
    run(&install).succeeded();
    let later = run("hello; mine; py; rs");
    assert_eq!(
        later.stdout, "Hello, world!\nnpm\npip\nHello, world!\n",
        "{later:#?}"
    );
    assert!(!later.stderr.contains("building"), "{later:#?}");
}

#[test]
#[ignore = "needs root and podman"]
fn a_container_has_its_own_build_products() {
    let project = Project::new(Engine::Podman);
    project.init_repository();
    let set_up = "printf '.venv\nnode_modules\n' >.gitignore; mkdir -p .venv app/node_modules vendor/node_modules
        echo host | tee .venv/pyvenv.cfg app/node_modules/a vendor/node_modules/a; touch package.json
        git add .; git add -f vendor; git commit -qm More
        mkdir app/tool; touch .git/pyvenv.cfg app/tool/pyvenv.cfg app/tool/main.py";
    project.on_host(set_up).succeeded();
    let text = "find .venv app/node_modules -type f; cat app/tool/main.py; git log -0; cat vendor/node_modules/a
        echo inside | tee .venv/pyvenv.cfg app/node_modules/a >node_modules/a";
    let first = project.sh(OFFLINE, text);
    assert_eq!(
        (first.stdout.as_str(), first.stderr.as_str()),
        ("host\n", "")
    );
    let read = "cat .venv/pyvenv.cfg app/node_modules/a; cat node_modules/a 2>/dev/null || ls";
    assert_eq!(
        project.on_host(read).succeeded(),
        "host\nhost\napp\npackage.json\ntop\nvendor\n"
    );
    assert_eq!(project.sh(OFFLINE, read).succeeded(), "inside\n".repeat(3));
    // This project's own path has a colon, which a mount's target cannot.
    let shared = project.sh(
        &[OFFLINE[0], "--volume=./.venv:/opt/venv"],
        "cat /opt/venv/pyvenv.cfg",
    );
    assert_eq!(shared.succeeded(), "host\n");
    assert_holds(
        &project.ai_sandbox(&["prune", "--dry-run"]).succeeded(),
        "build products of containers",
    );
}

#[test]
#[ignore = "needs root and podman"]
fn slow_git_starts_its_children_where_its_own_copy_is_a_link() {
    let project = Project::new(Engine::Podman);
    project.init_repository();
    write_small_image(&project);
    let mut import = project.command("/bin/sh");
    Ran::of(import.args(["-ec", &format!("cd ..; podman {IMPORT}")])).succeeded();
    let text = "git clone -q --no-local . /tmp/copy; echo edit >top; git stash -q; git push -f";
    let ran = project.ai_sandbox(&[
        "run",
        "--image=localhost/small",
        OFFLINE[0],
        "--",
        "sh",
        "-ec",
        text,
    ]);
    assert_eq!(ran.code, Some(126), "{ran:#?}");
    assert_eq!(project.on_host("git show stash:top").succeeded(), "edit\n");
}

#[test]
fn an_engines_socket_is_not_mounted_and_a_package_is_only_a_name() {
    let project = Project::new(Engine::Native);
    fs::create_dir_all(project.path("run/podman")).unwrap();
    let _listeners = ["run/podman/podman.sock", "socket", "other"]
        .map(|name| UnixListener::bind(project.path(name)).unwrap());
    for source in ["../run", "../run/podman/podman.sock", "../socket"] {
        project
            .sh(&["-v", &format!("{source}:/mnt:ro")], "true")
            .was_an_error("--docker gives it an engine");
    }
    project
        .sh(&["--dry-run", "-v", "../other:/mnt"], "true")
        .succeeded();
    for name in ["a b", "git-", "a;b", "--yes"] {
        assert_holds(
            &project.sh(&[&format!("--package={name}")], "true").stderr,
            "one Debian package",
        );
    }
    project
        .sh(&["--package=jq"], "true")
        .was_an_error("that option is for a container");
}

#[test]
fn dockers_snap_is_given_nothing_below_tmp() {
    let project = Project::new(Engine::Native);
    script(&project.path("bin/snap"), "echo Docker");
    symlink("snap", project.path("bin/docker")).unwrap();
    let mut run = project.command(BINARY);
    run.env("PATH", project.path("bin"));
    Ran::of(run.args(["run", "--engine=docker", "--volume=/tmp:/mnt", "--dry-run"]))
        .was_an_error("Docker's snap cannot see");
}
