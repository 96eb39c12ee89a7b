//! Reads an `[[allow]]` table.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::{Key, Source, Value, class_of, unknown_rule};
use crate::policy::{Exception, PolicyError, Problem, pattern};

const KEYS: [&str; 7] = [
    "rule",
    "ref",
    "repository",
    "path",
    "package",
    "reason",
    "until",
];

impl Source {
    pub(super) fn exception(
        &self,
        key: &Key,
        item: &Value,
        own_ids: &BTreeSet<String>,
    ) -> Result<Exception, PolicyError> {
        let table = self.table(key, item, "a table, written [[allow]]")?;
        self.check_keys(table, &KEYS)?;
        let entry = |name: &str| table.get_key_value(name);
        let (key, value) =
            entry("rule").ok_or_else(|| self.error(item.span(), Problem::Incomplete("`rule`")))?;
        let rule = self.text(key, value)?.trim().to_owned();
        let Some(class) = class_of(&rule, own_ids) else {
            return Err(self.error(value.span(), unknown_rule(rule, own_ids)));
        };
        if !class.can_be_lifted() {
            return Err(self.error(value.span(), Problem::NeverLifted(rule)));
        }
        let glob = |name, parse| {
            let Some((key, value)) = entry(name) else {
                return Ok(None);
            };
            // An exception takes one pattern, and no list.
            self.text(key, value)?;
            Ok(self.patterns(key, value, parse)?.pop())
        };
        let mut exception = Exception {
            rule,
            reference: glob("ref", pattern::reference)?,
            repository: glob("repository", pattern::repository)?,
            path: glob("path", pattern::path)?,
            package: glob("package", pattern::package)?,
            reason: None,
            until: None,
        };
        if let Some((key, value)) = entry("reason") {
            exception.reason = Some(self.text(key, value)?.to_owned());
        }
        if let Some((key, value)) = entry("until") {
            exception.until = Some(self.date(key, value)?);
        }
        if exception.patterns().next().is_none() {
            let needed = "one of `ref`, `repository`, `path` and `package`";
            return Err(self.error(item.span(), Problem::Incomplete(needed)));
        }
        Ok(exception)
    }

    /// A date with or without quotes.
    fn date(&self, key: &Key, value: &Value) -> Result<Date, PolicyError> {
        let text = match value.get_ref().as_datetime() {
            Some(date) => Some(date.to_string()),
            None => value.get_ref().as_str().map(str::to_owned),
        };
        let date = text.and_then(|text| Date::strptime("%F", text.trim()).ok());
        date.ok_or_else(|| self.mistyped(key, value, "a date, such as 2027-03-01"))
    }
}
