//! What the tests of this suite share.

mod api_proxy;
mod objects;
mod proxy;

pub(crate) use api_proxy::{ApiProxy, Request};
pub(crate) use objects::*;
pub(crate) use proxy::*;
