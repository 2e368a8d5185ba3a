//! The tensors in a model's safetensors files, of which one at a time is in memory.
//!
//! The `safetensors` crate parses and validates each file's header. Its `SafeTensors` type wants the whole file as one
//! slice, so the data is read here, at the offsets that the header gives.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::PathBuf;

use half::{bf16, f16};
use indicatif::ProgressBar;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::invalid;

/// The largest header that the safetensors format allows.
const MAX_HEADER_BYTES: u64 = 100_000_000;

struct StoredTensor {
    info: TensorInfo,
    /// An index into `Weights::files`.
    file: usize,
    /// The position in that file from which the offsets in `info` count.
    data_start: u64,
}

/// The tensors of all of a model's files.
pub(super) struct Weights {
    files: Vec<File>,
    tensors: BTreeMap<String, StoredTensor>,
}

impl Weights {
    pub fn open(paths: &[PathBuf]) -> io::Result<Self> {
        let mut weights = Self { files: Vec::new(), tensors: BTreeMap::new() };
        for path in paths {
            let mut file = File::open(path)?;
            let (header, data_start) =
                read_header(&mut file).map_err(|error| invalid(format!("{} is damaged: {error}", path.display())))?;
            for (name, info) in header.tensors() {
                let tensor = StoredTensor { info: info.clone(), file: weights.files.len(), data_start };
                weights.tensors.insert(name, tensor);
            }
            weights.files.push(file);
        }
        Ok(weights)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.tensors.get(name)?.info.shape)
    }

    /// The size of all tensors together, as they are stored.
    pub fn bytes(&self) -> u64 {
        self.tensors.values().map(|tensor| tensor.info.data_offsets).map(|(start, end)| (end - start) as u64).sum()
    }

    /// The numbers of a tensor that is known to exist. `bar` advances by the bytes that they took.
    pub fn read(&mut self, name: &str, bar: &ProgressBar) -> io::Result<Vec<f32>> {
        let StoredTensor { info, file, data_start } = &self.tensors[name];
        let (start, end) = info.data_offsets;
        let mut bytes = vec![0; end - start];
        self.files[*file].seek(io::SeekFrom::Start(data_start + start as u64))?;
        self.files[*file].read_exact(&mut bytes)?;
        bar.inc(bytes.len() as u64);
        Ok(match info.dtype {
            Dtype::F32 => bytes.as_chunks().0.iter().map(|&number| f32::from_le_bytes(number)).collect(),
            Dtype::F16 => bytes.as_chunks().0.iter().map(|&number| f16::from_le_bytes(number).to_f32()).collect(),
            Dtype::BF16 => bytes.as_chunks().0.iter().map(|&number| bf16::from_le_bytes(number).to_f32()).collect(),
            other => return Err(invalid(format!("{name} is stored as {other}, not as F32, F16 or BF16"))),
        })
    }
}

/// The header, which follows its own length in eight bytes, and the position at which the data starts.
fn read_header(file: &mut File) -> io::Result<(Metadata, u64)> {
    let mut header_len = [0; 8];
    file.read_exact(&mut header_len)?;
    let header_len = u64::from_le_bytes(header_len);
    if header_len > MAX_HEADER_BYTES {
        return Err(invalid(format!("its header claims {header_len} bytes")));
    }
    let header: Metadata = serde_json::from_reader(BufReader::new(file.take(header_len)))?;
    let data_start = 8 + header_len;
    let data_len = file.metadata()?.len().saturating_sub(data_start);
    if data_len < header.data_len() as u64 {
        return Err(invalid(format!("it has {data_len} bytes of data, and its tensors need {}", header.data_len())));
    }
    Ok((header, data_start))
}
