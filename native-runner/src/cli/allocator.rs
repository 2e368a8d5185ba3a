//! Keeps a server's resident memory near what it has in use.
//!
//! glibc gives each thread an arena of its own, which keeps what is freed in it, and it learns to keep blocks of up to
//! 32 MiB there too. Compiles run on many threads in turn, so each arena would grow to the size of the largest compile.

/// Makes all threads allocate from one arena, and large blocks go back to the system when they are freed. Call it
/// before any thread starts. Whoever sets `MALLOC_ARENA_MAX` keeps glibc's own behaviour.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "the standard library has no way to tune the allocator")]
pub(super) fn return_freed_memory() {
    use std::ffi::c_int;

    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    const M_ARENA_MAX: c_int = -8;
    // SAFETY: glibc has this function, with this signature. It takes any numbers, and refuses those out of range.
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        mallopt(M_ARENA_MAX, 1);
        // A row of logits is smaller than this, so a step does not map and unmap memory.
        mallopt(M_MMAP_THRESHOLD, 4 << 20);
        mallopt(M_TRIM_THRESHOLD, 8 << 20);
    }
}

/// Other allocators are left as they are.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn return_freed_memory() {}
