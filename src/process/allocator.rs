//! Makes glibc's allocator keep what a transfer reuses, and return what a burst leaves behind.
//!
//! Left alone it does the opposite. It hands an HTTP/2 transfer's buffers back to the kernel after
//! each batch and faults them in again, and it keeps all of a burst's memory for as long as one
//! connection among it lives. Its settings have no safe wrapper.

#![allow(unsafe_code)]

use std::thread;
use std::time::Duration;

/// The free memory that stays at the top of a heap. It is more than the buffers that a busy
/// connection takes and frees all the time. Each worker may keep this much for good, because
/// `malloc_trim` shrinks the top of the main thread's heap only.
const TRIM_THRESHOLD: libc::c_int = 2 << 20;
/// An allocation of this size or more gets a mapping of its own.
const MMAP_THRESHOLD: libc::c_int = 256 << 10;

const TRIM_INTERVAL: Duration = Duration::from_secs(5);

/// Sets the thresholds, and trims periodically. Call it first, while there is only one thread.
pub(crate) fn tune() {
    // SAFETY: these set two numbers, and no other thread is there to read them meanwhile.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, TRIM_THRESHOLD);
        libc::mallopt(libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    }
    // If the thread can't start, the only harm is that freed memory is kept for longer.
    _ = thread::Builder::new().name("trim".into()).spawn(|| {
        loop {
            thread::sleep(TRIM_INTERVAL);
            trim();
        }
    });
}

/// Returns freed memory to the kernel.
pub(crate) fn trim() {
    // SAFETY: it releases only pages that are free, under the allocator's own locks.
    unsafe { libc::malloc_trim(0) };
}
