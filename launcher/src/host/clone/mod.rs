//! The host's side of `--clone`: which clone a sandbox gets, what it is made from, and how its branches come back.

mod builds;
mod return_trip;
mod source;

use std::time::Duration;

use ai_sandbox_support::{Lock, Wait};

pub(super) use self::builds::add_builds;
pub(super) use self::return_trip::bring_back;
pub(super) use self::source::offer;
use crate::Result;
use crate::config::Spec;
use crate::config::clones::{CloneChoice, CloneFolder};

/// How long a command waits for an undo or a restore in its clone.
const PATIENCE: Wait = Wait::AtMost(Duration::from_secs(60));

/// Puts the clone that `choice` names in the spec, if that is for a clone. The project's may still turn out to be in use.
pub(super) fn choose(spec: &mut Spec, choice: &CloneChoice) -> Result<()> {
    match (&spec.clone, choice) {
        (Some(projects), CloneChoice::Own) => spec.use_clone(projects.own_of(&spec.config.name)?),
        (Some(_), CloneChoice::Exactly(name)) => spec.use_clone(CloneFolder::named(name)?),
        _ => {}
    }
    Ok(())
}

/// Gives a new sandbox its clone, and keeps all others out of that.
pub(super) fn claim(spec: &mut Spec, choice: &CloneChoice) -> Result<Option<Lock>> {
    choose(spec, choice)?;
    let Some(clone) = &spec.clone else {
        return Ok(None);
    };
    let lock = match (clone.lock(spec.user, Wait::Never)?, choice) {
        (Some(lock), _) => Some(lock),
        (None, CloneChoice::Projects) => return claim(spec, &CloneChoice::Own),
        (None, _) => return Err(clone.in_use()),
    };
    for folder in add_builds(spec)? {
        builds::make_mount_point(spec, &folder)?;
    }
    Ok(lock)
}

/// Takes a kept sandbox's clone again, which the user may change between its commands.
pub(super) fn claim_again(spec: &Spec) -> Result<Option<Lock>> {
    let Some(clone) = &spec.clone else {
        return Ok(None);
    };
    match clone.lock(spec.user, PATIENCE)? {
        Some(lock) => Ok(Some(lock)),
        None => Err(clone.in_use()),
    }
}
