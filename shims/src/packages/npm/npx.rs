//! Turns npx's arguments into those of `npm exec`, as npx itself does.

use std::collections::VecDeque;

use ai_sandbox_denylist::grammar::Grammar;

use super::parse::{put_back, shorthand};
use crate::readings::split_text_value;

/// Options of the old npx, which today's drops.
const DROPPED_SWITCHES: &[&str] = &["always-spawn", "ignore-existing", "shell-auto-fallback"];
const DROPPED_VALUED: &[&str] = &["npm", "node-arg", "n"];
const SWITCHES: &[&str] = &["no-install", "quiet", "q", "version", "v", "help", "h"];
const VALUED: &[&str] = &["package", "p", "cache", "userconfig", "call", "c", "shell"];

pub fn as_npm_exec(grammar: &Grammar, args: &[String]) -> Vec<String> {
    let mut exec = vec!["exec".to_owned()];
    let mut rest: VecDeque<&str> = args.iter().map(String::as_str).collect();
    while let Some(word) = rest.pop_front() {
        // Everything from the first operand on belongs to the tool that is run.
        if word == "--" || !word.starts_with('-') {
            exec.push("--".to_owned());
            exec.extend((word != "--").then(|| word.to_owned()));
            break;
        }
        let bare = word.trim_start_matches('-');
        let (key, value) = split_text_value(bare);
        let dropped = DROPPED_SWITCHES.contains(&key) || DROPPED_VALUED.contains(&key);
        match (key, shorthand(grammar, key)) {
            ("p", _) => exec.push(format!("--package{}", &bare[key.len()..])),
            ("shell", _) => exec.push(format!("--script-shell{}", &bare[key.len()..])),
            ("no-install", _) => exec.push("--yes=false".to_owned()),
            _ if dropped => {}
            (_, Some(words)) => {
                put_back(&mut rest, words.iter().copied().chain(value));
                continue;
            }
            (_, None) => exec.push(word.to_owned()),
        }
        let types = grammar
            .setting(key)
            .map_or(&[][..], |setting| setting.types);
        let is_switch = SWITCHES.contains(&key)
            || DROPPED_SWITCHES.contains(&key)
            || types.contains(&"Boolean");
        let takes_next = VALUED.contains(&key)
            || DROPPED_VALUED.contains(&key)
            || rest.front().is_some_and(|next| !next.starts_with('-'));
        if value.is_none() && !is_switch && takes_next {
            let next = rest.pop_front();
            if !dropped {
                exec.extend(next.map(str::to_owned));
            }
        }
    }
    exec.extend(rest.into_iter().map(str::to_owned));
    exec
}
