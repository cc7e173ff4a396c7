//! Any fragmentation of a ClientHello gives the same answer, and rustls's name where it finds one.

#![no_main]

use libfuzzer_sys::fuzz_target;
use rustls::server::Acceptor;
use seedgate_core::config::HostName;
use seedgate_core::sniff::Refusal;
use seedgate_core::sniff::hello::{MAX_HELLO, Sniffer};

fuzz_target!(|bytes: &[u8]| {
    let whole = Sniffer::default().sniff(bytes);
    for step in [1, 2 + bytes.len() % 61] {
        assert_eq!(in_segments(bytes, step), whole, "in segments of {step}");
    }
    if let Some(name) = rustls_name(bytes) {
        assert_eq!(whole, Ok(name.parse().ok()), "rustls finds {name:?}");
    }
    if let (Ok(Some(_)), [22, 3, _, high, low, rest @ ..]) = (&whole, bytes) {
        let (first, later) = rest.split_at(u16::from_be_bytes([*high, *low]).into());
        let records = first.chunks(1 + bytes.len() % 200).flat_map(|part| {
            [22, 3, 1, 0, part.len() as u8].into_iter().chain(part.iter().copied())
        });
        let split: Vec<u8> = records.chain(later.iter().copied()).collect();
        if split.len() <= MAX_HELLO {
            assert_eq!(Sniffer::default().sniff(&split), whole, "in smaller records");
        }
    }
});

fn in_segments(bytes: &[u8], step: usize) -> Result<Option<HostName>, Refusal> {
    let mut sniffer = Sniffer::default();
    let lengths = (0..bytes.len()).step_by(step).chain([bytes.len()]);
    let mut answers = lengths.map(|length| sniffer.sniff(&bytes[..length]));
    answers.find(|answer| *answer != Ok(None)).unwrap_or(Ok(None))
}

fn rustls_name(mut bytes: &[u8]) -> Option<String> {
    let mut acceptor = Acceptor::default();
    while acceptor.read_tls(&mut bytes).ok()? > 0 {
        if let Some(accepted) = acceptor.accept().ok()? {
            return accepted.client_hello().server_name().map(String::from);
        }
    }
    None
}
