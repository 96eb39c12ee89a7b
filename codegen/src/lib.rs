//! Turns the denylist into match tables, agent configs and the rule reference.
