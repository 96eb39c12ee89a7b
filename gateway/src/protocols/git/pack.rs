//! Reads the commits of a pack, to learn their parents. A pack may have its objects in any order.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufRead, Read};

use ai_sandbox_git::object::{Kind, id_of};
use ai_sandbox_git::pktline::invalid;
use ai_sandbox_git::{HashKind, ObjectId, parse_id};
use flate2::bufread::ZlibDecoder;

use crate::limits;
use crate::memory::{Budget, Share};

const COMMIT: u8 = 1;
const OFFSET_DELTA: u8 = 6;
const ID_DELTA: u8 = 7;
/// The bytes that an object counts for besides its contents, so that empty ones are not free.
const OVERHEAD: usize = 256;

/// Commits, by id, with the ids of their parents.
#[derive(Debug, Default)]
pub(super) struct History(HashMap<ObjectId, Vec<ObjectId>>);

/// What some commits lead to.
#[derive(Default)]
pub(super) struct Ancestry {
    /// The commits that are in the history.
    pub inside: BTreeSet<ObjectId>,
    /// The first ones that are not.
    pub edge: BTreeSet<ObjectId>,
}

/// Collects the commits of one or more packs. Each id is computed here, so a sender cannot give a commit other parents.
pub(super) struct Unpacker {
    hash: HashKind,
    pub history: History,
    /// The text of each commit, since another may be a delta against it.
    texts: HashMap<ObjectId, Vec<u8>>,
    text_memory: Share,
    /// The id of the commit at each offset, or `None` for a delta that waits.
    offsets: HashMap<u64, Option<ObjectId>>,
    /// The deltas whose base has not come, and may turn out to be a commit.
    waiting: HashMap<Base, Vec<Delta>>,
    delta_memory: Share,
    /// Whether a delta that might be a commit has been passed over for lack of room.
    pub has_passed_over: bool,
    /// The offset at which the next pack starts.
    next_pack: u64,
    /// The size of all objects so far once inflated, in bytes.
    inflated: u64,
}

/// The object that a delta is made against.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Base {
    Offset(u64),
    Id(ObjectId),
}

struct Delta {
    offset: u64,
    instructions: Vec<u8>,
}

impl History {
    pub fn ids(&self) -> BTreeSet<ObjectId> {
        self.0.keys().copied().collect()
    }

    /// What `tips` lead to, themselves included.
    pub fn ancestry(&self, tips: impl IntoIterator<Item = ObjectId>) -> Ancestry {
        let (mut found, mut pending) = (Ancestry::default(), Vec::from_iter(tips));
        while let Some(id) = pending.pop() {
            match self.0.get(&id) {
                Some(parents) if found.inside.insert(id) => pending.extend(parents),
                Some(_) => {}
                None => _ = found.edge.insert(id),
            }
        }
        found
    }
}

impl Unpacker {
    pub fn new(hash: HashKind, memory: &Budget) -> Self {
        Self {
            hash,
            history: History::default(),
            texts: HashMap::new(),
            text_memory: memory.share(),
            offsets: HashMap::new(),
            waiting: HashMap::new(),
            delta_memory: memory.share(),
            has_passed_over: false,
            next_pack: 0,
            inflated: 0,
        }
    }

    /// Adds the commits of a pack. After an error, what has been added is still true.
    ///
    /// Before it reads far into other objects, it asks `is_enough` once whether the commits so far will do.
    pub fn read(
        &mut self,
        input: impl BufRead,
        is_enough: impl FnOnce(&History) -> bool,
    ) -> io::Result<()> {
        // `Take` counts what is read, which gives each object's offset.
        let mut input = input.take(limits::PACK);
        self.next_pack += limits::PACK;
        let [b'P', b'A', b'C', b'K', 0, 0, 0, 2 | 3, count @ ..] = array::<12>(&mut input)? else {
            return Err(invalid("it has no pack"));
        };
        let (mut is_enough, mut skipped) = (Some(is_enough), 0);
        for _ in 0..u32::from_be_bytes(count) {
            let offset = self.next_pack - input.limit();
            let (kind, size) = read_header(&mut input)?;
            let base = self.read_base(&mut input, kind, offset)?;
            let base_commit = base.and_then(|base| self.commit_at(base));
            if kind != COMMIT && base_commit.is_none() {
                skipped = size.saturating_add(skipped);
                if skipped > limits::PACK_START
                    && let Some(is_enough) = is_enough.take()
                    && is_enough(&self.history)
                {
                    return Ok(());
                }
            }
            self.count(size)?;
            if kind == COMMIT {
                let text = self.read_text(&mut input, size)?;
                self.add(offset, text)?;
            } else if let Some(id) = base_commit {
                let instructions = self.read_text(&mut input, size)?;
                let text = self.apply(id, &instructions)?;
                self.add(offset, text)?;
            } else if let Some(base) = base
                && self.may_wait(base, size)
            {
                let mut instructions = Vec::new();
                inflate(&mut input, size, &mut instructions)?;
                self.offsets.insert(offset, None);
                self.waiting.entry(base).or_default().push(Delta {
                    offset,
                    instructions,
                });
            } else {
                inflate(&mut input, size, &mut io::sink())?;
            }
        }
        Ok(())
    }

