//! The volumes and the images that an engine keeps for sandboxes.

use std::path::PathBuf;

use jiff::Timestamp;

use super::build::REPOSITORY;
use super::client::Engine;
use crate::Result;
use crate::backends::Stored;

/// How the name of each workspace begins, and so that of each of its volumes.
const VOLUMES: &str = "ai-sandbox-";

pub(super) fn all(engine: Engine) -> Result<Vec<Stored>> {
    let mut all = Vec::new();
    let names = engine.call(
        "list its volumes",
        ["volume", "ls", "--format", "{{.Name}}"],
    )?;
    let names = Vec::from_iter(names.lines().filter(|name| name.starts_with(VOLUMES)));
    let folders = inspect(engine, "volume", "{{.Mountpoint}}", &names);
    for (name, folder) in names.iter().zip(folders) {
        let (name, folder) = ((*name).to_owned(), PathBuf::from(folder));
        all.push(Stored::Volume { name, folder });
    }
    let listing = ["images", "--format", "{{.Repository}}:{{.Tag}}"];
    let tags = engine.call("list its images", listing)?;
    let is_ours = |tag: &&str| {
        tag.strip_prefix(REPOSITORY)
            .is_some_and(|it| it.starts_with(':'))
    };
    let mut tags = Vec::from_iter(tags.lines().filter(is_ours));
    tags.sort_unstable();
    tags.dedup();
    let details = inspect(engine, "image", "{{.Size}} {{json .Created}}", &tags);
    for (tag, details) in tags.iter().zip(details) {
        let (size, built) = details.split_once(' ').unwrap_or_default();
        all.push(Stored::Image {
            tag: (*tag).to_owned(),
            size: size.parse().ok(),
            built: built.trim_matches('"').parse::<Timestamp>().ok(),
        });
    }
    Ok(all)
}

/// A line for each of some volumes or images. All are empty if the engine does not answer for each.
fn inspect(engine: Engine, kind: &str, format: &str, names: &[&str]) -> Vec<String> {
    if names.is_empty() {
        return Vec::new();
    }
    let question = [kind, "inspect", "--format", format, "--"];
    let answer = engine.ask(question.iter().chain(names)).unwrap_or_default();
    let lines = Vec::from_iter(answer.lines().map(str::to_owned));
    match lines.len() == names.len() {
        true => lines,
        false => vec![String::new(); names.len()],
    }
}

/// The engine refuses to remove what a container uses.
pub(super) fn discard(engine: Engine, stored: &Stored) -> Result<()> {
    let words = match stored {
        Stored::Volume { name, .. } => ["volume", "rm", "--", name],
        Stored::Image { tag, .. } => ["image", "rm", "--", tag],
    };
    engine.call("remove it", words).map(drop)
}
