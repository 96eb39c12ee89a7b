//! The words in which the commands speak of runs.

use ai_sandbox_support::message::word;

use super::record::{Outcome, RunRecord, now};

/// A count with its noun, such as `1 push` or `2 pushes`.
pub(in crate::host) fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

pub(in crate::host) fn times(count: usize) -> String {
    match count {
        1 => "once".to_owned(),
        _ => format!("{count} times"),
    }
}

/// A number of milliseconds, in the largest unit of which it has two.
pub(in crate::host) fn duration(milliseconds: u64) -> String {
    let seconds = milliseconds / 1000;
    for (length, unit) in [(24 * 60 * 60, "d"), (60 * 60, "h"), (60, "m")] {
        if seconds >= 2 * length {
            return format!("{}{unit}", seconds / length);
        }
    }
    format!("{seconds}s")
}

/// The time since a moment in a record.
pub(in crate::host) fn age(moment: u64) -> String {
    duration(now().saturating_sub(moment))
}

/// The start of a commit's id.
pub(in crate::host) fn short_id(id: &str) -> String {
    id.chars()
        .filter(char::is_ascii_hexdigit)
        .take(10)
        .collect()
}

/// A ref's name as a person would type it.
pub(in crate::host) fn short_ref(name: &str) -> &str {
    let short = name.strip_prefix("refs/heads/");
    short.or(name.strip_prefix("refs/remotes/")).unwrap_or(name)
}

/// What has become of a run, as the end of a sentence about it.
pub(in crate::host) fn fate(record: &RunRecord) -> String {
    match (record.outcome, record.status) {
        (Outcome::Running, _) => "is running".to_owned(),
        (Outcome::Exited, Some(0)) => "finished".to_owned(),
        (Outcome::Exited, status) => format!("failed with status {}", status.unwrap_or_default()),
        (Outcome::TimedOut, _) => "ran out of time".to_owned(),
        (Outcome::Stopped, _) => "was stopped".to_owned(),
        (Outcome::Lost, _) => "was cut off when its supervisor died".to_owned(),
    }
}

/// Words that an agent may have chosen, on one line of bounded length.
pub(in crate::host) fn some_words(words: &[String]) -> String {
    cut(Vec::from_iter(words.iter().map(word)).join(" "))
}

/// The start of a line that is safe to print. A longer one could wrap so as to look like a line of ours.
pub(in crate::host) fn cut(mut text: String) -> String {
    /// The most characters that are shown.
    const MAX_LENGTH: usize = 160;
    while text.contains("   ") {
        text = text.replace("   ", "  ");
    }
    if let Some((end, _)) = text.char_indices().nth(MAX_LENGTH) {
        text.truncate(end);
        text.push('…');
    }
    text
}

pub(in crate::host) fn command_line(record: &RunRecord) -> String {
    match record.command.is_empty() {
        true => "a shell".to_owned(),
        false => some_words(&record.command),
    }
}
