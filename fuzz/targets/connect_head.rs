//! A request's first answer is final, and its target is a well-formed key from within its head.

#![no_main]

use libfuzzer_sys::fuzz_target;
use seedgate_core::sniff::connect::{MAX_HEAD, Opening, sniff};

fuzz_target!(|bytes: &[u8]| {
    let whole = sniff(bytes);
    let prefixes = (0..bytes.len()).step_by(1 + bytes.len() / 32);
    for early in prefixes.map(|length| sniff(&bytes[..length])).filter(|early| *early != Ok(None)) {
        assert_eq!(early, whole);
    }
    match whole {
        Ok(Some(Opening::Connect { target, length })) => {
            assert!(length <= MAX_HEAD && bytes[..length].ends_with(b"\n"));
            assert_eq!(sniff(&bytes[..length - 1]), Ok(None));
            assert!(target.as_str().bytes().all(|byte| byte.is_ascii_graphic()));
            assert_eq!(target.as_str().parse(), Ok(target));
        }
        Ok(None) => assert!(bytes.len() < MAX_HEAD),
        Ok(Some(Opening::Http2)) | Err(_) => {}
    }
});
