//! Options as text, in which form they can be merged, stored in a project file, and compared with a kept sandbox's.

use std::collections::BTreeMap;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::options::Options;

/// The values of the options that were given, by their long names. A switch has the value `true`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Settings(pub(crate) BTreeMap<String, Vec<String>>);

/// How many values an option takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arity {
    Switch,
    One,
    Many,
}

fn command() -> Command {
    Options::augment_args(
        Command::new("run")
            .no_binary_name(true)
            .disable_help_flag(true),
    )
}

/// `None` if there is no such option.
pub(crate) fn arity(key: &str) -> Option<Arity> {
    Some(
        match command()
            .get_arguments()
            .find(|argument| argument.get_long() == Some(key))?
            .get_action()
        {
            ArgAction::SetTrue => Arity::Switch,
            ArgAction::Append => Arity::Many,
            _ => Arity::One,
        },
    )
}

pub(crate) fn keys() -> Vec<String> {
    command()
        .get_arguments()
        .filter_map(|argument| Some(argument.get_long()?.to_owned()))
        .collect()
}

impl Settings {
    pub fn engine(&self) -> Option<Engine> {
        self.options().ok()?.engine
    }

    /// These with `flags` on top: a single value is replaced, and a list is added to.
    pub(crate) fn under(mut self, flags: &Self) -> Self {
        if flags.0.contains_key("image") || flags.0.contains_key("base") {
            self.0.retain(|key, _| key != "image" && key != "base");
        }
        for (key, values) in &flags.0 {
            let own = self.0.entry(key.clone()).or_default();
            own.retain(|value| arity(key) == Some(Arity::Many) && !values.contains(value));
            own.extend_from_slice(values);
        }
        self
    }

    pub(crate) fn arguments(&self) -> Vec<String> {
        let argument = |key: &String, value| {
            if arity(key) == Some(Arity::Switch) {
                format!("--{key}")
            } else {
                format!("--{key}={value}")
            }
        };
        self.0
            .iter()
            .flat_map(|(key, values)| values.iter().map(move |value| argument(key, value)))
            .collect()
    }

    pub(crate) fn options(&self) -> Result<Options, clap::Error> {
        Options::from_arg_matches(&command().try_get_matches_from(self.arguments())?)
    }

    /// For settings that have each been checked, and so can fail only together.
    pub(crate) fn checked(&self) -> crate::Result<Options> {
        self.options()
            .map_err(|_| crate::LaunchError::Unusable("the flags and the project file conflict"))
    }

    /// The same, with the options that have a default filled in.
    pub(crate) fn with_defaults(&self) -> Self {
        let matches = command().try_get_matches_from(self.arguments());
        matches
            .and_then(|matches| Self::of(&matches, true))
            .unwrap_or_else(|_| self.clone())
    }

    fn of(matches: &ArgMatches, with_defaults: bool) -> Result<Self, clap::Error> {
        let mut settings = BTreeMap::new();
        for argument in command().get_arguments() {
            let (id, key) = (
                argument.get_id().as_str(),
                argument.get_long().unwrap_or_default(),
            );
            if matches
                .value_source(id)
                .is_some_and(|source| with_defaults || source != ValueSource::DefaultValue)
            {
                let values: Option<Vec<_>> = matches
                    .get_raw(id)
                    .into_iter()
                    .flatten()
                    .map(|value| Some(value.to_str()?.to_owned()))
                    .collect();
                let not_text = || {
                    clap::Error::raw(
                        ErrorKind::InvalidUtf8,
                        format!("the value of --{key} is not UTF-8 text"),
                    )
                };
                settings.insert(key.to_owned(), values.ok_or_else(not_text)?);
            }
        }
        Ok(Self(settings))
    }
}

impl FromArgMatches for Settings {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Self::of(matches, false)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = self.clone().under(&Self::from_arg_matches(matches)?);
        Ok(())
    }
}

impl Args for Settings {
    fn augment_args(command: Command) -> Command {
        Options::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Options::augment_args_for_update(command)
    }
}