    /// The objects that deltas still wait for, and that are small enough to be commits. A thin pack leaves them out.
    pub fn missing_bases(&self) -> BTreeSet<ObjectId> {
        let has_small_base = |delta: &Delta| {
            let size = read_groups(&mut &delta.instructions[..]).map(|groups| number(&groups));
            size.is_ok_and(|size| size <= limits::DELTA)
        };
        let mut missing = BTreeSet::new();
        for (base, deltas) in &self.waiting {
            if let Base::Id(id) = base
                && deltas.iter().any(has_small_base)
            {
                missing.insert(*id);
            }
        }
        missing
    }

    fn read_base(&self, input: &mut impl Read, kind: u8, offset: u64) -> io::Result<Option<Base>> {
        match kind {
            OFFSET_DELTA => {
                let distance = read_distance(input)?;
                Ok(Some(Base::Offset(offset.wrapping_sub(distance))))
            }
            ID_DELTA => {
                let mut id = self.hash.null();
                input.read_exact(id.as_mut_slice())?;
                Ok(Some(Base::Id(id)))
            }
            _ => Ok(None),
        }
    }

    fn commit_at(&self, base: Base) -> Option<ObjectId> {
        match base {
            Base::Offset(offset) => *self.offsets.get(&offset)?,
            Base::Id(id) => self.texts.contains_key(&id).then_some(id),
        }
    }

    /// Counts an object that is about to be inflated. Without a limit, a small pack could take any time to read.
    fn count(&mut self, size: u64) -> io::Result<()> {
        self.inflated = self.inflated.saturating_add(size) + OVERHEAD as u64;
        if self.inflated > limits::PACK_INFLATED {
            let gibibytes = limits::PACK_INFLATED >> 30;
            return Err(invalid(format!(
                "its pack inflates to over {gibibytes} GiB"
            )));
        }
        Ok(())
    }

    /// Whether a delta may yet turn out to be a commit, and there is room to keep it until then.
    fn may_wait(&mut self, base: Base, size: u64) -> bool {
        if matches!(base, Base::Offset(offset) if !self.offsets.contains_key(&offset)) {
            return false;
        }
        let has_room = size <= limits::DELTA
            && self.delta_memory.used() < limits::DELTA_BYTES
            && self.delta_memory.grow(size as usize + OVERHEAD).is_ok();
        self.has_passed_over |= !has_room;
        has_room
    }

    fn read_text(&mut self, input: &mut impl BufRead, size: u64) -> io::Result<Vec<u8>> {
        let length = usize::try_from(size).unwrap_or(usize::MAX);
        reserve(length, &mut self.text_memory)?;
        let mut text = Vec::with_capacity(length);
        inflate(input, size, &mut text)?;
        Ok(text)
    }

    fn apply(&mut self, base: ObjectId, instructions: &[u8]) -> io::Result<Vec<u8>> {
        let base = self.texts.get(&base).ok_or_else(broken_delta)?;
        apply_delta(base, instructions, &mut self.text_memory)
    }

    /// Adds a commit, and then each that has waited for it.
    fn add(&mut self, offset: u64, text: Vec<u8>) -> io::Result<()> {
        let mut ready = vec![(offset, text)];
        while let Some((offset, text)) = ready.pop() {
            if self.texts.len() == limits::COMMITS {
                return Err(too_much());
            }
            let id = id_of(self.hash, Kind::Commit, &text)?;
            self.history.0.insert(id, parents(&text, self.hash));
            self.offsets.insert(offset, Some(id));
            if self.texts.insert(id, text).is_some() {
                reserve(OVERHEAD, &mut self.text_memory)?;
            }
            for base in [Base::Id(id), Base::Offset(offset)] {
                for delta in self.waiting.remove(&base).unwrap_or_default() {
                    ready.push((delta.offset, self.apply(id, &delta.instructions)?));
                }
            }
        }
        Ok(())
    }
}

