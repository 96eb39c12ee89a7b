//! The gateway's own requests to a repository, in version 2 of git's protocol.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use std::{io, thread};

use ai_sandbox_git::object::empty_pack;
use ai_sandbox_git::pktline::{self, DELIMITER, FLUSH, Packet, invalid};
use ai_sandbox_git::{HashKind, ObjectId, parse_id};
use hyper::Request;
use hyper::header::CONTENT_TYPE;

use super::pack::Unpacker;
use crate::attempt::Attempt;
use crate::body::Held;
use crate::questions::Questions;
use crate::reply::Dialect;

const PROTOCOL: (&str, &str) = ("git-protocol", "version=2");
/// The waits before a save is tried again, in milliseconds. Another push may be making the same ref, and have it locked.
const SAVE_PAUSES: [u64; 3] = [50, 250, 1000];

/// The repository that a push goes to.
pub(crate) struct Remote<'a> {
    attempt: &'a Attempt,
    questions: Questions<'a>,
    /// The path as the client wrote it, so that the forge takes it for the same repository.
    path: &'a str,
    hash: HashKind,
    /// The words of the server's capabilities.
    features: OnceCell<BTreeSet<String>>,
}

/// A ref on the remote.
#[derive(Clone)]
pub(crate) struct RemoteRef {
    /// Its id, or `None` for a HEAD whose branch does not exist yet.
    pub id: Option<ObjectId>,
    /// The ref that a symbolic one points to.
    pub target: Option<String>,
}

impl<'a> Remote<'a> {
    pub fn new(attempt: &'a Attempt, path: &'a str, hash: HashKind) -> Self {
        Self {
            attempt,
            questions: Questions::new(attempt, Dialect::Git),
            path,
            hash,
            features: OnceCell::new(),
        }
    }

    /// The same repository, with the full time for questions again.
    pub fn with_new_time(&self) -> Self {
        Self {
            features: self.features.clone(),
            ..Self::new(self.attempt, self.path, self.hash)
        }
    }

    /// The refs whose names start with one of `prefixes`.
    pub fn refs(&self, prefixes: &[&str]) -> io::Result<BTreeMap<String, RemoteRef>> {
        let mut arguments = vec!["symrefs".to_owned()];
        if self.offers("unborn")? {
            arguments.push("unborn".to_owned());
        }
        arguments.extend(prefixes.iter().map(|prefix| format!("ref-prefix {prefix}")));
        let parse = |line: &String| {
            let mut words = line.split(' ');
            let (id, name) = (words.next()?, words.next()?);
            let target = words.find_map(|word| word.strip_prefix("symref-target:"));
            let target = target.map(str::to_owned);
            let id = match id {
                "unborn" => None,
                digits => Some(parse_id(digits)?),
            };
            Some((name.to_owned(), RemoteRef { id, target }))
        };
        let lines = pktline::read_lines(&mut self.command("ls-refs", arguments)?)?;
        let refs: Option<_> = lines.iter().map(parse).collect();
        refs.ok_or_else(|| invalid("the forge's list of refs is malformed"))
    }

    /// The commits that `tip` leads to and that none of `others` does. An id that the forge lacks is ignored.
    pub fn commits_only_in(
        &self,
        tip: ObjectId,
        others: impl IntoIterator<Item = ObjectId>,
    ) -> io::Result<BTreeSet<ObjectId>> {
        let mut arguments = vec![format!("want {tip}")];
        arguments.extend(others.into_iter().map(|id| format!("have {id}")));
        let mut unpacker = Unpacker::new(self.hash, &self.attempt.gateway.memory);
        unpacker.read(&self.fetch(arguments)?[..], |_| false)?;
        Ok(unpacker.history.ids())
    }

    /// A pack with these objects, and with no ancestor of any.
    pub fn objects(&self, ids: &[ObjectId]) -> io::Result<Vec<u8>> {
        let mut arguments = Vec::from_iter(ids.iter().map(|id| format!("want {id}")));
        arguments.push("deepen 1".to_owned());
        self.fetch(arguments)
    }

    /// The pack for a fetch with these arguments. It has no trees or blobs, if the forge can leave them out.
    fn fetch(&self, mut arguments: Vec<String>) -> io::Result<Vec<u8>> {
        arguments.extend(["ofs-delta", "no-progress"].map(String::from));
        if self.offers("filter")? {
            arguments.push("filter tree:0".to_owned());
        }
        arguments.push("done".to_owned());
        let mut reply = self.command("fetch", arguments)?;
        let mut section = pktline::read(&mut reply)?;
        if section == Packet::Data(b"shallow-info\n".to_vec()) {
            while pktline::read(&mut reply)? != Packet::Delimiter {}
            section = pktline::read(&mut reply)?;
        }
        if section != Packet::Data(b"packfile\n".to_vec()) {
            return Err(invalid("the forge did not send the branch's commits"));
        }
        pktline::read_data_band(&mut reply)
    }

