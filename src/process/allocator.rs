//! Makes glibc's allocator keep what a transfer reuses, and return what a storm leaves behind.
//!
//! Left alone it does the opposite. It hands an HTTP/2 transfer's buffers back to the kernel after
//! each batch and faults them in again, and it keeps all of a storm's memory for as long as one
//! connection among it lives. Its knobs have no safe wrapper.

#![allow(unsafe_code)]

use std::thread;
use std::time::Duration;

/// Above the buffers that a busy connection takes and frees all the time. Each worker may keep this
/// much for good: a trim reaches only the top of the main thread's heap.
const KEPT_AT_THE_TOP: libc::c_int = 2 << 20;
const OWN_MAPPING_FROM: libc::c_int = 256 << 10;

const TRIM_EVERY: Duration = Duration::from_secs(5);

/// Call it first, while there is only one thread.
pub(crate) fn tune() {
    // SAFETY: these set two numbers, and no other thread is there to read them meanwhile.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_AT_THE_TOP);
        libc::mallopt(libc::M_MMAP_THRESHOLD, OWN_MAPPING_FROM);
    }
    // Without the thread, memory only stays longer.
    _ = thread::Builder::new().name("trim".into()).spawn(|| {
        loop {
            thread::sleep(TRIM_EVERY);
            trim();
        }
    });
}

/// Returns freed memory to the kernel.
pub(crate) fn trim() {
    // SAFETY: it releases only pages that are free, under the allocator's own locks.
    unsafe { libc::malloc_trim(0) };
}
