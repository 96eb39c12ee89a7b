//! Picks the values of a few fields out of a request, in one pass and without building the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Bound::{Included, Unbounded};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Result;
use crate::unknown::Unknown;

type Read<E> = std::result::Result<(), E>;

const MAX_VALUES: usize = 100_000;
const MAX_BYTES: usize = 32 << 20;
const TOO_MUCH: &str = "the fields that decide have over 100,000 values, or over 32 MiB";

/// The keys that lead to a field. A list adds none: wherever there is one, any element counts.
pub type Keys = Vec<String>;

/// The keys of a form field's name. `a[b][]` stands for the elements of `b` in `a`.
pub fn keys_of(name: &str) -> Keys {
    let keys = name.split('[').map(|key| key.trim_end_matches(']'));
    keys.filter(|key| !key.is_empty())
        .map(str::to_owned)
        .collect()
}

/// A field's value, as far as a rule looks at it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scalar {
    Null,
    Bool(bool),
    Text(String),
    /// A number or an object.
    Other,
}

impl Scalar {
    /// The text without the white space around it, unless that leaves nothing.
    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text.trim()).filter(|text| !text.is_empty()),
            _ => None,
        }
    }
}

/// The fields that are wanted, and the values found for each so far.
pub struct Lookup {
    pub(super) values: BTreeMap<Keys, BTreeSet<Scalar>>,
    /// Whether every one of GraphQL's variables is wanted too.
    wants_variables: bool,
    count: usize,
    bytes: usize,
}

impl Lookup {
    pub(super) fn of(wanted: impl IntoIterator<Item = Keys>) -> Self {
        let values = wanted.into_iter().map(|keys| (keys, BTreeSet::new()));
        Self {
            values: values.collect(),
            wants_variables: false,
            count: 0,
            bytes: 0,
        }
    }

    pub(super) fn of_variables() -> Self {
        Self {
            wants_variables: true,
            ..Self::of([])
        }
    }

    fn is_wanted_variable(&self, keys: &[String]) -> bool {
        self.wants_variables && keys.first().is_some_and(|first| first == "variables")
    }

    /// Takes the value at `keys`, which is computed only if it is wanted.
    pub fn offer(&mut self, keys: &[String], value: impl FnOnce() -> Result<Scalar>) -> Result<()> {
        // No wanted field lies deeper than a few keys.
        for above in (1..keys.len()).map(|length| &keys[..length]) {
            if !self.leads_to_a_field(above) {
                return Ok(());
            }
            self.keep(above, Scalar::Other)?;
        }
        if !self.leads_to_a_field(keys) {
            return Ok(());
        }
        match (keys, value()?) {
            // GraphQL's variables may come as a string of JSON.
            ([only], Scalar::Text(json)) if only == "variables" => {
                self.count(json.len())?;
                self.read_json(json.as_bytes(), &mut keys.to_vec(), false)
            }
            (_, value) => self.keep(keys, value),
        }
    }

    /// Takes what is wanted from a JSON body.
    pub fn read_body(&mut self, json: &[u8]) -> Result<()> {
        self.read_json(json, &mut Vec::new(), true)
    }

    fn read_json(&mut self, json: &[u8], keys: &mut Keys, is_body: bool) -> Result<()> {
        if json.trim_ascii().is_empty() {
            return Ok(());
        }
        let mut reader = serde_json::Deserializer::from_slice(json);
        let read = Reader {
            lookup: self,
            keys,
            is_body,
        }
        .deserialize(&mut reader);
        read.and_then(|()| reader.end())
            .map_err(|error| Unknown::Malformed {
                what: "its JSON body",
                why: error.to_string(),
            })
    }

    fn leads_to_a_field(&self, keys: &[String]) -> bool {
        let from = (Included(keys), Unbounded);
        let next = self.values.range::<[String], _>(from).next();
        self.is_wanted_variable(keys) || next.is_some_and(|(wanted, _)| wanted.starts_with(keys))
    }

    fn keep(&mut self, keys: &[String], value: Scalar) -> Result<()> {
        let mut length = match &value {
            Scalar::Text(text) => text.len(),
            _ => 0,
        };
        if self.is_wanted_variable(keys) {
            for key in keys {
                length += size_of::<String>() + key.len();
            }
            self.values.entry(keys.to_vec()).or_default();
        }
        if let Some(values) = self.values.get_mut(keys) {
            values.insert(value);
        }
        self.count(length)
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.count += 1;
        self.bytes += bytes;
        if self.count > MAX_VALUES || self.bytes > MAX_BYTES {
            return Err(Unknown::Unknowable(TOO_MUCH));
        }
        Ok(())
    }
}

/// Reads the JSON value at `keys` into a lookup.
struct Reader<'a> {
    lookup: &'a mut Lookup,
    keys: &'a mut Keys,
    /// False within a string of JSON, whose own strings are only text.
    is_body: bool,
}

impl Reader<'_> {
    fn again(&mut self) -> Reader<'_> {
        Reader {
            lookup: self.lookup,
            keys: self.keys,
            is_body: self.is_body,
        }
    }

    fn found<E: de::Error>(self, value: Scalar) -> Read<E> {
        let kept = if self.is_body && self.keys.len() == 1 {
            self.lookup.offer(self.keys, || Ok(value))
        } else {
            self.lookup.keep(self.keys, value)
        };
        kept.map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Read<D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Read<E> {
        self.found(Scalar::Null)
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Read<E> {
        self.found(Scalar::Bool(truth))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Read<E> {
        self.found(Scalar::Text(text.to_owned()))
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Read<E> {
        self.found(Scalar::Other)
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Read<E> {
        self.found(Scalar::Other)
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Read<E> {
        self.found(Scalar::Other)
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut list: S) -> Read<S::Error> {
        while list.next_element_seed(self.again())?.is_some() {}
        Ok(())
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Read<M::Error> {
        while let Some(key) = map.next_key()? {
            self.keys.push(key);
            if self.lookup.leads_to_a_field(self.keys) {
                map.next_value_seed(self.again())?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
            self.keys.pop();
        }
        self.found(Scalar::Other)
    }
}
