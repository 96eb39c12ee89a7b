//! The gh gate.

pub(crate) mod parse;

use crate::judge::{Doubt, Hearing};

pub(crate) fn judge(hearing: &mut Hearing) -> Result<(), Doubt> {
    for invocation in parse::read(hearing.call.args)?.invocations {
        hearing.apply(&invocation, |_| Ok(None));
    }
    Ok(())
}
