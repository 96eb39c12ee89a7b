//! What an operation would harm.

use ai_sandbox_denylist::Target;

use crate::loss::{CommitKind, Loss};
use crate::unknown::Unknown;

/// A probe's answer. `Ok(None)` takes positive evidence that there is no harm; all else is an error.
pub type Answer = Result<Option<Harm>, Unknown>;

/// What is known of the harm that a rule describes.
#[derive(Clone, Debug, Default)]
pub struct Harm {
    /// Takes the place of the rule's own words. Whoever sets it makes it safe to print.
    pub effect: Option<String>,
    /// Takes the place of the rule's advice, where that would not work in this state.
    pub instead: Option<String>,
    /// Empty if they are not known.
    pub targets: Vec<Target>,
    pub loss: Option<Loss>,
    pub response: Response,
}

/// How a harm is answered while its rule is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Response {
    /// By the rule's action.
    #[default]
    AsRuled,
    /// By a save in place of a refusal: the loss is not certain, or is part of a tool's normal work.
    Save,
    /// By a save with no message, since a loss is most unlikely.
    SaveQuietly,
    /// By a warning in place of a refusal: a known tool has no other way to work.
    Warn,
}

impl Harm {
    /// The harm in the rule's own words, if `found`.
    pub fn when(found: bool) -> Answer {
        Ok(found.then(Self::default))
    }

    pub fn would(effect: String) -> Self {
        Self {
            effect: Some(effect),
            ..Self::default()
        }
    }

    pub fn to(mut self, targets: impl IntoIterator<Item = Target>) -> Self {
        self.targets.extend(targets);
        self
    }

    pub fn advising(self, instead: impl Into<String>) -> Self {
        Self {
            instead: Some(instead.into()),
            ..self
        }
    }

    pub fn answered_by(self, response: Response) -> Self {
        Self { response, ..self }
    }

    /// The same harm, with the work to save. Its files and refs become the targets.
    pub fn losing(self, loss: Loss) -> Self {
        // An incidental file is no reason to refuse, so an exception need not cover it.
        let has_others = loss.has_decisive_files();
        let files = loss.trees.iter().flat_map(|tree| {
            let files = tree
                .files
                .iter()
                .filter(|file| !(has_others && file.is_incidental));
            files.map(|file| Target {
                root: Some(tree.root.to_string_lossy().into_owned()),
                path: Some(file.path.to_string_lossy().into_owned()),
                ..Target::default()
            })
        });
        let refs = loss.commits.iter().map(|commit| Target {
            old: Some(commit.id.to_string()),
            reference: Some(match commit.kind {
                CommitKind::Branch | CommitKind::Tag => commit.label.to_string(),
                CommitKind::Stash | CommitKind::Spare => "refs/stash".to_owned(),
            }),
            ..Target::default()
        });
        let harm = self.to(files.chain(refs));
        Self {
            loss: Some(loss),
            ..harm
        }
    }
}
