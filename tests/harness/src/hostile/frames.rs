//! HTTP/2 written by hand, as no library would send it.

/// The types of frames.
#[allow(missing_docs)]
pub mod kind {
    pub const DATA: u8 = 0;
    pub const HEADERS: u8 = 1;
    pub const RST_STREAM: u8 = 3;
    pub const SETTINGS: u8 = 4;
    pub const PUSH_PROMISE: u8 = 5;
    pub const PING: u8 = 6;
    pub const GOAWAY: u8 = 7;
    pub const WINDOW_UPDATE: u8 = 8;
    pub const CONTINUATION: u8 = 9;
}

/// The flag of a header block's last frame.
pub const END_HEADERS: u8 = 4;

/// The payload of a SETTINGS frame that lets each stream send 2 GiB unread.
pub const HUGE_WINDOWS: &[u8] = &[0, 4, 0x7f, 0, 0, 0];

/// What a client sends before its first frame.
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// One frame.
pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// What a client sends first: these `settings`, and a huge window for the connection.
pub fn opening(settings: &[u8]) -> Vec<u8> {
    let window = frame(kind::WINDOW_UPDATE, 0, 0, &[0x7f, 0, 0, 0]);
    [PREFACE, &frame(kind::SETTINGS, 0, 0, settings), &window].concat()
}

/// The header block of a CONNECT. It enters both of its fields into HPACK's table.
pub fn connect(target: &str) -> Vec<u8> {
    [b"\x42\x07CONNECT\x41", &[target.len() as u8][..], target.as_bytes()].concat()
}

/// A CONNECT on stream 1, and `count` more streams that each send this header `block`.
pub fn requests(target: &str, block: &[u8], count: u32) -> Vec<u8> {
    let first = frame(kind::HEADERS, END_HEADERS, 1, &connect(target));
    let rest = (1..=count).flat_map(|at| frame(kind::HEADERS, END_HEADERS, 2 * at + 1, block));
    first.into_iter().chain(rest).collect()
}
