//! Finds the command on a git command line, past the global options.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use ai_sandbox_denylist::Tool;
use ai_sandbox_evaluate::grammars;
use ai_sandbox_git::repo::Global;

use crate::readings::split_value;

const VALUED: &[&[u8]] = &[
    b"-C",
    b"-c",
    b"--git-dir",
    b"--work-tree",
    b"--namespace",
    b"--config-env",
    b"--attr-source",
    b"--shallow-file",
    b"--super-prefix",
];
const FLAGS: &[&[u8]] = &[
    b"-p",
    b"--paginate",
    b"-P",
    b"--no-pager",
    b"--bare",
    b"--no-replace-objects",
    b"--no-lazy-fetch",
    b"--no-optional-locks",
    b"--no-advice",
    b"--literal-pathspecs",
    b"--no-literal-pathspecs",
    b"--glob-pathspecs",
    b"--noglob-pathspecs",
    b"--icase-pathspecs",
];
/// The options with which git prints something and ends, whatever follows.
const QUERIES: &[&[u8]] = &[
    b"-h",
    b"--help",
    b"-v",
    b"--version",
    b"--exec-path",
    b"--html-path",
    b"--man-path",
    b"--info-path",
    b"--list-cmds",
];

/// `git GLOBALS NAME ARGS`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    pub globals: Vec<Global>,
    pub name: &'a OsStr,
    pub args: &'a [OsString],
}

impl<'a> Line<'a> {
    /// Reads a command line; `None` if git would run no command. `program` is the name that git is started under.
    pub fn parse(program: &'a OsStr, mut args: &'a [OsString]) -> Option<Self> {
        let mut globals = Vec::new();
        if let Some(dashed) = program.as_bytes().strip_prefix(b"git-") {
            let name = OsStr::from_bytes(dashed);
            return Some(Self {
                globals,
                name,
                args,
            });
        }
        loop {
            let word = args.split_off_first()?;
            let (name, mut value) = match word.as_bytes() {
                long @ [b'-', b'-', ..] => split_value(long),
                short @ [b'-', ..] => (short, None),
                _ => {
                    return Some(Self {
                        globals,
                        name: word,
                        args,
                    });
                }
            };
            if QUERIES.contains(&name) && !(name == b"--exec-path" && value.is_some()) {
                return None;
            }
            // An option from a newer git may have a value, which is then no command's name.
            let valued =
                VALUED.contains(&name) || !(FLAGS.contains(&name) || is_command(args.first()?));
            if valued && value.is_none() {
                value = Some(args.split_off_first()?.as_bytes());
            }
            globals.push(Global {
                name: OsStr::from_bytes(name).into(),
                value: value.map(|value| OsStr::from_bytes(value).into()),
            });
        }
    }

    /// Every value given to a global option.
    pub(crate) fn values(&self, name: &str) -> impl Iterator<Item = &OsStr> {
        let uses = self.globals.iter().filter(move |it| it.name == name);
        uses.filter_map(|global| global.value.as_deref())
    }
}

fn is_command(word: &OsStr) -> bool {
    let mut versions = grammars(Tool::Git).iter();
    word.to_str()
        .is_some_and(|name| versions.any(|grammar| grammar.command(name).is_some()))
}
