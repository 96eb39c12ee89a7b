//! The answer to a push, which says what became of each ref.

use std::collections::HashMap;
use std::{io, mem};

use ai_sandbox_decisions::Finding;
use ai_sandbox_git::pktline::{self, Band, FLUSH, Packet};
use hyper::{Response, StatusCode};

use super::request::PushRequest;
use crate::body::Body;
use crate::reply::{Dialect, with_type};

const RESULT: &str = "application/x-git-receive-pack-result";

/// Refuses every ref. Under any status but 200, git would drop the message and say that all is up to date.
pub(super) fn refusal(request: &PushRequest, finding: &Finding) -> Response<Body> {
    let message = finding.to_string();
    if !request.has("report-status") && !request.has("report-status-v2") {
        return Dialect::Text.reply(StatusCode::FORBIDDEN, &message);
    }
    let (reason, advice) = message.split_once('\n').unwrap_or((&message, ""));
    let mut report = pktline::line(if request.commands.is_empty() {
        format!("unpack {reason}")
    } else {
        "unpack ok".to_owned()
    });
    for command in &request.commands {
        let line = [b"ng ", &command.raw_name[..], b" ", reason.as_bytes()].concat();
        report.extend(pktline::line(line));
    }
    report.extend(FLUSH);
    if request.has_side_band() {
        let data = pktline::on_band(Band::Data, &report);
        report = [notice(advice), data, FLUSH.to_vec()].concat();
    }
    with_type(RESULT, report)
}

/// The answer to a push that has no commands.
pub(super) fn empty() -> Response<Body> {
    with_type(RESULT, Vec::new())
}

/// Text that git prints after `remote:`.
pub(super) fn notice(text: &str) -> Vec<u8> {
    pktline::on_band(Band::Progress, format!("{text}\n").as_bytes())
}

/// What the forge has done with one ref.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Accepted,
    Rejected,
}

/// Reads a forge's answer as it passes. It keeps no more than a packet and the fate of each ref.
pub(super) struct Report {
    /// The bands, if the report is in one.
    bands: Option<Packets>,
    lines: Packets,
    fates: HashMap<String, Option<Fate>>,
    is_complete: bool,
    /// Whether the answer has turned out not to be a report.
    is_garbled: bool,
}

/// The bytes of a stream that do not make up a packet yet.
#[derive(Default)]
struct Packets(Vec<u8>);

impl Packets {
    /// The packets that `bytes` complete.
    fn split(&mut self, bytes: &[u8]) -> io::Result<Vec<Packet>> {
        self.0.extend(bytes);
        let (mut packets, mut rest) = (Vec::new(), &self.0[..]);
        loop {
            let mut after = rest;
            match pktline::read(&mut after) {
                Ok(packet) => packets.push(packet),
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                Err(error) => return Err(error),
            }
            rest = after;
        }
        self.0 = rest.to_vec();
        Ok(packets)
    }
}

impl Report {
    pub fn of(request: &PushRequest) -> Self {
        let names = request.commands.iter().map(|command| command.name.clone());
        Self {
            bands: request.has_side_band().then(Packets::default),
            lines: Packets::default(),
            fates: names.map(|name| (name, None)).collect(),
            is_complete: false,
            is_garbled: false,
        }
    }

    /// Takes the next bytes of the answer.
    pub fn read(&mut self, bytes: &[u8]) {
        if !self.is_complete && !self.is_garbled {
            self.is_garbled = self.read_bands(bytes).is_err();
        }
    }

    /// Whether the report has ended. What the forge's hooks print may still follow.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Each ref of the push, with its fate if the forge has told it.
    pub fn take_fates(&mut self) -> HashMap<String, Option<Fate>> {
        mem::take(&mut self.fates)
    }

    fn read_bands(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(bands) = &mut self.bands else {
            return self.read_lines(bytes);
        };
        for packet in bands.split(bytes)? {
            if let Packet::Data(data) = packet
                && let Some(part) = data.strip_prefix(&[Band::Data as u8])
            {
                self.read_lines(part)?;
            }
        }
        Ok(())
    }

    fn read_lines(&mut self, bytes: &[u8]) -> io::Result<()> {
        for packet in self.lines.split(bytes)? {
            let Packet::Data(line) = packet else {
                self.is_complete = true;
                break;
            };
            let line = String::from_utf8_lossy(&line);
            let mut words = line.split([' ', '\n']);
            let fate = match words.next() {
                Some("ok") => Fate::Accepted,
                Some("ng") => Fate::Rejected,
                _ => continue,
            };
            // A ref that is named twice has been written if either command was accepted.
            if let Some(known) = words.next().and_then(|name| self.fates.get_mut(name))
                && *known != Some(Fate::Accepted)
            {
                *known = Some(fate);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_read_wherever_its_chunks_end() {
        let ids = format!("{} {}", "0".repeat(40), "1".repeat(40));
        let commands = ["a\0side-band-64k", "b", "c"].map(|it| format!("{ids} refs/heads/{it}"));
        let bytes = [commands.map(pktline::line).concat(), FLUSH.to_vec()].concat();
        let mut request = PushRequest::default();
        request.read(&mut &bytes[..]).unwrap();

        let lines = ["unpack ok", "ok refs/heads/a", "ng refs/heads/b declined"];
        let lines = [lines.map(pktline::line).concat(), FLUSH.to_vec()].concat();
        let mut answer = notice("ok refs/heads/c");
        for part in lines.chunks(7) {
            answer.extend(pktline::on_band(Band::Data, part));
        }
        for size in 1..=answer.len() {
            let mut report = Report::of(&request);
            for chunk in answer.chunks(size) {
                assert!(!report.is_complete());
                report.read(chunk);
            }
            assert!(report.is_complete());
            let fates = report.take_fates();
            assert_eq!(
                ["a", "b", "c"].map(|name| fates[&format!("refs/heads/{name}")]),
                [Some(Fate::Accepted), Some(Fate::Rejected), None]
            );
        }
    }
}
