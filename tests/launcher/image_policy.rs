//! The policies that are installed in an image hold when `run` builds on it.

use std::fs;

use crate::common::{BINARY, Ran, assert_holds};
use crate::project::{Engine, Project};

const CONTAINERFILE: &str = r#"ARG BASE
FROM $BASE
COPY ai-sandbox policy.toml /
RUN ["/ai-sandbox", "install", "--policy", "/policy.toml"]
COPY required.toml /etc/ai-sandbox/
"#;
const POLICY: &str = r#"deny = [{ id = "acme.tag", command = "git tag", reason = "Ours." }]"#;

#[test]
#[ignore = "needs root and podman"]
fn slow_an_images_policy_is_the_default_and_its_required_one_binds_the_gateway() {
    let mut project = Project::new(Engine::Podman);
    let context = project.path("context");
    fs::create_dir(&context).unwrap();
    fs::copy(BINARY, context.join("ai-sandbox")).unwrap();
    for (name, text) in [
        ("Containerfile", CONTAINERFILE),
        ("policy.toml", POLICY),
        ("required.toml", "rules.publish = 'block'"),
    ] {
        fs::write(context.join(name), text).unwrap();
    }
    let (base, image) = (
        format!("--build-arg=BASE={}", project.image),
        "localhost/ai-sandbox-test-policies",
    );
    project
        .podman(&[
            "build",
            "--network=none",
            &base,
            "--tag",
            image,
            context.to_str().unwrap(),
        ])
        .succeeded();
    project.image = image.to_owned();
    let tag = "cd; git init -q a; git -C a tag";

    assert_holds(&project.sh(&["--network=none"], tag).stderr, "[acme.tag]");

    project.write("empty.toml", "");
    project
        .sh(&["--network=none", "--policy=empty.toml"], tag)
        .succeeded();

    project.write("own.toml", "rules.publish = 'allow'");
    let publish = r#"curl -sS -XPUT -H 'Content-Type: application/json' -d '{"_attachments": {}}' https://registry.test/a"#;
    let mut run = project.run(&["--policy=own.toml", "--registry=registry.test"]);
    let ran = Ran::of(run.args(["sh", "-ec", &format!("{tag}; {publish}")]));
    assert_holds(&ran.succeeded(), "ai-sandbox: blocked:");
}
