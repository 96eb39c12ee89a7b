//! The git gate.

pub(crate) mod dashed;
pub(crate) mod line;
pub(crate) mod parse;

use std::path::Path;

use ai_sandbox_denylist::Tool;
use ai_sandbox_denylist::probe::{GitProbe, Probe};

use self::line::Line;
use crate::invocation::Invocation;
use crate::judge::{Doubt, Harm, Hearing};
use crate::tables;

pub(crate) fn judge(hearing: &mut Hearing) -> Result<(), Doubt> {
    let call = hearing.call;
    let mirror = call.shim.map(|shim| shim.slot());
    hearing
        .environment
        .extend(mirror.map(|mirror| ("GIT_EXEC_PATH", mirror.into())));
    let program = Path::new(call.argv0).file_name().unwrap_or_default();
    let Some(line) = Line::parse(program, call.args) else {
        return Ok(());
    };
    let ask = |probe| match probe {
        Probe::Git(GitProbe::ForeignExecPath) => Harm::when(
            line.values("--exec-path")
                .any(|path| Some(Path::new(path)) != mirror),
        ),
        Probe::Npm(_) => Ok(None),
    };
    hearing.apply(&Invocation::new(Tool::Git, ""), ask);
    if let Some(name) = line
        .name
        .to_str()
        .filter(|name| tables::is_watched(Tool::Git, name))
    {
        for invocation in parse::readings(name, line.args)? {
            hearing.apply(&invocation, ask);
        }
    }
    Ok(())
}