    /// Those of `ids` that the forge has. It may leave out the ancestors of one that it names.
    pub fn known(&self, ids: &BTreeSet<ObjectId>) -> io::Result<Vec<ObjectId>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        if !self.offers("wait-for-done")? {
            return Err(invalid("the forge cannot say which commits it has"));
        }
        let mut arguments = Vec::from_iter(ids.iter().map(|id| format!("have {id}")));
        arguments.push("wait-for-done".to_owned());
        let lines = pktline::read_lines(&mut self.command("fetch", arguments)?)?;
        if lines.first().is_none_or(|first| first != "acknowledgments") {
            return Err(invalid("the forge did not say which commits it has"));
        }
        let acknowledged = |line: &String| parse_id(line.strip_prefix("ACK ")?);
        Ok(lines.iter().filter_map(acknowledged).collect())
    }

    /// Makes sure that each ref exists, at its id. The forge must have those objects.
    pub fn create(&self, refs: &BTreeMap<String, ObjectId>) -> io::Result<()> {
        // This gets its own time, since it also follows questions that ran out of theirs.
        let remote = self.with_new_time();
        for pause in SAVE_PAUSES {
            if remote.create_missing(refs).is_ok() {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(pause));
        }
        remote.create_missing(refs)
    }

    fn create_missing(&self, refs: &BTreeMap<String, ObjectId>) -> io::Result<()> {
        let present = self.refs(&Vec::from_iter(refs.keys().map(String::as_str)))?;
        let mut missing = refs.clone();
        missing.retain(|name, id| present.get(name).is_none_or(|there| there.id != Some(*id)));
        if missing.is_empty() {
            return Ok(());
        }
        let commands = missing.into_iter().map(|(name, id)| (name, None, Some(id)));
        self.update(&Vec::from_iter(commands))
    }

    /// Moves each named ref from its first id to its second, where `None` stands for no ref. The forge must have the
    /// objects, and it declines a ref that is not at the first id.
    pub fn update(
        &self,
        commands: &[(String, Option<ObjectId>, Option<ObjectId>)],
    ) -> io::Result<()> {
        let (mut body, zero) = (Vec::new(), self.hash.null());
        // Only the first line has the capabilities.
        let mut capabilities = format!("\0report-status object-format={}", self.hash);
        for (name, old, new) in commands {
            let (old, new) = (old.unwrap_or(zero), new.unwrap_or(zero));
            body.extend(pktline::line(format!("{old} {new} {name}{capabilities}")));
            capabilities.clear();
        }
        body.extend(FLUSH);
        // A push that only deletes has no pack.
        if commands.iter().any(|(_, _, new)| new.is_some()) {
            body.extend(empty_pack(self.hash)?);
        }
        let request = Request::post(format!("{}/git-receive-pack", self.path))
            .header(CONTENT_TYPE, "application/x-git-receive-pack-request");
        let report = pktline::read_lines(&mut self.questions.ask(request, body)?)?;
        if commands
            .iter()
            .all(|(name, ..)| report.contains(&format!("ok {name}")))
        {
            return Ok(());
        }
        let is_complaint = |line: &&str| !line.starts_with("ok ") && *line != "unpack ok";
        let mut lines = report.iter().map(String::as_str);
        let complaint = lines.find(is_complaint).unwrap_or("nothing");
        Err(io::Error::other(format!("the forge said: {complaint}")))
    }

    /// Fails unless there is a git repository at the path. A request that only looks like git's could be anything.
    pub fn confirm(&self) -> io::Result<()> {
        self.offers("ls-refs").map(drop)
    }

    fn offers(&self, feature: &str) -> io::Result<bool> {
        if let Some(features) = self.features.get() {
            return Ok(features.contains(feature));
        }
        let request = Request::get(format!("{}/info/refs?service=git-upload-pack", self.path))
            .header(PROTOCOL.0, PROTOCOL.1);
        let mut reply = self.questions.ask(request, Vec::new())?;
        let mut lines = pktline::read_lines(&mut reply)?;
        if matches!(lines.first(), Some(first) if first.starts_with("# service=")) {
            lines = pktline::read_lines(&mut reply)?;
        }
        if lines.first().is_none_or(|first| first != "version 2") {
            let why = "the forge does not speak version 2 of git's protocol";
            return Err(invalid(why));
        }
        let words = lines.iter().flat_map(|line| line.split(['=', ' ']));
        let features = words.map(str::to_owned).collect();
        Ok(self.features.get_or_init(|| features).contains(feature))
    }

    fn command(&self, name: &str, arguments: Vec<String>) -> io::Result<Held> {
        let mut body = pktline::line(format!("command={name}"));
        if self.offers("object-format")? {
            body.extend(pktline::line(format!("object-format={}", self.hash)));
        }
        body.extend(DELIMITER);
        body.extend(arguments.iter().flat_map(pktline::line));
        body.extend(FLUSH);
        let request = Request::post(format!("{}/git-upload-pack", self.path))
            .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
            .header(PROTOCOL.0, PROTOCOL.1);
        self.questions.ask(request, body)
    }
}
