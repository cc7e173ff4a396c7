//! A routes file is refused with a reason, or can be written and read back as the same routes.

#![no_main]

use libfuzzer_sys::fuzz_target;
use seedgate_core::config::file::{parse, render};

fuzz_target!(|bytes: &[u8]| {
    match parse(bytes) {
        Ok(routes) => assert_eq!(parse(render(&routes).as_bytes()), Ok(routes)),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
