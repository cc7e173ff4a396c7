//! Today's binary beside the released one. `scripts/test-compat` builds that, and runs this suite.

mod facts;
mod flags;
mod fleet;
mod proxy;
mod release;
mod resources;
mod routes_file;
mod tunnel;
