//! Railmask's engine as a C library. `include/railmask.h` is made from this crate, comments and all.
//!
//! Every function checks its arguments and catches panics. What it cannot check is its one safety condition: each
//! pointer is null, or valid for what the header says of it.
#![allow(unsafe_code, reason = "C passes raw pointers")]
#![allow(clippy::missing_safety_doc, reason = "all functions have the one condition above")]
#![allow(clippy::enum_variant_names, reason = "C has no namespaces, so each variant has its whole name")]

mod arguments;
mod constraint;
mod error;
mod guide;
mod vocabulary;

use std::ffi::{CString, c_char};

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn railmask_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Frees a string that came through a `char **` parameter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_string_free(string: *mut c_char) {
    if !string.is_null() {
        drop(unsafe { CString::from_raw(string) });
    }
}
