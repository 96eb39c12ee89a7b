//! The start of a push: its ref updates and options, which come before the pack.

use std::io::{self, BufRead};

use ai_sandbox_denylist::Target;
use ai_sandbox_git::pktline::{self, invalid};
use ai_sandbox_git::{HashKind, ObjectId, parse_id};

use crate::limits;

/// One ref that a push would change. `None` is git's id of zeros.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Command {
    pub old: Option<ObjectId>,
    /// With no new id the ref is deleted, even if there is no old one either.
    pub new: Option<ObjectId>,
    /// The name as it was sent, which need not be UTF-8.
    pub raw_name: Vec<u8>,
    pub name: String,
}

#[derive(Debug, Default)]
pub(crate) struct PushRequest {
    pub commands: Vec<Command>,
    pub options: Vec<String>,
    pub hash: HashKind,
    capabilities: Vec<String>,
}

impl Command {
    pub fn target(&self, repository: &str) -> Target {
        Target {
            repository: Some(repository.to_owned()),
            reference: Some(self.name.clone()),
            old: self.old.map(|id| id.to_string()),
            new: self.new.map(|id| id.to_string()),
            ..Target::default()
        }
    }
}

impl PushRequest {
    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|given| given == capability)
    }

    pub fn has_side_band(&self) -> bool {
        self.has("side-band-64k")
    }

    /// Reads the commands and options, and leaves `input` at the pack. After an error, `self` has what came before it.
    pub fn read(&mut self, input: &mut impl BufRead) -> io::Result<()> {
        while let Some(line) = pktline::read_line(input)? {
            // git takes capabilities from any line.
            let mut parts = line.splitn(2, |byte| *byte == 0);
            let command = parts.next().unwrap_or_default();
            let capabilities = String::from_utf8_lossy(parts.next().unwrap_or_default());
            let capabilities = capabilities.split_whitespace().map(str::to_owned);
            self.capabilities.extend(capabilities);
            if command == b"push-cert" {
                return Err(invalid("it is a signed push; push without --signed"));
            }
            if self.commands.len() == limits::REFS || self.capabilities.len() > 100 {
                let why = format!(
                    "it has over {} refs, or over 100 capabilities",
                    limits::REFS
                );
                return Err(invalid(why));
            }
            if !command.starts_with(b"shallow ") {
                let command = self
                    .command(command)
                    .ok_or_else(|| invalid("a line is not of the form OLD NEW refs/NAME"))?;
                self.commands.push(command);
            }
        }
        if !self.commands.is_empty() && self.has("push-options") {
            self.options = pktline::read_lines(input)?;
        }
        // Anything else here could be commands or options to a server that splits the request differently.
        match input.fill_buf()?.first() {
            None | Some(b'P') => Ok(()),
            Some(_) => Err(invalid(
                "its commands are followed by something other than a pack",
            )),
        }
    }

    fn command(&mut self, line: &[u8]) -> Option<Command> {
        let mut words = line.splitn(3, |byte| *byte == b' ');
        let (old, new, name) = (words.next()?, words.next()?, words.next()?);
        let (old, new) = (parse_id(old)?, parse_id(new)?);
        if self.commands.is_empty() {
            self.hash = old.kind();
        }
        // git rejects these too. A server that tidied such a name would write another ref than was judged.
        let is_visible = |part: &[u8]| part.first().is_some_and(|first| *first != b'.');
        let is_odd = |byte: &u8| byte.is_ascii_control() || b" \\".contains(byte);
        let is_tidy = name.starts_with(b"refs/")
            && name.split(|byte| *byte == b'/').all(is_visible)
            && !name.iter().any(is_odd);
        if !is_tidy || old.kind() != self.hash || new.kind() != self.hash {
            return None;
        }
        Some(Command {
            old: Some(old).filter(|id| !id.is_null()),
            new: Some(new).filter(|id| !id.is_null()),
            raw_name: name.to_vec(),
            name: String::from_utf8_lossy(name).into_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &[&str], rest: &[u8]) -> io::Result<PushRequest> {
        let [zero, one] = ["0", "A"].map(|digit| digit.repeat(40));
        let mut bytes: Vec<u8> = lines
            .iter()
            .flat_map(|line| pktline::line(line.replace("ZERO", &zero).replace("ONE", &one)))
            .collect();
        bytes.extend([pktline::FLUSH, rest].concat());
        let mut request = PushRequest::default();
        request.read(&mut &bytes[..]).map(|()| request)
    }

    #[test]
    fn every_command_is_read() {
        let request = read(
            &[
                "shallow ONE",
                "ZERO ONE refs/heads/a\0 side-band-64k",
                "ZERO ZERO refs/heads/b",
            ],
            b"PACK",
        )
        .unwrap();
        let read: Vec<_> = request
            .commands
            .iter()
            .map(|command| (&*command.name, command.new))
            .collect();
        assert_eq!(
            read,
            [
                ("refs/heads/a", parse_id("a".repeat(40))),
                ("refs/heads/b", None)
            ]
        );
        assert!(request.has_side_band());
    }

    #[test]
    fn what_a_server_could_read_otherwise_is_an_error() {
        for line in [
            "push-cert\0report-status",
            "ZERO ONE HEAD",
            "ZERO ONE refs/heads//main",
            "ZERO ONE refs/x/../heads/main",
            "ZERO ONE refs/heads/main ",
            "ZERO ONE1 refs/heads/a",
        ] {
            assert!(read(&[line], b"").is_err(), "{line}");
        }
        assert!(read(&["ZERO ONE refs/heads/a"], b"0005x0000").is_err());
    }
}
