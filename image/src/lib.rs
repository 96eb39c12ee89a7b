//! Puts the gate in place.
