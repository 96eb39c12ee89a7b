//! Reads the policies that are installed in an image of the user's.

use std::fs;

use ai_sandbox_support::message::word;
use ai_sandbox_support::{At, StateFile, files};

use super::client::Engine;
use super::{arguments, build};
use crate::backends::container::Container;
use crate::backends::image::linux_binary;
use crate::config::mount::Mount;
use crate::config::places::{self, SandboxFolder};
use crate::config::values::User;
use crate::config::{Limits, Name};
use crate::inside::BakedPolicies;
use crate::{Result, short_hash};

/// Where the image sees this program while it is read.
const READER: &str = "/ai-sandbox-reader";

/// The answer is kept for each image's id, since it takes a container to get it.
pub(super) fn of(engine: Engine, image: &str, sandbox: &Name) -> Result<BakedPolicies> {
    let id = build::pull(engine, image)?;
    let name = format!("images/{}.json", short_hash(&id));
    let file = StateFile::new(places::state()?.join(name));
    if let Ok(Some(known)) = file.load() {
        return Ok(known);
    }
    // An engine can mount what is in the sandbox's folder, but perhaps not the program's own file.
    let (binary, copy) = (
        linux_binary()?,
        SandboxFolder::of(sandbox)?.0.join("reader"),
    );
    files::replace(&copy, fs::read(&binary).at("read", &binary)?, 0o755)?;
    let mut container = Container::bare(User(0, 0), Limits::SMALL);
    container.entrypoint = READER;
    container
        .mounts
        .push(Mount::bind(&copy, READER).read_only());
    let mut words = arguments::container(engine, &container);
    words.extend(["--network=none", "--workdir=/", &id, "print-policies"].map(String::from));
    let action = format!("read the policy in {}", word(image));
    let answer = engine.call(&action, words);
    files::remove(&copy)?;
    let baked =
        serde_json::from_str(&answer?).map_err(|error| engine.error(&action, error.to_string()))?;
    file.store(&baked)?;
    Ok(baked)
}
