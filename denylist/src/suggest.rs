//! "Did you mean" for a mistyped key, value, rule id or command.

/// The one candidate that `typed` is a misspelling of, if there is such a candidate.
///
/// Names are compared word by word, so that a long shared start cannot make `git.pull.force` close to
/// `git.push.force`.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = words(typed);
    let mut close: Vec<_> = candidates
        .into_iter()
        .filter_map(|candidate| Some((distance(&typed, &words(candidate))?, candidate)))
        .collect();
    close.sort_unstable();
    close.dedup();
    match close[..] {
        [(best, _), (second, _), ..] if best == second => None,
        [(_, candidate), ..] => Some(candidate),
        [] => None,
    }
}

fn words(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// The number of edits between two names, or `None` if they are not close.
fn distance(typed: &[String], known: &[String]) -> Option<usize> {
    if typed.concat() == known.concat() {
        return Some(0);
    }
    if typed.len() != known.len() {
        return None;
    }
    let pairs = typed.iter().zip(known);
    pairs.map(|(a, b)| word_distance(a, b)).sum()
}

/// Two words are close if a quarter of their letters differ at most, or if one only adds an ending.
///
/// They must start alike, because opposites differ at the start: `unlock` and `lock`, `disable` and `enable`,
/// `get` and `set`.
fn word_distance(a: &str, b: &str) -> Option<usize> {
    /// Counting edits takes quadratic time, and no real word is longer.
    const MAX_WORD: usize = 64;
    let (short, long) = if a.len() < b.len() { (a, b) } else { (b, a) };
    if a == b {
        return Some(0);
    }
    if long.len() > MAX_WORD || a.chars().next() != b.chars().next() {
        return None;
    }
    let edits = strsim::osa_distance(a, b);
    let adds_an_ending = short.len() >= 4 && edits <= 3 && long.starts_with(short);
    (edits <= (long.len() / 4).max(1) || adds_an_ending).then_some(edits)
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn a_misspelling_is_close() {
        for (typed, known) in [
            ("git.push.froce", "git.push.force"),
            ("protectedBranches", "protected_branches"),
            ("protected-branch", "protected_branches"),
            ("repository", "repositories"),
            ("Warning", "warn"),
            ("mode\u{200b}", "mode"),
        ] {
            assert_eq!(nearest(typed, ["allow", known]), Some(known), "{typed}");
        }
    }

    #[test]
    fn an_opposite_is_never_close() {
        for (a, b) in [
            ("deny", "allow"),
            ("disallow", "allow"),
            ("unblock", "block"),
            ("npm.unpublish", "npm.publish"),
            ("npm.undeprecate", "npm.deprecate"),
            ("gh.workflow.enable", "gh.workflow.disable"),
            ("gh.auth.logout", "gh.auth.login"),
            ("git.pull.force", "git.push.force"),
            ("git.hook.verify", "git.hook.no-verify"),
            ("unprotected_branches", "protected_branches"),
            ("secret get", "secret set"),
            ("checkin", "checkout"),
        ] {
            assert_eq!((nearest(a, [b]), nearest(b, [a])), (None, None), "{a}");
        }
    }

    #[test]
    fn a_tie_suggests_nothing() {
        assert_eq!(nearest("pusl", ["push", "pull"]), None);
        assert_eq!(nearest("psuh", ["push", "pull", "push"]), Some("push"));
    }
}
