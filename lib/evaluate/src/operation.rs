//! The things that can be judged.

use crate::github::ApiRequest;
use crate::invocation::Invocation;
use crate::refs::RefUpdate;
use crate::registry::RegistryRequest;
use crate::service::ServiceRequest;

/// Something that an agent does, with its spelling taken out.
#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Command(&'a Invocation),
    /// One update in a push.
    Ref(&'a RefUpdate),
    GitHub(&'a ApiRequest<'a>),
    Registry(&'a RegistryRequest),
    Service(&'a ServiceRequest<'a>),
}
