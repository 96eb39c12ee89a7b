//! Whether a detached run will outlast the user's logout. Under systemd, that depends on the cgroup that it was started in.

use std::fs;
use std::path::Path;
use std::process::Command;

use ai_sandbox_decisions::places::name_in_passwd;
use ai_sandbox_support::message::word;

use crate::git::trusted_program;

/// What systemd does to a process at the logout.
#[derive(Debug, PartialEq, Eq)]
enum Home {
    /// It is in a login's session, whose processes are killed only if logind is set to.
    Session,
    /// It is under the user's own manager, which ends with their last session unless they linger.
    UserManager,
    Elsewhere,
}

/// Why this process will end when the user logs out, and the remedy. `None` if it will not.
pub(super) fn warning() -> Option<String> {
    let home = home_of(&fs::read_to_string("/proc/self/cgroup").ok()?);
    let user = name_in_passwd()
        .or_else(|| std::env::var("USER").ok())
        .unwrap_or_default();
    let lingers = Path::new("/var/lib/systemd/linger").join(&user).is_file();
    let linger = format!("`loginctl enable-linger {}`", word(&user));
    match home {
        Home::UserManager if !lingers => Some(format!(
            "this run survives its terminal, but systemd ends it when you log out; {linger} prevents that"
        )),
        Home::Session if kills_sessions() => Some(format!(
            "this run survives its terminal, but logind kills your processes when you log out; to prevent that, run {linger}, and start it under `systemd-run --user --scope`"
        )),
        _ => None,
    }
}

fn home_of(cgroups: &str) -> Home {
    let units = Vec::from_iter(cgroups.lines().flat_map(|line| line.split('/')));
    let is_among = |start, end| {
        units
            .iter()
            .any(|it| it.starts_with(start) && it.ends_with(end))
    };
    if is_among("session-", ".scope") {
        Home::Session
    } else if is_among("user@", ".service") {
        Home::UserManager
    } else {
        Home::Elsewhere
    }
}

/// Whether logind has `KillUserProcesses` set. Its default depends on the distribution, so only logind can say.
fn kills_sessions() -> bool {
    let question = "--timeout=2 get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager KillUserProcesses";
    let answer = trusted_program("busctl")
        .and_then(|it| Command::new(it).args(question.split(' ')).output().ok());
    answer.is_some_and(|answer| answer.stdout.trim_ascii() == b"b true")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cgroup_says_what_a_logout_ends() {
        for (cgroup, expected) in [
            (
                "0::/user.slice/user-1000.slice/session-4.scope\n",
                Home::Session,
            ),
            (
                "0::/user.slice/user-1000.slice/user@1000.service/app.slice/vte-spawn-1.scope\n",
                Home::UserManager,
            ),
            ("0::/system.slice/cron.service\n", Home::Elsewhere),
            ("0::/\n", Home::Elsewhere),
        ] {
            assert_eq!(home_of(cgroup), expected, "{cgroup}");
        }
    }
}
