//! The key-value section at the start of a GGUF file.
//!
//! Values borrow from the input, and no length in the file is trusted until that many bytes have been seen.

use crate::vocabulary::VocabularyError;
use crate::vocabulary::tokens::MAX_FILE_BYTES;

const U32: u32 = 4;
const I32: u32 = 5;
const F32: u32 = 6;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// The entries whose keys start with `tokenizer.ggml.`, without that prefix.
pub(super) struct Metadata<'a> {
    entries: Vec<(&'a [u8], Value<'a>)>,
    /// The bytes from the start of the file to the end of the section.
    pub len: usize,
}

/// One item or an array of them, still encoded.
#[derive(Clone, Copy)]
struct Value<'a> {
    item_type: u32,
    is_array: bool,
    items: &'a [u8],
}

impl<'a> Metadata<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self, VocabularyError> {
        if !b"GGUF".starts_with(&file[..file.len().min(4)]) {
            return Err(VocabularyError::wrong_file(file, "a GGUF file"));
        }
        let mut reader = ByteReader { file, at: 0 };
        reader.take(4)?;
        match reader.u32()? {
            2 | 3 => {}
            version if matches!(version.swap_bytes(), 1..=3) => {
                return Err(VocabularyError::unsupported("the GGUF file is big-endian; use a little-endian one"));
            }
            version => {
                let message = format!("the GGUF file has version {version}; only versions 2 and 3 can be read");
                return Err(VocabularyError::unsupported(message));
            }
        }
        let _tensor_count = reader.u64()?;
        let mut entries = Vec::new();
        for _ in 0..reader.u64()? {
            let (key, value) = (reader.string()?, reader.value()?);
            entries.extend(key.strip_prefix(b"tokenizer.ggml.").map(|key| (key, value)));
        }
        Ok(Self { entries, len: reader.at })
    }

    fn get(&self, key: &str, is_array: bool, item_types: &[u32]) -> Result<Option<Value<'a>>, VocabularyError> {
        match self.entries.iter().find(|(other, _)| *other == key.as_bytes()) {
            Some((_, value)) if value.is_array != is_array || !item_types.contains(&value.item_type) => {
                Err(VocabularyError::malformed(format!("the GGUF file's tokenizer.ggml.{key} has the wrong type")))
            }
            entry => Ok(entry.map(|(_, value)| *value)),
        }
    }

    pub fn text(&self, key: &str) -> Result<Option<String>, VocabularyError> {
        Ok(self.get(key, false, &[STRING])?.map(|value| String::from_utf8_lossy(&value.items[8..]).into_owned()))
    }

    pub fn id(&self, key: &str) -> Option<u32> {
        Some(u32::from_le_bytes(*self.get(key, false, &[U32, I32]).ok()??.items.first_chunk()?))
    }

    pub fn strings(&self, key: &str) -> Result<Option<impl Iterator<Item = &'a [u8]>>, VocabularyError> {
        Ok(self.get(key, true, &[STRING])?.map(|value| {
            let mut reader = ByteReader { file: value.items, at: 0 };
            std::iter::from_fn(move || reader.string().ok())
        }))
    }

    /// An array with a number for each of `count` tokens.
    pub fn numbers(&self, key: &str, count: usize) -> Result<Option<Vec<f64>>, VocabularyError> {
        let Some(value) = self.get(key, true, &[I32, F32])? else { return Ok(None) };
        let Some(items) = value.items.as_chunks().0.get(..count) else {
            let message = format!("the GGUF file's tokenizer.ggml.{key} has fewer entries than its {count} tokens");
            return Err(VocabularyError::malformed(message));
        };
        let number = |&item| match value.item_type {
            F32 => f64::from(f32::from_le_bytes(item)),
            _ => f64::from(i32::from_le_bytes(item)),
        };
        Ok(Some(items.iter().map(number).collect()))
    }
}

struct ByteReader<'a> {
    file: &'a [u8],
    at: usize,
}

impl<'a> ByteReader<'a> {
    /// The next `length` bytes, without moving on.
    fn peek(&self, length: u64) -> Result<&'a [u8], VocabularyError> {
        let end = length.saturating_add(self.at as u64);
        if end > MAX_FILE_BYTES as u64 {
            return Err(VocabularyError::too_large(format!(
                "a length before byte {} takes the GGUF file's metadata past the limit of {} MiB; \
                 the file is probably damaged",
                self.at,
                MAX_FILE_BYTES >> 20
            )));
        }
        self.file.get(self.at..end as usize).ok_or_else(|| VocabularyError::incomplete(self.file.len(), end as usize))
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8], VocabularyError> {
        self.peek(length).inspect(|bytes| self.at += bytes.len())
    }

    fn integer(&mut self, size: u64) -> Result<u64, VocabularyError> {
        Ok(self.take(size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn u32(&mut self) -> Result<u32, VocabularyError> {
        Ok(self.integer(4)? as u32)
    }

    fn u64(&mut self) -> Result<u64, VocabularyError> {
        self.integer(8)
    }

    fn string(&mut self) -> Result<&'a [u8], VocabularyError> {
        let length = self.u64()?;
        self.take(length)
    }

    fn value(&mut self) -> Result<Value<'a>, VocabularyError> {
        let value_type = self.u32()?;
        let is_array = value_type == ARRAY;
        let (item_type, count) = if is_array { (self.u32()?, self.u64()?) } else { (value_type, 1) };
        let least_item_size = match item_type {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            U32 | I32 | F32 => 4,
            STRING | 10..=12 => 8,
            _ => {
                let message = format!("the GGUF file is damaged: {item_type}, before byte {}, is not a type", self.at);
                return Err(VocabularyError::malformed(message));
            }
        };
        let start = self.at;
        let least = self.peek(count.saturating_mul(least_item_size))?;
        if item_type == STRING {
            (0..count).try_for_each(|_| self.string().map(drop))?;
        } else {
            self.at += least.len();
        }
        Ok(Value { item_type, is_array, items: &self.file[start..self.at] })
    }
}
