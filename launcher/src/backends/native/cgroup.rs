//! The limits of a native sandbox, as a cgroup of its own in either version of cgroups.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ai_sandbox_support::{At, PathError};

use crate::config::{AskedLimits, Name};
use crate::{LaunchError, Result};

const MOUNT: &str = "/sys/fs/cgroup";
/// The period of the limit on processors, in microseconds. It is the kernel's default.
const PERIOD: f64 = 100_000.0;

/// One limit, with the file and the value that set it in version 1 and in version 2.
struct Limit {
    option: &'static str,
    controller: &'static str,
    settings: [(&'static str, String); 2],
}

fn limits(asked: AskedLimits) -> Vec<Limit> {
    let limit = |option, controller, [old, new]: [&'static str; 2], value: u64| Limit {
        option,
        controller,
        settings: [(old, value.to_string()), (new, value.to_string())],
    };
    let memory = asked.memory.map(|size| {
        limit(
            "--memory",
            "memory",
            ["memory.limit_in_bytes", "memory.max"],
            size.bytes(),
        )
    });
    let cpus = asked.cpus.map(|cpus| {
        limit(
            "--cpus",
            "cpu",
            ["cpu.cfs_quota_us", "cpu.max"],
            (cpus.0 * PERIOD) as u64,
        )
    });
    let pids = asked
        .pids
        .map(|count| limit("--pids", "pids", ["pids.max", "pids.max"], count.into()));
    [memory, cpus, pids].into_iter().flatten().collect()
}

pub(super) fn is_needed(asked: AskedLimits) -> bool {
    !limits(asked).is_empty()
}

/// Moves a process into the sandbox's cgroup. A limit that cannot be set is an error.
pub(super) fn confine(pid: u32, name: &Name, asked: AskedLimits) -> Result<()> {
    let limits = limits(asked);
    let controllers = Vec::from_iter(limits.iter().map(|limit| limit.controller));
    for limit in &limits {
        let set = || {
            let (parent, version) =
                parent(limit.controller, &controllers).at("find a cgroup in", MOUNT)?;
            let (group, (file, value)) =
                (parent.join(group_name(name)), &limit.settings[version - 1]);
            fs::create_dir_all(&group).at("create", &group)?;
            fs::write(group.join(file), value).at("write", group.join(file))?;
            if limit.controller == "memory" {
                forbid_swap(&group, value)?;
            }
            fs::write(group.join("cgroup.procs"), pid.to_string()).at("join", &group)
        };
        set().map_err(|source| LaunchError::NoLimit {
            option: limit.option,
            source,
        })?;
    }
    Ok(())
}

/// Keeps a cgroup from going past its limit on memory by swapping. A kernel that does not count swap has neither file.
fn forbid_swap(group: &Path, memory: &str) -> Result<(), PathError> {
    for (name, value) in [
        ("memory.memsw.limit_in_bytes", memory),
        ("memory.swap.max", "0"),
    ] {
        let file = group.join(name);
        if file.exists() {
            fs::write(&file, value).at("write", &file)?;
        }
    }
    Ok(())
}

/// Removes the sandbox's cgroups that are near this process's own. One that still has a process stays.
pub(super) fn remove(name: &Name) {
    for (_, own) in own_groups() {
        for parent in own.ancestors().take_while(|group| group.starts_with(MOUNT)) {
            let _ = fs::remove_dir(parent.join(group_name(name)));
        }
    }
}

fn group_name(name: &Name) -> String {
    format!("ai-sandbox-{name}")
}

/// The cgroup below which one with this controller can be made, and its version. In version 2, that has to have `all` of them.
fn parent(controller: &str, all: &[&str]) -> io::Result<(PathBuf, usize)> {
    for (controllers, own) in own_groups() {
        if controllers.split(',').any(|own| own == controller) {
            return Ok((own, 1));
        }
        // In version 2, a cgroup that has processes can give no controller to its children.
        for group in own
            .ancestors()
            .take_while(|it| controllers.is_empty() && it.starts_with(MOUNT))
        {
            let enabled =
                fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
            if all
                .iter()
                .all(|wanted| enabled.split_whitespace().any(|own| own == *wanted))
            {
                return Ok((group.to_owned(), 2));
            }
        }
    }
    Err(io::Error::other(format!(
        "none has the {controller} controller"
    )))
}

/// This process's cgroup in each hierarchy, with the hierarchy's controllers. Version 2 names none.
fn own_groups() -> Vec<(String, PathBuf)> {
    let table = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        Some((
            controllers.to_owned(),
            Path::new(MOUNT).join(controllers).join(path),
        ))
    };
    let mut groups = Vec::from_iter(table.lines().filter_map(group));
    groups.sort_by_key(|(controllers, _)| controllers.is_empty());
    groups
}
