//! `run --list`, `--stop` and `--remove`. Each looks in both engines, unless one is chosen.

use ai_sandbox_support::message::line;

use crate::engine::Engine;
use crate::guard::Guard;
use crate::instance::{Instance, NAME_LABEL, WORKSPACE_LABEL, label_format, validate_name};
use crate::project::Project;
use crate::{LaunchError, Result, ownership};

/// Returns a line for each sandbox: its name, its state and its workspace.
pub fn list(engine: Option<Engine>) -> Result<Vec<String>> {
    let (filter, format) = (
        format!("label={NAME_LABEL}"),
        [NAME_LABEL, WORKSPACE_LABEL]
            .map(label_format)
            .join("  {{.State.Status}}  "),
    );
    let mut lines = Vec::new();
    for engine in reachable(engine)? {
        let ids = engine.run(
            "list containers",
            ["ps", "--all", "--quiet", "--filter", &filter],
        )?;
        lines.extend(
            ids.lines()
                .filter_map(|id| engine.inspect(id, &format))
                .map(line),
        );
    }
    // Both clients can lead to one podman.
    lines.sort();
    lines.dedup();
    Ok(lines)
}

/// Stops a sandbox's processes. The next `run` with its name starts it again.
pub fn stop(engine: Option<Engine>, name: &str) -> Result<()> {
    let (instance, project) = find(engine, name)?;
    instance
        .engine
        .run("stop the sandbox", ["stop", "-t", "2", &instance.agent()])?;
    // A sandbox of release 0.1.0 may have no proxy.
    let _ = instance
        .engine
        .run("", ["stop", "-t", "2", &instance.proxy()]);
    settle(&project)
}

/// Removes a sandbox. The project's volumes stay, with the agent's login and any clone in them.
pub fn remove(engine: Option<Engine>, name: &str) -> Result<()> {
    let (mut instance, project) = find(engine, name)?;
    instance.is_persistent = false;
    drop(instance);
    settle(&project)
}

/// Checks what the sandbox has written since its last command ended, or since that was killed.
fn settle(project: &Project) -> Result<()> {
    if Guard::claim(project)?.is_alone() {
        ownership::take_back(project)
    } else {
        Ok(())
    }
}

fn find(engine: Option<Engine>, name: &str) -> Result<(Instance, Project)> {
    let name = validate_name(name)?;
    let in_engine = |engine| {
        let instance = Instance {
            engine,
            name: name.to_owned(),
            is_persistent: true,
        };
        instance.workspace().map(|folder| {
            (
                instance,
                Project {
                    folder: folder.into(),
                },
            )
        })
    };
    reachable(engine)?
        .into_iter()
        .find_map(in_engine)
        .ok_or_else(|| LaunchError::NoSuchSandbox(name.to_owned()))
}

/// It is an error only if none is.
fn reachable(chosen: Option<Engine>) -> Result<Vec<Engine>> {
    let (found, errors): (Vec<_>, Vec<_>) = Engine::all(chosen)?
        .into_iter()
        .map(|engine| engine.check_reachable().map(|()| engine.unwrapped()))
        .partition(Result::is_ok);
    if found.is_empty() { errors } else { found }
        .into_iter()
        .collect()
}
