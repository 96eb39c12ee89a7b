//! Reads a tool's arguments, asks the state, and runs or refuses the command.
