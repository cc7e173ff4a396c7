//! Endless streams of bytes that both ends can work out, so that each one can be checked.

use std::sync::LazyLock;

/// A prime, so that no buffer's size is a multiple of it.
const PERIOD: usize = 1_000_003;
const MAX_PIECE: usize = 64 << 10;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; PERIOD];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    noise
});

/// A position in one stream. Streams of different seeds differ throughout.
#[derive(Clone, Debug)]
pub struct Pattern {
    start: usize,
    /// The bytes taken or checked so far.
    pub position: usize,
}

impl Pattern {
    /// The start of the stream for `seed`.
    pub fn new(seed: u64) -> Self {
        Self { start: fastrand::Rng::with_seed(seed).usize(..PERIOD), position: 0 }
    }

    /// The next bytes: at least one, and at most `limit`.
    pub fn take(&mut self, limit: usize) -> &'static [u8] {
        let rest = &NOISE[(self.start + self.position) % PERIOD..];
        let piece = &rest[..rest.len().min(limit).min(MAX_PIECE)];
        self.position += piece.len();
        piece
    }

    /// Panics unless these are the next bytes.
    pub fn check(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let position = self.position;
            let expected = self.take(bytes.len());
            assert!(bytes.starts_with(expected), "wrong bytes after position {position}");
            bytes = &bytes[expected.len()..];
        }
    }
}
