//! From C's pointers to references, and back. Each refusal names the parameter.

use std::ffi::{CStr, CString, c_char};
use std::{ptr, slice};

use crate::error::{Error, Result, guarded};

fn null(name: &str) -> Box<Error> {
    Error::argument(format!("`{name}` is NULL"))
}

pub unsafe fn handle<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

pub unsafe fn handle_mut<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    unsafe { pointer.as_mut() }.ok_or_else(|| null(name))
}

pub unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    if pointer.is_null() {
        return Err(null(name));
    }
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map_err(|error| Error::argument(format!("`{name}` is not UTF-8, from byte {}", error.valid_up_to())))
}

fn check_array<T>(pointer: *const T, len: usize, name: &str) -> Result<()> {
    if pointer.is_null() {
        Err(null(name))
    } else if !pointer.is_aligned() {
        Err(Error::argument(format!("`{name}` is not aligned to {} bytes", align_of::<T>())))
    } else if len > isize::MAX as usize / size_of::<T>() {
        Err(Error::argument(format!("`{name}` cannot have {len} items; was its length negative?")))
    } else {
        Ok(())
    }
}

/// An empty array may be null.
pub unsafe fn array<'a, T>(pointer: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    check_array(pointer, len, name).map(|()| unsafe { slice::from_raw_parts(pointer, len) })
}

/// An empty array may be null.
pub unsafe fn array_mut<'a, T>(pointer: *mut T, len: usize, name: &str) -> Result<&'a mut [T]> {
    if len == 0 {
        return Ok(&mut []);
    }
    check_array(pointer, len, name).map(|()| unsafe { slice::from_raw_parts_mut(pointer, len) })
}

/// The body of a function that has a result: it goes to `out`, which is cleared first.
pub unsafe fn returning<T: Default>(out: *mut T, work: impl FnOnce() -> Result<T>) -> *mut Error {
    guarded(|| {
        if out.is_null() {
            return Err(null("out"));
        }
        unsafe { out.write(T::default()) };
        work().map(|value| unsafe { out.write(value) })
    })
}

/// An array for the caller to read. Its length goes to `len`, unless that is null.
pub unsafe fn lend<T>(items: Option<&[T]>, len: *mut usize) -> *const T {
    if !len.is_null() {
        unsafe { len.write(items.map_or(0, <[T]>::len)) };
    }
    items.map_or(ptr::null(), <[T]>::as_ptr)
}

/// A handle for the caller to own.
pub fn give<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

/// A string for the caller to own. A NUL inside it, which would cut it short, is written as `\0`.
pub fn give_string(text: &str) -> *mut c_char {
    CString::new(text.replace('\0', r"\0")).unwrap_or_default().into_raw()
}

/// Drops what [`give`] made.
pub unsafe fn free<T>(pointer: *mut T) {
    if !pointer.is_null() {
        drop(unsafe { Box::from_raw(pointer) });
    }
}
