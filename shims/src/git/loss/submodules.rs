//! What `git submodule update` and `git submodule deinit` would lose.

use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Answer, Invocation};
use ai_sandbox_git::copies::Version;
use ai_sandbox_git::{Repo, disk};

use super::overwrite::{Overwrite, Source};
use super::revision::{self, RemoteBranch};
use super::{everything, harm_of_files, nested, unpushed};

pub(crate) fn submodules(repo: &Repo, policy: &Policy, invocation: &Invocation) -> Answer {
    let Some(top) = repo.top()? else {
        return Ok(None);
    };
    let forces = invocation.on("force")
        && (invocation.on("checkout") || !invocation.any_on(&["merge", "rebase"]));
    let mut loss = Loss::default();
    let removes = invocation.command.ends_with("deinit");
    for (id, path) in unpushed::submodules(repo, &invocation.operands)? {
        if !everything::is_checked_out(top, &path) {
            // The first checkout is always forced.
            let files = disk::in_submodule(top, &path).into_iter();
            let files = files.map(|path| Version::on_disk(path).incidental().file);
            loss.add(top, files.collect());
            continue;
        }
        let submodule = repo.at(&top.join(path));
        let overwrite = if removes {
            Overwrite::removal()
        } else if !forces {
            continue;
        } else {
            // With `--remote`, the commit is one that has not been fetched yet.
            let source = if invocation.on("remote") {
                Source::Unknown
            } else {
                revision::find(&submodule, id.to_string().as_ref(), RemoteBranch::Ignored).into()
            };
            Overwrite {
                source,
                recurses: Some(invocation.on("recursive")),
                ..Overwrite::default()
            }
        };
        loss.trees.extend(overwrite.loss(&submodule, policy)?.trees);
    }
    let loss = nested::without_replaceable(repo, policy, loss);
    Ok(harm_of_files(loss, "discard uncommitted work in", top))
}
