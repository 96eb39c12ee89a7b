//! Saves work as one commit, and its private part as another that no ref leads to. The ref is made last, so a
//! save that is cut short leaves none, and the command does not run.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use ai_sandbox_evaluate::loss::{CommitKind, Loss};
use ai_sandbox_support::At;
use ai_sandbox_support::files::create_private_folder;
use jiff::Timestamp;

use super::plan::{Part, Plan};
use super::private::{PrivatePart, PrivateParts, WITHHELD_REASON};
use super::writer::Writer;
use super::{Result, SaveError, is_storable, names};
use crate::{HashKind, Repo};

/// Returns an id for each working tree that had something to save. `reason` is one line.
/// The files at `known_private` are kept private whether or not git ignores them.
pub(super) fn write(
    repo: &Repo,
    loss: &Loss,
    reason: &str,
    known_private: &BTreeSet<PathBuf>,
) -> Result<Vec<String>> {
    let mut files = loss
        .trees
        .iter()
        .flat_map(|tree| tree.files.iter().chain(&tree.also_undone.versions));
    if let Some(file) = files.find(|file| !is_storable(&file.path)) {
        return Err(SaveError::NestedRepository(file.path.clone()));
    }
    let mut trees = loss.trees.iter();
    let mut plans = vec![Plan::new(repo, trees.next(), &loss.commits, known_private)];
    plans.extend(trees.map(|tree| Plan::new(repo, Some(tree), &[], known_private)));
    // The saves share their reason, which may name a private file of any of them.
    let mut parts = None;
    if plans.iter().any(Plan::has_private_work) {
        parts = Some(PrivateParts::of(repo)?);
    }
    let mut ids = Vec::new();
    for plan in &plans {
        let time = Timestamp::now();
        let id = names::new_discard_id(time);
        let save = NewSave {
            repo,
            plan,
            id: &id,
            time,
            reason,
        };
        let outcome = save.write(parts.as_ref());
        if let (Err(_), Some(parts)) = (&outcome, &parts) {
            _ = parts.remove(&id);
        }
        outcome?;
        ids.push(id);
    }
    Ok(ids)
}

/// One save that is about to be written.
struct NewSave<'a> {
    repo: &'a Repo<'a>,
    plan: &'a Plan<'a>,
    id: &'a str,
    time: Timestamp,
    reason: &'a str,
}

impl NewSave<'_> {
    /// Writes the save. It has a private part if there are `parts` to put that among.
    fn write(&self, parts: Option<&PrivateParts>) -> Result<()> {
        let (repo, plan) = (self.repo, self.plan);
        let (hash, folder) = repo.object_store()?;
        let mut reason = self.reason;
        if let Some(parts) = parts {
            self.write_private_part(hash, parts.create(self.id)?)?;
            reason = WITHHELD_REASON;
        }
        let mut commits = plan.commits.to_vec();
        commits.retain(|commit| !plan.private_stashes.contains(&commit.id));
        let tags = commits.iter().filter(|it| it.kind == CommitKind::Tag);
        let expected = object_count(&plan.public) + tags.count();
        let open_folder = File::open(&folder).at("write in", &folder)?;
        let mut writer = Writer::new(repo, hash, (&folder, &open_folder), expected)?;
        writer.manifest.has_private_part = parts.is_some();
        if let Some(root) = plan.root {
            writer.add_place(root)?;
            let staged = plan.public.files.iter().filter_map(|file| file.staged);
            let absent = repo.lacking(staged.map(|blob| blob.id))?;
            // A submodule keeps its objects to itself.
            let other = repo.at(root);
            writer.add_files(root, &plan.public, |id| {
                absent.contains(&id).then_some(&other)
            })?;
        }
        let mut parents = writer.add_commits(&commits)?;
        // A private stash needs the commit that it was made on.
        let bases = plan.private_stashes.iter().map(|id| format!("{id}^"));
        parents.extend(repo.resolve_all(bases)?.into_iter().flatten());
        let commit = writer.finish(parents, self.time, reason)?;
        let update = format!("update-ref {}{} {commit}", names::PREFIX, self.id);
        Ok(repo.git(&update).run()?)
    }

    /// Fills the private part's folder. It has a copy of each staged version, since git would prune the original.
    fn write_private_part(&self, hash: HashKind, folder: PathBuf) -> Result<()> {
        let (repo, plan) = (self.repo, self.plan);
        let open_folder = File::open(&folder).at("write in", &folder)?;
        let expected = object_count(&plan.private);
        let mut writer = Writer::new(repo, hash, (&folder, &open_folder), expected)?;
        if let Some(root) = plan.root {
            let staged = plan.private.files.iter().filter_map(|file| file.staged);
            let absent = repo.lacking(staged.map(|blob| blob.id))?;
            let other = repo.at(root);
            let holder = |id| Some(if absent.contains(&id) { &other } else { repo });
            writer.add_files(root, &plan.private, holder)?;
        }
        if !plan.private_stashes.is_empty() {
            self.copy_private_stashes(&folder)?;
            // The whole list is here, so that the stashes keep their order.
            writer.manifest.commits = plan.commits.to_vec();
        }
        let commit = writer.finish(BTreeSet::new(), self.time, self.reason)?;
        let reason = self.reason.to_owned();
        PrivatePart {
            folder,
            commit,
            reason,
        }
        .finish()
    }

    /// Puts the objects of the private stashes in a pack in `folder`.
    fn copy_private_stashes(&self, folder: &Path) -> Result<()> {
        let path = folder.join("pack/stashes.pack");
        create_private_folder(&folder.join("pack"))?;
        let mut options = File::options();
        let file = options.write(true).create_new(true).mode(0o400).open(&path);
        let file = file.at("write", &path)?;
        let pack = self.repo.pack_of_stashes(&self.plan.private_stashes);
        pack.with(|command| command.stdout(file)).run()?;
        Ok(self.repo.git("index-pack").arg(path).run()?)
    }
}

/// About how many objects the files of a part need.
fn object_count(part: &Part) -> usize {
    part.files.iter().map(|file| file.path.iter().count()).sum()
}
