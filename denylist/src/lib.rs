//! The rules, the tools' grammars and the policy file. Nothing here runs a process.

pub mod grammar;