fn too_much() -> io::Error {
    invalid(format!(
        "its pack has over {} commits, or over {} MiB of them",
        limits::COMMITS,
        limits::COMMIT_BYTES >> 20
    ))
}

fn broken_delta() -> io::Error {
    invalid("a delta in its pack is broken")
}

fn array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

/// The groups of seven bits in a number, each but the last marked by its high bit.
fn read_groups(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut groups = Vec::new();
    while groups.len() < 8 {
        let [byte] = array(input)?;
        groups.push(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(groups);
        }
    }
    Err(invalid("a number in its pack is too long"))
}

/// The number that has these groups of seven bits, the lowest first.
fn number(groups: &[u8]) -> u64 {
    let highest_first = groups.iter().rev();
    highest_first.fold(0, |number, group| number << 7 | u64::from(*group))
}

/// An object's type, and its size once inflated.
fn read_header(input: &mut impl Read) -> io::Result<(u8, u64)> {
    let groups = read_groups(input)?;
    let (first, rest) = groups.split_first().unwrap_or((&0, &[]));
    Ok((first >> 4, number(rest) << 4 | u64::from(first & 0xf)))
}

/// How far back the base of a delta is.
fn read_distance(input: &mut impl Read) -> io::Result<u64> {
    let groups = read_groups(input)?.into_iter().map(u64::from);
    Ok(groups
        .reduce(|distance, group| (distance + 1) << 7 | group)
        .unwrap_or_default())
}

/// Takes room for more of the commits' text, if the limit on a pack and the gateway's memory allow it.
fn reserve(bytes: usize, memory: &mut Share) -> io::Result<()> {
    if memory.used().saturating_add(bytes) > limits::COMMIT_BYTES {
        return Err(too_much());
    }
    memory.grow(bytes)
}

/// Copies an object's contents to `out`. They must have the size that its header gave.
fn inflate(input: &mut impl BufRead, size: u64, out: &mut impl io::Write) -> io::Result<()> {
    if io::copy(&mut ZlibDecoder::new(input).take(size + 1), out)? != size {
        return Err(invalid("an object in its pack has the wrong size"));
    }
    Ok(())
}

/// A delta is two sizes, then instructions to copy from the base or to insert.
fn apply_delta(base: &[u8], mut delta: &[u8], memory: &mut Share) -> io::Result<Vec<u8>> {
    read_groups(&mut delta)?;
    read_groups(&mut delta)?;
    let mut text = Vec::new();
    while let Some(&instruction) = delta.split_off_first() {
        let part = if instruction & 0x80 == 0 {
            delta
                .split_off(..usize::from(instruction))
                .filter(|part| !part.is_empty())
        } else {
            // Each low bit says whether a byte of the offset, or then of the size, is there.
            let mut fields = [0; 8];
            for bit in (0..7).filter(|bit| instruction & (1 << bit) != 0) {
                [fields[bit]] = array(&mut delta)?;
            }
            let fields = u64::from_le_bytes(fields);
            let (start, size) = (fields as u32 as usize, (fields >> 32) as usize);
            base.get(start..)
                .and_then(|rest| rest.get(..if size == 0 { 0x10000 } else { size }))
        };
        let part = part.ok_or_else(broken_delta)?;
        reserve(part.len(), memory)?;
        text.extend(part);
    }
    Ok(text)
}

/// The parents of a commit. As for git, only the `parent` lines that directly follow the `tree` line count.
fn parents(commit: &[u8], hash: HashKind) -> Vec<ObjectId> {
    let id =
        |line: &[u8], key: &[u8]| parse_id(line.strip_prefix(key)?).filter(|id| id.kind() == hash);
    // git also ignores a parent on the very last line of the text.
    let mut lines = commit[..commit.len().saturating_sub(1)]
        .split_inclusive(|byte| *byte == b'\n')
        .map_while(|line| line.strip_suffix(b"\n"));
    if lines.next().and_then(|line| id(line, b"tree ")).is_none() {
        return Vec::new();
    }
    lines.map_while(|line| id(line, b"parent ")).collect()
}
