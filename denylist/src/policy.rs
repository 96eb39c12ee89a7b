//! What an operator has chosen to do about each rule.

use crate::{Action, Rule};

#[derive(Debug, Default)]
pub struct Policy {}

impl Policy {
    pub fn action(&self, rule: &Rule) -> Action {
        rule.action
    }
}
