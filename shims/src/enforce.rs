//! Acts on a verdict: refuses, or saves and warns.

use ai_sandbox_denylist::Action;
use ai_sandbox_denylist::policy::Policy;

use crate::git::loss::Loss;
use crate::git::repo::Repo;
use crate::judge::Call;
use crate::log;
use crate::saved::{self, SaveError};
use crate::shim::say;
use crate::text::word;
use crate::verdict::Verdict;

/// Whether the command may run.
pub(crate) fn enforce(call: Call, policy: &Policy, verdict: Verdict, repo: Option<&Repo>) -> bool {
    if let Some(refusal) = verdict
        .deciding()
        .filter(|finding| finding.action == Action::Block)
    {
        say(refusal);
        log::record(call, policy, refusal, Vec::new());
        return false;
    }
    for (reason, loss) in &verdict.precautions {
        // As things stand nothing would be lost, so a failure here refuses nothing.
        let _ = save(repo, loss, reason);
    }
    for mut finding in verdict.findings {
        let saved = finding
            .loss
            .as_ref()
            .filter(|_| finding.action == Action::Save)
            .map(|loss| save(repo, loss, &finding.reason));
        match &saved {
            Some(Ok((_, restore))) => say(format_args!(
                "ai-sandbox: saved: {} [{}]; get it back with: {restore}",
                finding.reason, finding.rule
            )),
            Some(Err(cause)) => {
                finding.reason += &format!(", and that could not be saved: {cause}");
                finding.action = policy.refusal();
                say(&finding);
            }
            None => say(&finding),
        }
        log::record(
            call,
            policy,
            &finding,
            saved
                .and_then(Result::ok)
                .map(|(ids, _)| ids)
                .unwrap_or_default(),
        );
        if finding.action == Action::Block {
            return false;
        }
    }
    true
}

/// Returns the ids, and the command that restores them.
fn save(
    repo: Option<&Repo>,
    loss: &Loss,
    reason: &str,
) -> Result<(Vec<String>, String), SaveError> {
    let repo = repo.ok_or(SaveError::NoRepository)?;
    let ids = saved::save(repo, loss, reason)?;
    let place = if repo.is_elsewhere() {
        repo.git_dir()?
            .map(|git_dir| format!(" -C {}", word(git_dir)))
    } else {
        None
    };
    let restore = format!(
        "ai-sandbox saved{} restore {}",
        place.unwrap_or_default(),
        ids.join(" ")
    );
    Ok((ids, restore))
}
