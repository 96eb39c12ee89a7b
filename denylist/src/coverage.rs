//! Which writes to GitHub's API an endpoint covers, given the other rules and the list of harmless writes.

use crate::endpoint::{ApiWrite, Check, Endpoint, path_fits};
use crate::harmless_writes::{EVERYDAY_AREAS, HARMLESS_WRITES, STORES_NOTHING, UNDESCRIBED_WRITES};
use crate::{Rule, rules};

impl Endpoint {
    /// Whether `write` goes to this endpoint. Its input and its branch are for the caller to check.
    pub fn covers(&self, write: ApiWrite) -> bool {
        self.call.fits(write)
            && !write.stores_nothing()
            && (!matches!(self.check, Check::Unlisted) || write.is_unlisted())
    }
}

impl ApiWrite<'_> {
    pub fn stores_nothing(self) -> bool {
        self.is_under(STORES_NOTHING)
    }

    pub fn is_listed_as_harmless(self) -> bool {
        let mut harmless = HARMLESS_WRITES.iter().chain(UNDESCRIBED_WRITES);
        self.stores_nothing() || harmless.any(|listed| listed.call.fits(self))
    }

    /// Whether it is listed as harmless, or some rule speaks of it.
    pub fn is_known(self) -> bool {
        self.is_under(&["graphql"])
            || self.is_listed_as_harmless()
            || rules()
                .flat_map(Rule::endpoints)
                .any(|named| named.covers(self))
    }

    /// A write that a rule names is left to that rule, so that a policy can allow it by that id.
    fn is_unlisted(self) -> bool {
        let names_it =
            |named: &Endpoint| matches!(named.check, Check::Always) && named.call.fits(self);
        // No route has such a segment, and the path is judged with them resolved too.
        let has_dots = matches!(self, Self::Rest { path, .. } if path.iter().any(|segment| segment == "." || segment == ".."));
        !has_dots
            && !self.is_under(EVERYDAY_AREAS)
            && !self.is_listed_as_harmless()
            && !rules().flat_map(Rule::endpoints).any(names_it)
    }

    fn is_under(self, patterns: &[&str]) -> bool {
        matches!(self, Self::Rest { path, .. } if patterns.iter().any(|pattern| path_fits(pattern, path)))
    }
}
