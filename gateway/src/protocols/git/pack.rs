//! Reads the commits of a pack, to learn their parents.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufRead, Read};

use ai_sandbox_git::object::{Kind, id_of};
use ai_sandbox_git::pktline::invalid;
use ai_sandbox_git::{HashKind, ObjectId, parse_id};
use flate2::bufread::ZlibDecoder;

use crate::limits;
use crate::memory::Share;

const COMMIT: u8 = 1;
const TAG: u8 = 4;
const OFFSET_DELTA: u8 = 6;
const ID_DELTA: u8 = 7;

/// How much of a pack to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Up to the first tree or blob. git puts the commits first.
    Start,
    Whole,
}

/// Commits, by id, with the ids of their parents.
#[derive(Debug, Default)]
pub(crate) struct History(HashMap<ObjectId, Vec<ObjectId>>);

/// What some commits lead to.
#[derive(Default)]
pub(super) struct Ancestry {
    /// The commits that are in the history.
    pub inside: BTreeSet<ObjectId>,
    /// The first ones that are not.
    pub edge: BTreeSet<ObjectId>,
}

impl History {
    /// Adds the commits of a pack. Each id is computed here, so a sender cannot give a commit other parents.
    /// After an error, what has been added is still true.
    pub fn read(
        &mut self,
        input: &mut impl BufRead,
        hash: HashKind,
        scope: Scope,
        mut memory: Share,
    ) -> io::Result<()> {
        // `Take` counts what is read, which gives each object's offset.
        let mut input = input.take(u64::MAX);
        let [b'P', b'A', b'C', b'K', 0, 0, 0, 2 | 3, count @ ..] = array::<12>(&mut input)? else {
            return Err(invalid("it has no pack"));
        };
        // The text of each commit, since a later one may be a delta against it.
        let (mut texts, mut by_offset, mut by_id) =
            (Vec::<Vec<u8>>::new(), HashMap::new(), HashMap::new());
        for _ in 0..u32::from_be_bytes(count) {
            let offset = u64::MAX - input.limit();
            let kind = read_kind(&mut input)?;
            let base = match kind {
                OFFSET_DELTA => by_offset.get(&offset.wrapping_sub(read_distance(&mut input)?)),
                ID_DELTA => {
                    let mut id = hash.null();
                    input.read_exact(id.as_mut_slice())?;
                    by_id.get(&id)
                }
                _ => None,
            };
            let text = match base.and_then(|index: &usize| texts.get(*index)) {
                Some(base) => apply_delta(base, &inflate(&mut input, &mut memory)?, &mut memory)?,
                None if kind == COMMIT => inflate(&mut input, &mut memory)?,
                None if scope == Scope::Start && kind != TAG => return Ok(()),
                None => {
                    // What is skipped counts too, or a small pack could take any time to read.
                    inflate(&mut input, &mut memory)?;
                    continue;
                }
            };
            if texts.len() == limits::COMMITS {
                return Err(too_much());
            }
            let id = id_of(hash, Kind::Commit, &text)?;
            self.0.insert(id, parents(&text, hash));
            by_offset.insert(offset, texts.len());
            by_id.insert(id, texts.len());
            texts.push(text);
        }
        Ok(())
    }

    pub(super) fn ids(&self) -> BTreeSet<ObjectId> {
        self.0.keys().copied().collect()
    }

    /// What `tips` lead to, themselves included.
    pub(super) fn ancestry(&self, tips: impl IntoIterator<Item = ObjectId>) -> Ancestry {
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

fn too_much() -> io::Error {
    invalid(format!(
        "its pack has over {} commits, or over {} MiB of them",
        limits::COMMITS,
        limits::COMMIT_BYTES >> 20
    ))
}

fn array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

/// The groups of seven bits in a number, each but the last marked by its high bit.
fn read_groups(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut groups = Vec::new();
    while groups.len() < 9 {
        let [byte] = array(input)?;
        groups.push(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(groups);
        }
    }
    Err(invalid("a number in its pack is too long"))
}

/// An object's header has its type, and a size that is not needed.
fn read_kind(input: &mut impl Read) -> io::Result<u8> {
    Ok(read_groups(input)?.first().map_or(0, |first| first >> 4))
}

/// How far back the base of a delta is.
fn read_distance(input: &mut impl Read) -> io::Result<u64> {
    let groups = read_groups(input)?.into_iter().map(u64::from);
    Ok(groups
        .reduce(|distance, group| (distance + 1) << 7 | group)
        .unwrap_or_default())
}

/// Appends `part`, if the limit on a pack and the gateway's memory allow it.
fn append(bytes: &mut Vec<u8>, part: &[u8], memory: &mut Share) -> io::Result<()> {
    if memory.used() + part.len() > limits::COMMIT_BYTES {
        return Err(too_much());
    }
    memory.grow(part.len()).map(|()| bytes.extend(part))
}

fn inflate(input: &mut impl BufRead, memory: &mut Share) -> io::Result<Vec<u8>> {
    let (mut decoder, mut bytes, mut part) = (ZlibDecoder::new(input), Vec::new(), [0; 4096]);
    while let count @ 1.. = decoder.read(&mut part)? {
        append(&mut bytes, &part[..count], memory)?;
    }
    Ok(bytes)
}

/// A delta is two sizes, then instructions to copy from the base or to insert.
fn apply_delta(base: &[u8], mut delta: &[u8], memory: &mut Share) -> io::Result<Vec<u8>> {
    let broken = || invalid("a delta in its pack is broken");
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
        append(&mut text, part.ok_or_else(broken)?, memory)?;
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
