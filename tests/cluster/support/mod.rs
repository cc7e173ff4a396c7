//! What the tests of this suite share.

mod gate;
mod objects;
mod proxy;

pub(crate) use gate::{Gate, Request};
pub(crate) use objects::*;
pub(crate) use proxy::*;
