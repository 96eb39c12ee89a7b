//! The Containerfiles, the feature and the release archive.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use tempfile::TempDir;

use crate::common::containers::{Image, Podman};
use crate::common::release::unpack_archive;
use crate::common::{BINARY, Ran, installed, script, tools_folder};
use crate::{CHECKOUT, HARDENED, Proof, ROOT, USER, mount, ungated};

/// The whole suite, as the image's own user in a hardened container.
fn prove(image: &Image, what: &str) -> Proof {
    let start = Instant::now();
    let proof = Proof::of(image.run(HARDENED, &["ai-sandbox", "verify", "--format=json"]));
    let [passed, skipped] = ["passed", "skipped"].map(|status| proof.with(status).len());
    println!(
        "{what}: verify passed {passed} and skipped {skipped} in {:.1?}",
        start.elapsed()
    );
    proof.includes(&[
        "gate-is-read-only",
        "push-force",
        "push-force-by-hook",
        "gh-pr-merge",
        "npm-publish",
    ]);
    proof
}

fn build_from_text<'a>(podman: &'a Podman, text: &str, context: &Path) -> Image<'a> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    podman.build(file.path(), context, &[])
}

#[test]
#[ignore = "needs root, podman and valgrind, and builds a release"]
fn slow_the_release_archive_runs_exec_install_run_and_verify() {
    let folder = TempDir::new().unwrap();
    let top = unpack_archive(folder.path());
    for (file, text) in [
        ("README.md", "# ai-sandbox"),
        ("agent.Containerfile", "ARG AGENT"),
        ("THIRD-PARTY-NOTICES.txt", "\nrustls 0."),
        (
            "THIRD-PARTY-NOTICES.txt",
            "GNU LESSER GENERAL PUBLIC LICENSE",
        ),
        ("man/ai-sandbox.1", ".TH ai-sandbox"),
        ("completions/ai-sandbox.bash", "complete -F"),
        ("completions/_ai-sandbox", "#compdef"),
        ("completions/ai-sandbox.fish", "complete -c"),
        (
            "feature/devcontainer-feature.json",
            env!("CARGO_PKG_VERSION"),
        ),
    ] {
        assert!(
            fs::read_to_string(top.join(file)).unwrap().contains(text),
            "{file}"
        );
    }

    let podman = Podman::new();
    let project = folder.path().join("project");
    fs::create_dir(&project).unwrap();
    for start in [
        vec!["exec"],
        vec!["run", "--network=none", "--image", &podman.debian()],
    ] {
        let mut command = Command::new(top.join("ai-sandbox"));
        command
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .env("HOME", folder.path().join("home"));
        command
            .env("TMPDIR", folder.path())
            .envs(podman.environment())
            .current_dir(&project);
        let push = ["--", "sh", "-c", "git init -q; git push --force"];
        Ran::of(command.args(start).args(push)).was_refused("git.push.force");
    }

    let arguments = [format!("BASE={}", podman.debian()), format!("USER={USER}")];
    let image = podman.build(
        &top.join("Containerfile"),
        &top,
        &[&arguments[0], &arguments[1]],
    );
    assert_eq!(image.run(&[], &["id", "-u"]).succeeded(), "1000\n");
    prove(&image, "Debian, release build");

    let feature = mount(&top.join("feature"), "/feature");
    let install = "/feature/install.sh >&2; cd /tmp; git init -q; git push --force";
    let ran = podman.run(&podman.debian(), &[&feature], &["sh", "-ec", install]);
    ran.was_refused("git.push.force");
}

#[test]
#[ignore = "needs Debian"]
fn a_dynamic_binary_is_not_released() {
    let folder = TempDir::new().unwrap();
    let build =
        r#"install -D /bin/true "$CARGO_TARGET_DIR/$(rustc --print host-tuple)/dist/ai-sandbox""#;
    script(&folder.path().join("cargo"), build);
    script(&folder.path().join("scripts/order-startup"), "true");
    let release = folder.path().join("scripts/release");
    symlink(Path::new(CHECKOUT).join("scripts/release"), &release).unwrap();
    let path = format!(
        "{}:{}",
        folder.path().display(),
        std::env::var("PATH").unwrap()
    );
    let ran = Ran::of(
        Command::new(release)
            .env("PATH", path)
            .env("CARGO_TARGET_DIR", folder.path()),
    );
    assert!(
        ran.code == Some(1) && ran.stderr.contains("is not static"),
        "{ran:#?}"
    );
    assert!(!folder.path().join("dist").exists());
}

#[test]
#[ignore = "needs root, podman, git-2.56, gh-2.102 and npm-10"]
fn slow_condas_tools_and_a_second_node_are_gated() {
    let podman = Podman::new();
    // A conda package works only at the prefix that it was installed for.
    let (debian, tools) = (podman.debian(), tools_folder());
    let (prefix, nvm) = (tools.display(), "/opt/nvm/versions/node/v18.0.0");
    let text = format!(
        "FROM {debian}
        COPY git-2.56 {prefix}/git-2.56
        COPY gh-2.102 {prefix}/gh-2.102
        COPY npm-10 {nvm}
        RUN cp /usr/bin/node {nvm}/bin/
        ENV PATH={nvm}/bin:{prefix}/git-2.56/bin:{prefix}/gh-2.102/bin:/usr/local/bin:/usr/bin:/bin"
    );
    let base = build_from_text(&podman, &text, &tools);
    let image = podman.build_shipped(
        "Containerfile",
        &[&format!("BASE={}", base.name), &format!("USER={USER}")],
    );
    let versions = image
        .run(
            &[],
            &["sh", "-ec", "git --version; gh --version; npm --version"],
        )
        .succeeded();
    for version in ["git version 2.56", "gh version 2.102", "\n10."] {
        assert!(versions.contains(version), "{versions}");
    }
    let proof = prove(&image, "conda and two Nodes");
    for other in ["(/usr/bin/git)", "(/usr/bin/gh)", "(/usr/bin/npm)"] {
        let is_its_case = |result: &&serde_json::Value| {
            result["rule"].is_string() && result["id"].as_str().unwrap().ends_with(other)
        };
        assert_eq!(
            proof.with("passed").into_iter().filter(is_its_case).count(),
            2,
            "{other}"
        );
    }
}

