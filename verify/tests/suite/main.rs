//! The escape suite itself: its sandboxes are sealed, and its runner cannot be fooled.

mod runner;
mod seal;
