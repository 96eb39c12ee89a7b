//! Builds a sandbox's image, whose tag is a hash of all that goes into it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use ai_sandbox_support::message::word;
use ai_sandbox_support::{At, files};

use super::client::Engine;
use super::downloads::Downloads;
use crate::backends::image::BuildContext;
use crate::backends::{Build, Document};
use crate::config::Config;
use crate::config::project::image::CONTAINERFILE;
use crate::{Result, say, short_hash};

/// The name that all our images have before their tags.
pub(super) const REPOSITORY: &str = "localhost/ai-sandbox";
/// The label with the id of the image's base, whose name can move to another image.
const BASE_LABEL: &str = "ai-sandbox.base";

/// Returns the image's tag.
pub(super) fn image(
    engine: Engine,
    config: &Config,
    context: &BuildContext,
    build: Build,
) -> Result<String> {
    let hashes = context
        .files
        .iter()
        .map(|file| (&file.name, file.is_program, short_hash(&file.contents)));
    let inputs = format!(
        "{:?}",
        (
            &context.containerfile,
            &context.arguments,
            Vec::from_iter(hashes)
        )
    );
    let tag = format!("{REPOSITORY}:{}", short_hash(inputs));
    if build == Build::IfMissing && is_current(engine, &tag, context.base.as_deref()) {
        return Ok(tag);
    }
    let mut base = String::new();
    if let Some(name) = &context.base {
        base = pull(engine, name)?;
    }
    engine.check_reachable()?;
    let downloads = match context.downloads {
        true => Downloads::new(config),
        false => Downloads::default(),
    };
    let containerfile = Document::new(CONTAINERFILE, downloads.added_to(&context.containerfile));
    let folder = engine.scratch_folder()?;
    let folder = folder.path();
    for file in context
        .files
        .iter()
        .chain(&downloads.files)
        .chain([&containerfile])
    {
        let path = folder.join(&file.name);
        fs::create_dir_all(path.with_file_name("")).at("write", &path)?;
        for above in path
            .ancestors()
            .skip(1)
            .take_while(|above| *above != folder)
        {
            fs::set_permissions(above, Permissions::from_mode(0o755)).at("write", above)?;
        }
        files::replace(&path, &file.contents, file.mode())?;
    }
    say("building the image; this is needed once");
    let mut client = engine.command(["build", "--force-rm", "--tag", &tag, "--file"]);
    client.arg(folder.join(CONTAINERFILE));
    client.arg(format!("--label={BASE_LABEL}={base}"));
    for (name, value) in &context.arguments {
        client.arg(format!("--build-arg={name}={value}"));
    }
    downloads.pass_to(&mut client);
    if build == Build::Again {
        client.args(["--no-cache", "--build-arg=UPDATE=1"]);
    }
    engine.show_progress("build the image", client.arg(folder))?;
    Ok(tag)
}

/// Whether the image exists, and is built on what the name of its base stands for now. One call answers both.
fn is_current(engine: Engine, tag: &str, base: Option<&str>) -> bool {
    let format = "{{.Id}} {{json .Config.Labels}}";
    let question = ["image", "inspect", "--format", format, "--", tag];
    let answer = engine
        .ask(question.into_iter().chain(base))
        .unwrap_or_default();
    match Vec::from_iter(answer.lines())[..] {
        [_] => base.is_none(),
        [own, base] => {
            let id = base
                .split(' ')
                .next()
                .unwrap_or_default()
                .trim_start_matches("sha256:");
            own.contains(&format!("\"{BASE_LABEL}\":\"{id}\""))
        }
        _ => false,
    }
}

fn id(engine: Engine, image: &str) -> Option<String> {
    let id = engine.ask(["image", "inspect", "--format", "{{.Id}}", "--", image])?;
    Some(id.trim_start_matches("sha256:").to_owned())
}

/// Returns the id of an image, after pulling it if it is missing.
pub(super) fn pull(engine: Engine, image: &str) -> Result<String> {
    if let Some(id) = id(engine, image) {
        return Ok(id);
    }
    engine.check_reachable()?;
    let action = format!("find the image {}", word(image));
    engine.show_progress(&action, &mut engine.command(["pull", "--", image]))?;
    id(engine, image).ok_or_else(|| engine.error("find the image", image))
}