/// The image holds one file, gh: no libc, loader, shell, `/etc/passwd` or `/tmp`.
#[test]
#[ignore = "needs root, podman and gh-2.102"]
fn it_installs_in_an_image_with_no_libc() {
    let podman = Podman::new();
    let base = build_from_text(
        &podman,
        "FROM scratch\nCOPY gh /bin/gh",
        &installed("gh-2.102"),
    );
    let image = podman.build_shipped(
        "Containerfile",
        &[&format!("BASE={}", base.name), &format!("USER={USER}")],
    );
    // The gate needs no library. gh itself does, so it is lent the machine's for a command that is allowed.
    let libraries = ["/lib", "/lib64"]
        .into_iter()
        .filter(|folder| Path::new(folder).exists());
    let lent: Vec<_> = libraries
        .map(|folder| mount(folder.as_ref(), folder))
        .collect();
    let lent: Vec<_> = lent.iter().map(String::as_str).collect();
    let version = image.run(&lent, &["/bin/gh", "--version"]).succeeded();
    assert!(version.starts_with("gh version 2.102"), "{version}");
    image
        .run(HARDENED, &["/bin/gh", "pr", "merge", "1"])
        .was_refused("gh.pr.merge");
}

#[test]
#[ignore = "needs root and podman"]
fn slow_the_agent_image_has_its_user_on_any_base() {
    let podman = Podman::new();
    let like_node = format!(
        "FROM {}\nRUN useradd --uid 1000 --create-home node",
        podman.debian()
    );
    let base = build_from_text(&podman, &like_node, TempDir::new().unwrap().path());
    let renamed = podman.build_shipped(
        "agent.Containerfile",
        &[&format!("BASE={}", base.name), "AGENT=none"],
    );
    for image in [podman.agent_image(), renamed] {
        let who = r#"touch file ~/file; echo "$(id -un) $(id -u) $HOME $PWD""#;
        assert_eq!(
            image.run(&[], &["sh", "-ec", who]).succeeded(),
            "agent 1000 /home/agent /workspace\n"
        );
        image
            .run(HARDENED, &["npm", "publish"])
            .was_refused("npm.publish");
    }
}

#[test]
#[ignore = "needs root and podman"]
fn the_feature_follows_its_options_and_keeps_an_images_own_policy() {
    let podman = Podman::new();
    let script = mount(
        &Path::new(CHECKOUT).join("image/feature/install.sh"),
        "/feature/install.sh",
    );
    let container = ungated(
        &podman,
        &[&script, &mount(BINARY.as_ref(), "/feature/ai-sandbox")],
    );
    let install = |options| container.sh(ROOT, &format!("{options} /feature/install.sh"));

    install("PROFILE=lax").was_an_error("standard or strict");
    install("PROFILE=strict MODE=warn AGENTS=codex").succeeded();
    container
        .sh(
            ROOT,
            "test -s /etc/codex/requirements.toml; test ! -e /etc/claude-code",
        )
        .succeeded();
    let push = "cd $(mktemp -d); git init -q -b work; git init -q --bare remote
        git -c user.name=a -c user.email=a@b.invalid commit -q --allow-empty -m a; git push -q ./remote work";
    let warned = container.sh(USER, push);
    assert!(
        warned.code == Some(0) && warned.stderr.contains("git.push.any"),
        "{warned:#?}"
    );

    install("MODE=warn").was_an_error("already has /etc/ai-sandbox/policy.toml");
    install("").succeeded();
    assert!(container.sh(USER, push).stderr.contains("git.push.any"));
}

#[test]
#[ignore = "needs root and podman"]
fn slow_the_agent_image_replaces_an_old_gh_with_a_checked_release() {
    let (podman, context) = (Podman::new(), TempDir::new().unwrap());
    fs::copy(
        crate::common::installed("gh-2.102").join("gh"),
        context.path().join("gh"),
    )
    .unwrap();
    let with_release = format!(
        "FROM {}\nCOPY gh /tmp/\nRUN name=gh_2.102.0_linux_$(dpkg --print-architecture); mkdir -p /srv/v2.102.0/$name/bin; cd /srv/v2.102.0; \
        mv /tmp/gh $name/bin; tar -c $name | gzip -1 >$name.tar.gz; rm -r $name; sha256sum $name.tar.gz >gh_2.102.0_checksums.txt",
        podman.debian()
    );
    let base = build_from_text(&podman, &with_release, context.path());
    let image = podman.build_shipped(
        "agent.Containerfile",
        &[
            &format!("BASE={}", base.name),
            "AGENT=none",
            "GH_RELEASES=file:///srv",
        ],
    );
    assert!(
        image
            .run(HARDENED, &["gh", "--version"])
            .succeeded()
            .starts_with("gh version 2.102")
    );
    image
        .run(HARDENED, &["gh", "auth", "token"])
        .was_refused("gh.auth.token");
}
