//! Python's arrays as slices, without a copy.
//!
//! The slices are used while other Python threads run. As with NumPy's own functions, the caller must not touch the same
//! part of the array from another thread meanwhile.
#![expect(unsafe_code, reason = "writing into the caller's array is what saves a copy at each step")]

use std::marker::PhantomData;
use std::ptr::NonNull;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

use crate::errors::bad_value;

/// A type for which every pattern of bits is a value.
pub trait Element: Copy {
    /// Its letters in Python's `struct` module, at its size.
    const FORMATS: &[u8];
    const NAME: &str;
}

impl Element for u8 {
    const FORMATS: &[u8] = b"Bbc";
    const NAME: &str = "bytes";
}

impl Element for u32 {
    const FORMATS: &[u8] = b"iIlL";
    const NAME: &str = "int32";
}

impl Element for f32 {
    const FORMATS: &[u8] = b"f";
    const NAME: &str = "float32";
}

/// An array of one row or several, each of which is contiguous. The rows do not overlap.
pub struct Rows<T> {
    buffer: PyUntypedBuffer,
    count: usize,
    width: usize,
    /// In bytes.
    stride: usize,
    element: PhantomData<T>,
}

impl<T: Element> Rows<T> {
    #[inline]
    pub fn new(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(array).or_else(|_| indirect_buffer(array))?;
        let (size, format) = (size_of::<T>(), buffer.format().to_bytes());
        let is_native = |order: u8| b"@=".contains(&order) || (order == b'<' && cfg!(target_endian = "little"));
        let is_typed = match *format {
            [letter] => T::FORMATS.contains(&letter),
            [order, letter] => is_native(order) && T::FORMATS.contains(&letter),
            _ => false,
        };
        if !is_typed || buffer.item_size() != size {
            let found = String::from_utf8_lossy(format);
            return Err(PyTypeError::new_err(format!("the array must hold {}, and its format is {found:?}", T::NAME)));
        }
        let (count, width, stride, step) = match (buffer.shape(), buffer.strides()) {
            (&[width], &[step]) => (1, width, 0, step),
            (&[count, width], &[stride, step]) => (count, width, if count > 1 { stride } else { 0 }, step),
            (shape, _) => return Err(bad_value(format_args!("the array has {} dimensions, not 1 or 2", shape.len()))),
        };
        let stride = usize::try_from(stride).ok().filter(|&stride| count <= 1 || stride >= width * size);
        let is_laid_out = |stride: &usize| {
            (width <= 1 || step == size as isize)
                && (width == 0 || (buffer.buf_ptr().addr() | stride).is_multiple_of(size))
                && buffer.suboffsets().is_none()
        };
        let stride = stride.filter(is_laid_out).ok_or_else(|| bad_value("each row of the array must be contiguous"))?;
        Ok(Self { buffer, count, width, stride, element: PhantomData })
    }

    #[inline]
    pub fn writable(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let rows = Self::new(array)?;
        if rows.buffer.readonly() { Err(bad_value("the array is read-only")) } else { Ok(rows) }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    fn start(&self, row: usize) -> PyResult<*mut T> {
        if row >= self.count {
            return Err(PyIndexError::new_err(format!("there is no row {row} in an array of {} rows", self.count)));
        }
        let start = self.buffer.buf_ptr().wrapping_byte_add(row * self.stride).cast();
        Ok(if self.width == 0 { NonNull::dangling().as_ptr() } else { start })
    }

    pub fn row(&self, row: usize) -> PyResult<&[T]> {
        // SAFETY: `new` has checked the type, alignment and layout, and the buffer keeps the memory in place.
        Ok(unsafe { std::slice::from_raw_parts(self.start(row)?, self.width) })
    }

    pub fn all(&self) -> PyResult<Vec<&[T]>> {
        (0..self.count).map(|row| self.row(row)).collect()
    }

    /// A row of a [`writable`](Self::writable) array.
    #[inline]
    pub fn row_mut(&mut self, row: usize) -> PyResult<&mut [T]> {
        // SAFETY: as for `row`, and `&mut self` rules out another slice of this buffer.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start(row)?, self.width) })
    }

    /// Several rows of a [`writable`](Self::writable) array, none of them twice.
    pub fn rows_mut(&mut self, rows: &[usize]) -> PyResult<Vec<&mut [T]>> {
        let mut is_taken = vec![false; self.count];
        let take = |&row: &usize| {
            let start = self.start(row)?;
            if std::mem::replace(&mut is_taken[row], true) {
                return Err(bad_value(format_args!("row {row} is named twice")));
            }
            // SAFETY: as for `row_mut`; rows do not overlap, and each is handed out once.
            Ok(unsafe { std::slice::from_raw_parts_mut(start, self.width) })
        };
        rows.iter().map(take).collect()
    }

    /// All rows of a [`writable`](Self::writable) array, end to end.
    pub fn flat_mut(&mut self) -> PyResult<&mut [T]> {
        if self.count > 1 && self.stride != self.width * size_of::<T>() {
            return Err(bad_value("the array must be contiguous"));
        }
        // SAFETY: as for `row_mut`, and there is no gap between the rows.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start(0)?, self.count * self.width) })
    }
}

/// PyTorch's tensors have a buffer only through NumPy, and ctypes' arrays a complete one only through a memoryview.
#[cold]
fn indirect_buffer(array: &Bound<'_, PyAny>) -> PyResult<PyUntypedBuffer> {
    match array.getattr_opt(pyo3::intern!(array.py(), "numpy"))? {
        Some(numpy) => PyUntypedBuffer::get(&numpy.call0()?),
        None => PyUntypedBuffer::get(PyMemoryView::from(array)?.as_any()),
    }
}
