//! Writes GGUF version 3 files: metadata, a table of tensors, then each tensor's data, aligned.
//!
//! Tensors are asked for one at a time, so a model never has to fit in memory.

use std::io::{self, Write};

use half::f16;

const ALIGNMENT: usize = 32;
const Q8_0_BLOCK: usize = 32;

/// The metadata of a file, already encoded.
#[derive(Clone, Default)]
pub struct Metadata {
    count: u64,
    bytes: Vec<u8>,
}

impl Metadata {
    /// Appends an entry. A key must be set only once.
    pub fn set<T: Value>(&mut self, key: &str, value: T) -> &mut Self {
        self.count += 1;
        key.encode(&mut self.bytes);
        T::TYPE.encode(&mut self.bytes);
        value.encode(&mut self.bytes);
        self
    }
}

/// What metadata can hold.
pub trait Value {
    /// The format's number for this type.
    const TYPE: u32;
    fn encode(&self, out: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($number:ty = $code:literal),*) => {$(
        impl Value for $number {
            const TYPE: u32 = $code;
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }
        }
    )*};
}
numbers!(u32 = 4, i32 = 5, f32 = 6, u64 = 10);

impl Value for bool {
    const TYPE: u32 = 7;
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

impl Value for &str {
    const TYPE: u32 = 8;
    fn encode(&self, out: &mut Vec<u8>) {
        (self.len() as u64).encode(out);
        out.extend(self.as_bytes());
    }
}

impl Value for String {
    const TYPE: u32 = 8;
    fn encode(&self, out: &mut Vec<u8>) {
        self.as_str().encode(out);
    }
}

impl<T: Value> Value for Vec<T> {
    const TYPE: u32 = 9;
    fn encode(&self, out: &mut Vec<u8>) {
        T::TYPE.encode(out);
        (self.len() as u64).encode(out);
        self.iter().for_each(|item| item.encode(out));
    }
}

/// A token's role, as `tokenizer.ggml.token_type` numbers it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TokenType {
    Normal = 1,
    Unknown = 2,
    Control = 3,
    UserDefined = 4,
    Unused = 5,
    Byte = 6,
}

impl Value for TokenType {
    const TYPE: u32 = i32::TYPE;
    fn encode(&self, out: &mut Vec<u8>) {
        (*self as i32).encode(out);
    }
}

/// How a tensor's numbers are stored, as ggml numbers it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    F32 = 0,
    F16 = 1,
    /// Blocks of 32 numbers: an `f16` scale, then 32 signed bytes.
    Q8_0 = 8,
}

impl Storage {
    /// Q8_0 where it can be used: vectors are small and sensitive, and a block cannot span two rows.
    pub fn quantised(shape: &[usize]) -> Self {
        match shape {
            [_, columns] if columns % Q8_0_BLOCK == 0 => Self::Q8_0,
            [_, _] => Self::F16,
            _ => Self::F32,
        }
    }

    /// The size of this many numbers.
    pub fn bytes(self, numbers: usize) -> usize {
        match self {
            Self::F32 => numbers * 4,
            Self::F16 => numbers * 2,
            Self::Q8_0 => numbers / Q8_0_BLOCK * (Q8_0_BLOCK + 2),
        }
    }

    /// The numbers as a file holds them.
    pub fn encode(self, numbers: &[f32]) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.bytes(numbers.len()));
        match self {
            Self::F32 => out.extend(numbers.iter().flat_map(|number| number.to_le_bytes())),
            Self::F16 => out.extend(numbers.iter().flat_map(|&number| f16::from_f32(number).to_le_bytes())),
            Self::Q8_0 => {
                for block in numbers.chunks_exact(Q8_0_BLOCK) {
                    let scale = block.iter().fold(0f32, |largest, number| largest.max(number.abs())) / 127.0;
                    let inverse = if scale == 0.0 { 0.0 } else { 1.0 / scale };
                    out.extend(f16::from_f32(scale).to_le_bytes());
                    out.extend(block.iter().map(|number| (number * inverse).round() as i8 as u8));
                }
            }
        }
        out
    }
}

/// An entry in the table of tensors.
pub struct Tensor {
    pub name: String,
    /// Outermost dimension first, as in PyTorch. The file has them the other way round.
    pub shape: Vec<usize>,
    pub storage: Storage,
}

impl Tensor {
    /// How many numbers the tensor holds.
    pub fn numbers(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Writes a whole file. `numbers` is called with the index of each tensor in turn.
pub fn write(
    out: &mut impl Write,
    metadata: &Metadata,
    tensors: &[Tensor],
    mut numbers: impl FnMut(usize) -> io::Result<Vec<f32>>,
) -> io::Result<()> {
    write_encoded(out, metadata, tensors, |index| {
        let (tensor, numbers) = (&tensors[index], numbers(index)?);
        debug_assert_eq!(numbers.len(), tensor.numbers(), "{}", tensor.name);
        Ok(tensor.storage.encode(&numbers))
    })
}

/// Like [`write()`], for tensors that are [encoded](Storage::encode) already.
pub fn write_encoded(
    out: &mut impl Write,
    metadata: &Metadata,
    tensors: &[Tensor],
    mut encoded: impl FnMut(usize) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    let mut header = b"GGUF".to_vec();
    3u32.encode(&mut header);
    (tensors.len() as u64).encode(&mut header);
    metadata.count.encode(&mut header);
    header.extend(&metadata.bytes);
    let mut offset = 0;
    for tensor in tensors {
        tensor.name.encode(&mut header);
        (tensor.shape.len() as u32).encode(&mut header);
        tensor.shape.iter().rev().for_each(|&size| (size as u64).encode(&mut header));
        (tensor.storage as u32).encode(&mut header);
        (offset as u64).encode(&mut header);
        offset += tensor.storage.bytes(tensor.numbers()).next_multiple_of(ALIGNMENT);
    }
    let mut write_aligned = |mut bytes: Vec<u8>| {
        bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
        out.write_all(&bytes)
    };
    write_aligned(header)?;
    (0..tensors.len()).try_for_each(|index| write_aligned(encoded(index)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn q8_0_scales_each_block_by_its_largest_number() {
        let mut numbers = [0.0; 64];
        numbers[..4].copy_from_slice(&[-254.0, 127.0, 0.9, -3.0]);
        let bytes = Storage::Q8_0.encode(&numbers);
        assert_eq!(bytes[..2], f16::from_f32(2.0).to_le_bytes());
        assert_eq!(bytes[2..6], [-127i8, 64, 0, -2].map(|number| number as u8));
        assert_eq!(bytes[34..], [0; 34]);
    }
}
