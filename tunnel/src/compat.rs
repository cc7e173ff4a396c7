//! What the released types had, for programs that were written against them.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::hub::Hub;

// A tokio mutex in the limits takes these traits away, although it guards no data.
impl UnwindSafe for Hub {}
impl RefUnwindSafe for Hub {}
