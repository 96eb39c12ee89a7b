//! An `[[allow]]` table, which lifts a rule for some targets.

use std::path::Path;

use glob::Pattern;
use jiff::civil::Date;

use super::{IGNORING_CASE, WITHIN_SEGMENTS};
use crate::{Class, Target, extends_to};

#[derive(Debug, PartialEq, Eq)]
pub struct Exception {
    /// The id of a rule, or the name of a class.
    pub rule: String,
    pub(super) reference: Option<Pattern>,
    pub(super) repository: Option<Pattern>,
    pub(super) path: Option<Pattern>,
    pub(super) package: Option<Pattern>,
    pub reason: Option<String>,
    /// The last day on which it holds, in UTC.
    pub until: Option<Date>,
}

impl Exception {
    pub fn is_about(&self, id: &str, class: Class) -> bool {
        class.can_be_lifted() && (extends_to(&self.rule, id) || self.rule == class.name())
    }

    pub fn holds_on(&self, day: Date) -> bool {
        self.until.is_none_or(|last| day <= last)
    }

    /// Whether each pattern that it has fits the target, of a rule in `class`. A part that is not known fits none.
    pub fn covers(&self, target: &Target, class: Class) -> bool {
        let is_ref = |pattern: &Pattern, name: &str| fits_ref(pattern, name, class);
        let is_repository =
            |pattern: &Pattern, name: &str| pattern.matches_with(name, IGNORING_CASE);
        let is_path =
            |pattern: &Pattern, path: &str| fits_path(pattern, target.root.as_deref(), path);
        fits(&self.reference, &target.reference, is_ref)
            && fits(&self.repository, &target.repository, is_repository)
            && fits(&self.package, &target.package, Pattern::matches)
            && fits(&self.path, &target.path, is_path)
    }

    /// The key and the text of each pattern.
    pub fn patterns(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [
            ("ref", &self.reference),
            ("repository", &self.repository),
            ("path", &self.path),
            ("package", &self.package),
        ];
        all.into_iter()
            .filter_map(|(key, pattern)| Some((key, pattern.as_ref()?.as_str())))
    }
}

/// Whether one part of a target passes the test against its pattern, if there is one.
fn fits(
    glob: &Option<Pattern>,
    part: &Option<String>,
    test: impl Fn(&Pattern, &str) -> bool,
) -> bool {
    let Some(glob) = glob else { return true };
    part.as_ref().is_some_and(|part| test(glob, part))
}

/// A short name is a branch's, so that `*` never lets a tag be deleted. For the rules about protected refs, it can
/// also be a tag's.
fn fits_ref(pattern: &Pattern, name: &str, class: Class) -> bool {
    if pattern.as_str().starts_with("refs/") {
        return pattern.matches(name);
    }
    let mut short = name.strip_prefix("refs/heads/");
    if class == Class::ProtectedBranch {
        short = short.or(name.strip_prefix("refs/tags/"));
    }
    short.is_some_and(|short| pattern.matches(short))
}

/// A pattern for a folder covers all that is in it.
fn fits_path(pattern: &Pattern, root: Option<&str>, path: &str) -> bool {
    let path = match root {
        Some(root) if pattern.as_str().starts_with('/') => &Path::new(root).join(path),
        _ => Path::new(path),
    };
    path.ancestors()
        .any(|place| place != Path::new("") && pattern.matches_path_with(place, WITHIN_SEGMENTS))
}
