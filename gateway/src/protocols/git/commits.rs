//! Finds the commits that a push brings. It reads no more of the pack than that takes, so that the rest can stream.

use std::collections::BTreeSet;
use std::io::{self, BufRead};

use ai_sandbox_git::ObjectId;
use ai_sandbox_git::pktline::invalid;

use super::pack::{History, Unpacker};
use super::remote::Remote;
use super::request::{Command, PushRequest};
use crate::limits;
use crate::memory::Budget;

/// How many bases of deltas are fetched at a time. An answer with that many stays within its limit.
const BASES_PER_QUESTION: usize = (limits::GIT_DATA / limits::DELTA as usize) * 3 / 4;

/// The commits of a push.
pub(super) struct Commits {
    pub history: History,
    /// Why some could not be read.
    pub cut_short: Option<io::Error>,
}

impl Commits {
    /// `pack` is what follows the commands. It is empty if they only delete.
    pub fn read(
        mut pack: impl BufRead,
        request: &PushRequest,
        remote: &Remote,
        memory: &Budget,
    ) -> Self {
        let mut unpacker = Unpacker::new(request.hash, memory);
        let mut cut_short = None;
        if pack.fill_buf().is_ok_and(|start| !start.is_empty()) {
            cut_short = unpack(&mut unpacker, pack, request, remote).err();
        }
        Self {
            history: unpacker.history,
            cut_short,
        }
    }
}

fn unpack(
    unpacker: &mut Unpacker,
    pack: impl BufRead,
    request: &PushRequest,
    remote: &Remote,
) -> io::Result<()> {
    // The time that the client takes to send its pack does not count against the questions.
    unpacker.read(pack, |history| {
        is_complete(history, request, &remote.with_new_time())
    })?;
    let remote = remote.with_new_time();
    let is_enough = |history: &History| is_complete(history, request, &remote);
    let bases = unpacker.missing_bases();
    if (bases.is_empty() && !unpacker.has_passed_over) || is_enough(&unpacker.history) {
        return Ok(());
    }
    // A commit may be a delta against one that only the forge has.
    for ids in remote.known(&bases)?.chunks(BASES_PER_QUESTION) {
        unpacker.read(&remote.objects(ids)?[..], |_| false)?;
        if is_enough(&unpacker.history) {
            return Ok(());
        }
    }
    if unpacker.has_passed_over {
        return Err(invalid("its pack has too many deltas before their bases"));
    }
    Ok(())
}

/// Whether each tip leads through `history` to commits that the forge has, so that no other in the pack matters.
fn is_complete(history: &History, request: &PushRequest, remote: &Remote) -> bool {
    // A new tag drops nothing, and need not name a commit.
    let is_new_tag = |it: &Command| it.old.is_none() && it.name.starts_with("refs/tags/");
    let commands = request.commands.iter().filter(|it| !is_new_tag(it));
    let edge = history.ancestry(commands.filter_map(|it| it.new)).edge;
    let old_tips = BTreeSet::<ObjectId>::from_iter(request.commands.iter().filter_map(|it| it.old));
    let open = &edge - &old_tips;
    let known = remote.known(&open);
    known.is_ok_and(|known| open.is_subset(&BTreeSet::from_iter(known)))
}
