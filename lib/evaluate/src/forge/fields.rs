//! The parameters of a request, from JSON, a form or a query string.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::Result;
use crate::path::decode;
use crate::unknown::Unknown;

const MAX_VALUES: usize = 100_000;
const MAX_BYTES: usize = 32 << 20;
/// The fields that hold a file's contents, which are large and decide nothing.
const CONTENTS: [&str; 2] = ["content", "file"];

/// Every value of every parameter, as text. A name that is given twice has both values, since servers differ on which
/// counts. A nested name is joined by dots, a list adds nothing to a name, and null is the empty text.
#[derive(Debug, Default)]
pub(super) struct Fields {
    all: Vec<(String, String)>,
    /// The number of values and of bytes that count against the limits.
    spent: (usize, usize),
}

impl Fields {
    /// An empty set that shares the limits with this one.
    pub fn sequel(&self) -> Self {
        Self {
            all: Vec::new(),
            spent: self.spent,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.all.iter().map(|(name, value)| (&**name, &**value))
    }

    /// The values of one parameter.
    pub fn values<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.iter().filter(move |(name, _)| *name == wanted);
        named.map(|(_, value)| value)
    }

    /// The values at or below a parameter, each with the rest of its name, which is empty or starts with a dot.
    pub fn below<'a>(&'a self, root: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.iter().filter_map(move |(name, value)| {
            let rest = name.strip_prefix(root)?;
            (rest.is_empty() || rest.starts_with('.')).then_some((rest, value))
        })
    }

    pub fn add(&mut self, name: &str, value: &str) -> Result<()> {
        let value = if CONTENTS.contains(&last_key(name)) {
            ""
        } else {
            value
        };
        self.spend(1, name.len() + value.len())?;
        self.all.push((name.to_owned(), value.to_owned()));
        Ok(())
    }

    /// Counts values and bytes, whether they are kept or only gone through.
    pub fn spend(&mut self, values: usize, bytes: usize) -> Result<()> {
        self.spent = (self.spent.0 + values, self.spent.1 + bytes);
        if self.spent.0 > MAX_VALUES || self.spent.1 > MAX_BYTES {
            return Err(Unknown::Unknowable(
                "its parameters have over 100,000 values, or over 32 MiB",
            ));
        }
        Ok(())
    }

    /// Adds a field of a form, in whose name `a[b][]` stands for the elements of `b` in `a`.
    pub fn add_from_form(&mut self, name: &str, value: &str) -> Result<()> {
        let keys = name.trim_start().split(['[', ']']);
        let keys = Vec::from_iter(keys.filter(|key| !key.is_empty()));
        self.add(&keys.join("."), value)
    }

    /// Adds a query string or a form. Only some versions of a server end a field at `;`, so it is read in both ways.
    pub fn read_form(&mut self, form: &str) -> Result<()> {
        let mut add = |pair: &str| {
            let pair = pair.replace('+', " ");
            let (name, value) = pair.split_once('=').unwrap_or((&pair, ""));
            self.add_from_form(&decode(name), &decode(value))
        };
        for pair in form.split('&').filter(|pair| !pair.is_empty()) {
            add(pair)?;
            if pair.contains(';') {
                pair.split(';').try_for_each(&mut add)?;
            }
        }
        Ok(())
    }

    /// Adds a JSON value as the parameter `name` or, if that is empty, an object as all parameters.
    pub fn read_json(&mut self, name: &str, json: &[u8]) -> Result<()> {
        let mut parser = serde_json::Deserializer::from_slice(json);
        let name = &mut name.to_owned();
        let read = Reader { fields: self, name }.deserialize(&mut parser);
        read.and_then(|()| parser.end())
            .map_err(|error| Unknown::Malformed {
                what: "its JSON body",
                why: error.to_string(),
            })
    }

    /// Puts the names in lower case, as Go reads them. It also takes two letters beyond ASCII for `k` and `s`.
    pub fn fold_names(&mut self) {
        for (name, _) in &mut self.all {
            *name = name.to_lowercase().replace('\u{17f}', "s");
        }
    }
}

/// The innermost part of a nested name.
pub(super) fn last_key(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// Reads the JSON value that has this name.
struct Reader<'a> {
    fields: &'a mut Fields,
    name: &'a mut String,
}

type Read<E> = std::result::Result<(), E>;

impl Reader<'_> {
    fn again(&mut self) -> Reader<'_> {
        Reader {
            fields: self.fields,
            name: self.name,
        }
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

    fn visit_str<E: de::Error>(self, text: &str) -> Read<E> {
        self.fields.add(self.name, text).map_err(E::custom)
    }

    fn visit_unit<E: de::Error>(self) -> Read<E> {
        self.visit_str("")
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Read<E> {
        self.visit_str(&truth.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Read<E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Read<E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Read<E> {
        self.visit_str(&format!("{number:?}"))
    }

    /// A body that is a list is the parameter `_json`, as in Rails.
    fn visit_seq<S: SeqAccess<'de>>(mut self, mut list: S) -> Read<S::Error> {
        if self.name.is_empty() {
            self.name.push_str("_json");
        }
        while list.next_element_seed(self.again())?.is_some() {}
        Ok(())
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Read<M::Error> {
        let length = self.name.len();
        while let Some(key) = map.next_key::<String>()? {
            if length > 0 {
                self.name.push('.');
            }
            self.name.push_str(&key);
            map.next_value_seed(self.again())?;
            self.name.truncate(length);
        }
        Ok(())
    }
}
