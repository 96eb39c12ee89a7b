//! What `run` says when the command has ended.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ai_sandbox_audit::log::{self, Entry};
use ai_sandbox_denylist::policy::Policy;
use ai_sandbox_gate::text::word;

/// Adds the gateway's entries to the user's log, and names the hosts that it refused.
pub(crate) fn report(gateway_log: &str) {
    let mut denials = BTreeMap::<_, usize>::new();
    for entry in gateway_log
        .lines()
        .filter_map(|line| serde_json::from_str::<Entry>(line).ok())
    {
        log::location(&Policy::default())
            .iter()
            .for_each(|file| entry.append_to(file));
        if entry.rule == "network.denied" {
            *denials.entry(entry.argv.concat()).or_default() += 1;
        }
    }
    for (host, count) in denials {
        let times = if count == 1 {
            "once".to_owned()
        } else {
            format!("{count} times")
        };
        let _ = writeln!(
            io::stderr(),
            "ai-sandbox: the proxy refused {} {times}; --allow-host would let it through",
            word(host)
        );
    }
}
