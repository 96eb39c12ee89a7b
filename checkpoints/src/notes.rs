//! What a checkpoint says of itself, beyond its files. It is the entry `notes.json` of the commit's tree.

use std::ffi::OsString;
use std::io;

use ai_sandbox_git::ObjectId;
use ai_sandbox_git::object::Kind;
use ai_sandbox_support::At;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::objects::Objects;
use crate::tree::is_damage;

pub(crate) const NAME: &str = "notes.json";
const VERSION: u32 = 1;

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Notes {
    version: u32,
    /// The paths that kept changing while the checkpoint was taken.
    pub unsettled: Vec<OsString>,
    /// The paths that the checkpoint was taken for. With none, it is one of the whole folder.
    pub scope: Vec<OsString>,
}

impl Notes {
    pub fn new(unsettled: Vec<OsString>, scope: Vec<OsString>) -> Self {
        Self {
            version: VERSION,
            unsettled,
            scope,
        }
    }

    /// Stores the notes, unless they say nothing.
    pub fn store(&self, objects: &Objects) -> Result<Option<ObjectId>> {
        if self.unsettled.is_empty() && self.scope.is_empty() {
            return Ok(None);
        }
        let json = serde_json::to_vec(self).at("write", NAME)?;
        objects.add(Kind::Blob, &json).map(Some)
    }

    pub fn read(objects: &Objects, id: Option<ObjectId>) -> Result<Self> {
        let Some(id) = id else {
            return Ok(Self::default());
        };
        let json = match objects.read(id) {
            // Nothing in the folder is then known to have held still.
            Err(error) if is_damage(&error) => return Ok(Self::new(vec![".".into()], Vec::new())),
            json => json?,
        };
        match serde_json::from_slice::<Self>(&json) {
            Ok(notes) if notes.version == VERSION => Ok(notes),
            _ => Err(io::Error::other("only a newer ai-sandbox can read it"))
                .at("read", objects.path(id)),
        }
    }
}
