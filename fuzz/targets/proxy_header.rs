//! A PROXY header's first answer is final, and takes no byte of the client's.

#![no_main]

use libfuzzer_sys::fuzz_target;
use seedgate_core::sniff::proxy_header::{MAX_HEADER, sniff};

fuzz_target!(|bytes: &[u8]| {
    let whole = sniff(bytes);
    let prefixes = (0..bytes.len().min(256)).map(|length| sniff(&bytes[..length]));
    for early in prefixes.filter(|early| *early != Ok(None)) {
        assert_eq!(early, whole);
    }
    match &whole {
        Ok(Some(header)) => {
            assert_eq!(sniff(&bytes[..header.length]), whole);
            assert_eq!(sniff(&bytes[..header.length - 1]), Ok(None));
        }
        Ok(None) => assert!(bytes.len() < MAX_HEADER),
        Err(_) => {}
    }
});
