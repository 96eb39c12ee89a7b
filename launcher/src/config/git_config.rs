//! Reads and writes git's config files.

use std::path::Path;
use std::sync::LazyLock;

use ai_sandbox_support::mask::names_a_secret;
use regex::bytes::Regex;

use crate::git::users_git;

/// A key as git spells it, and its value.
pub(crate) type Entry = (Vec<u8>, Option<Vec<u8>>);

/// The entries of a config file. The user's own git reads it, so that no other reading can differ from its.
pub(crate) fn parse(text: &[u8]) -> Option<Vec<Entry>> {
    let list = users_git(Path::new("/")).command("config --file=- --no-includes --null --list");
    let mut entries = Vec::new();
    list.input(text)
        .records(|record| entries.push(entry(record)))
        .ok()?;
    Some(entries)
}

/// An entry as `config --null --list` gives it.
pub(super) fn entry(record: &[u8]) -> Entry {
    let mut parts = record.splitn(2, |byte| *byte == b'\n').map(<[u8]>::to_vec);
    (parts.next().unwrap_or_default(), parts.next())
}

/// Whether a config's text has one of these words, which are in small letters. It saves a call of git for most files.
pub(crate) fn mentions(text: &[u8], words: &[&str]) -> bool {
    let text = String::from_utf8_lossy(text).to_lowercase();
    words.iter().any(|word| text.contains(word))
}

/// The config without its logins, or `None` if it has none. One that git cannot read has no use, and becomes empty.
pub(crate) fn without_secrets(text: &[u8]) -> Option<Vec<u8>> {
    if !mentions(
        text,
        &["\\\n", "extraheader", "pass", "secret", "token", "helper"],
    ) && without_logins(text) == text
    {
        return None;
    }
    let Some(entries) = parse(text) else {
        return Some(Vec::new());
    };
    let mut kept = Vec::new();
    for (key, value) in &entries {
        let name =
            String::from_utf8_lossy(key.rsplit(|byte| *byte == b'.').next().unwrap_or_default());
        let gives_a_password = key.starts_with(b"credential.")
            && value
                .as_ref()
                .is_some_and(|it| mentions(it, &["password="]));
        if !(name == "extraheader" || names_a_secret(&name) || gives_a_password) {
            kept.push((without_logins(key), value.as_deref().map(without_logins)));
        }
    }
    (kept != entries).then(|| render(&kept))
}

/// A text without the password of any web URL in it. A long user name goes too, since it may be a token.
pub(super) fn without_logins(text: &[u8]) -> Vec<u8> {
    static LOGIN: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i-u)(https?://)([^/\s]*:[^/\s]*|[^/\s]{20,})@").ok());
    let has_login = |line: &[u8]| line.contains(&b'@') && mentions(line, &["://"]);
    if !text.split(|byte| *byte == b'\n').any(has_login) {
        return text.to_vec();
    }
    let cleaned = LOGIN.as_ref().map(|login| login.replace_all(text, b"$1"));
    cleaned.unwrap_or_default().into_owned()
}

/// A config file with these entries, in order.
pub(crate) fn render(entries: &[Entry]) -> Vec<u8> {
    let (mut file, mut previous) = (Vec::new(), None);
    for (key, value) in entries {
        let mut parts = key.rsplitn(2, |byte| *byte == b'.');
        let name = parts.next().unwrap_or_default();
        let heading = parts.next().unwrap_or_default();
        if previous != Some(heading) {
            let mut parts = heading.splitn(2, |byte| *byte == b'.');
            file.push(b'[');
            file.extend(parts.next().unwrap_or_default());
            if let Some(subsection) = parts.next() {
                file.push(b' ');
                push_quoted(&mut file, subsection);
            }
            file.extend(b"]\n");
            previous = Some(heading);
        }
        file.push(b'\t');
        file.extend(name);
        if let Some(value) = value {
            file.extend(b" = ");
            push_quoted(&mut file, value);
        }
        file.push(b'\n');
    }
    file
}

fn push_quoted(file: &mut Vec<u8>, text: &[u8]) {
    file.push(b'"');
    for &byte in text {
        match byte {
            b'\n' => file.extend(b"\\n"),
            b'"' | b'\\' => file.extend([b'\\', byte]),
            _ => file.push(byte),
        }
    }
    file.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_rendered_reads_back_the_same() {
        let entries =
            parse(b"[core]\nbare\n[a \"b.\\\"c\"]\nd = \" e\\n[f]\\\\ #\"\n[core]\nx=\n").unwrap();
        assert_eq!(entries.len(), 3);
        assert_eq!(parse(&render(&entries)).unwrap(), entries);
    }

    #[test]
    fn logins_go_and_all_else_stays() {
        let plain =
            "[remote \"a\"]\n\turl = \"https://me@a.test/b\"\n[credential]\n\thelper = \"store\"\n";
        assert_eq!(without_secrets(plain.as_bytes()), None);
        for secret in [
            "[remote \"b\"]\nurl = https://me:hush@a.test/b",
            "[url \"https://hush-hush-hush-hush-hush@a.test/\"]\ninsteadOf = a:",
            "[http]\nextraHeader = Authorization: hush",
            "[sendemail]\nsmtpPassword = hush",
            "[credential]\nhelper = !echo password=hush",
        ] {
            let cleaned = without_secrets(format!("{plain}{secret}").as_bytes()).unwrap();
            let cleaned = String::from_utf8(cleaned).unwrap();
            assert!(
                cleaned.starts_with(plain) && !cleaned.contains("hush"),
                "{cleaned}"
            );
        }
    }
}
