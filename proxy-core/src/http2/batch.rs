//! Writes that wait to leave together.
//!
//! `h2` shows a transport only slices, and copying those was measured at a tenth of a download's
//! CPU. So a chunk [`lend`]s its buffer as `h2` looks at it, and a slice that lies within that
//! buffer is kept by reference. Any other slice is copied, so a miss costs only time.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes, BytesMut};

/// Below this, a copy is cheaper than one more slice in the write.
const WORTH_SHARING: usize = 4 << 10;
/// The slices of one write: enough for a full batch of full frames and their headers.
const MAX_SLICES: usize = 40;

thread_local! {
    static LENT: Cell<Option<Bytes>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(super) struct Batch {
    parts: VecDeque<Bytes>,
    /// The slices that were copied since the last part was shared.
    tail: BytesMut,
    length: usize,
}

pub(super) fn lend(bytes: &Bytes) {
    if bytes.len() >= WORTH_SHARING {
        LENT.set(Some(bytes.clone()));
    }
}

impl Batch {
    pub(super) fn len(&self) -> usize {
        self.length
    }

    pub(super) fn push(&mut self, slice: &[u8]) {
        self.length += slice.len();
        match take_lent(slice) {
            Some(shared) => {
                self.parts.push_back(self.tail.split().freeze());
                self.parts.push_back(shared);
            }
            None => self.tail.extend_from_slice(slice),
        }
    }

    /// The start of the batch, for one vectored write.
    pub(super) fn slices(&self) -> Vec<IoSlice<'_>> {
        let parts = self.parts.iter().map(|part| &part[..]).chain([&self.tail[..]]);
        parts.filter(|part| !part.is_empty()).take(MAX_SLICES).map(IoSlice::new).collect()
    }

    pub(super) fn advance(&mut self, mut count: usize) {
        self.length -= count;
        while let Some(part) = self.parts.pop_front_if(|part| part.len() <= count) {
            count -= part.len();
        }
        match self.parts.front_mut() {
            Some(part) => part.advance(count),
            None => self.tail.advance(count),
        }
        if self.length == 0 {
            // A connection at rest keeps no buffer.
            self.tail = BytesMut::new();
        }
    }
}

/// `slice` as a part of the buffer that was last lent, if it is one and is worth sharing.
fn take_lent(slice: &[u8]) -> Option<Bytes> {
    if slice.len() < WORTH_SHARING {
        return None;
    }
    let lent = LENT.take()?;
    let outer = lent.as_ptr_range();
    let inner = slice.as_ptr_range();
    let is_within = outer.start <= inner.start && inner.end <= outer.end;
    is_within.then(|| lent.slice_ref(slice))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lent_bytes_are_shared_and_others_copied_and_all_stay_in_order() {
        let lent = Bytes::from(vec![1; 9000]);
        let other = vec![2; 9000];
        let pieces = [b"head", &lent[10..5000], b"next", &other[..], &lent[..4]];
        let mut batch = Batch::default();
        for piece in pieces {
            lend(&lent);
            batch.push(piece);
        }
        assert_eq!(batch.slices()[1].as_ptr(), lent[10..].as_ptr());

        let mut written = Vec::new();
        while batch.len() > 0 {
            let slices = batch.slices();
            let some: Vec<u8> =
                slices.iter().flat_map(|slice| slice.iter().copied()).take(777).collect();
            batch.advance(some.len());
            written.extend(some);
        }
        assert_eq!(written, pieces.concat());
    }
}
