//! The HTTP ports: health, metrics and admin.

pub(crate) mod admin;
pub(crate) mod courtesy;
pub(crate) mod health;
mod page;
mod pieces;
pub(crate) mod reply;
pub(crate) mod server;
