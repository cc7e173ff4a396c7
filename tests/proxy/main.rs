//! The proxy on loopback, with nothing but Rust.
