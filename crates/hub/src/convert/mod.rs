//! Llama-architecture safetensors to a Q8_0 GGUF file.
//!
//! This exists because some makers, those of the default model among them, publish no GGUF. It refuses whatever it
//! does not understand: a wrongly converted model still loads, and writes nonsense.

mod config;
mod tokenizer;
mod weights;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::Settings;
use crate::gguf::{self, Metadata, Storage, Tensor};
use crate::progress::byte_progress;
use config::Config;
use weights::Weights;

/// A model whose configuration and tokenizer have been read and accepted.
pub(crate) struct Conversion {
    config: Config,
    metadata: Metadata,
}

impl Conversion {
    /// Reads the configuration and the tokenizer in `folder`.
    pub fn new(repo: &str, folder: &Path) -> Result<Self, String> {
        let config = Config::read(folder)?;
        let mut metadata = Metadata::default();
        metadata.set("general.architecture", "llama").set("general.name", repo);
        // 7 is llama.cpp's "mostly Q8_0".
        metadata.set("general.file_type", 7u32).set("general.quantization_version", 2u32);
        config.add_metadata(&mut metadata);
        tokenizer::add_metadata(folder, &config, &mut metadata)?;
        Ok(Self { config, metadata })
    }

    /// Writes the GGUF file. Weights that do not fit the configuration give an error of the kind `InvalidData`.
    pub fn write(&self, files: &[PathBuf], out: &mut impl Write, settings: &Settings) -> io::Result<()> {
        let mut weights = Weights::open(files)?;
        let mut wanted = self.config.tensors();
        wanted.retain(|tensor| !tensor.optional || weights.shape(&tensor.source).is_some());
        for tensor in &wanted {
            match weights.shape(&tensor.source) {
                Some(shape) if shape == tensor.shape => {}
                Some(shape) => {
                    let (name, expected) = (&tensor.source, &tensor.shape);
                    return Err(invalid(format!(
                        "{name} has the shape {shape:?}, but config.json implies {expected:?}"
                    )));
                }
                None => return Err(invalid(format!("the tensor {} is missing", tensor.source))),
            }
        }
        let is_known = |name: &str| name.ends_with(".inv_freq") || wanted.iter().any(|tensor| tensor.source == name);
        if let Some(name) = weights.names().find(|name| !is_known(name)) {
            return Err(invalid(format!("the tensor {name} is not part of a Llama model")));
        }

        let tensor =
            |name: &str, shape: Vec<usize>| Tensor { name: name.into(), storage: Storage::quantised(&shape), shape };
        let mut tensors: Vec<Tensor> = wanted.iter().map(|wanted| tensor(&wanted.name, wanted.shape.clone())).collect();
        let rope_factors = self.config.rope_factors();
        if !rope_factors.is_empty() {
            tensors.push(tensor("rope_freqs.weight", vec![rope_factors.len()]));
        }
        let bar = byte_progress("converting to Q8_0".into(), weights.bytes(), settings);
        gguf::write(out, &self.metadata, &tensors, |index| {
            let Some(tensor) = wanted.get(index) else { return Ok(rope_factors.clone()) };
            let numbers = weights.read(&tensor.source, &bar)?;
            if numbers.iter().any(|number| !number.is_finite()) {
                return Err(invalid(format!("the tensor {} holds NaN or infinity", tensor.source)));
            }
            Ok(match tensor.rotary_heads {
                Some(heads) => interleave_halves(&numbers, heads, tensor.shape[0]),
                None => numbers,
            })
        })
    }
}

/// Transformers rotates row `i` of a head with row `i + half`; llama.cpp rotates neighbours.
fn interleave_halves(numbers: &[f32], heads: usize, rows: usize) -> Vec<f32> {
    let columns = numbers.len() / rows;
    let mut out = Vec::with_capacity(numbers.len());
    for head in numbers.chunks_exact(numbers.len() / heads) {
        let (first, second) = head.split_at(head.len() / 2);
        for (a, b) in first.chunks_exact(columns).zip(second.chunks_exact(columns)) {
            out.extend_from_slice(a);
            out.extend_from_slice(b);
        }
    }
    out
}

fn invalid(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

/// A JSON file of the repository. One that is absent reads as `{}`.
fn read_json<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T, String> {
    let text = match std::fs::read(folder.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => b"{}".to_vec(),
        other => other.map_err(|error| format!("{name}: {error}"))?,
    };
    serde_json::from_slice(&text).map_err(|error| format!("{name}: {error}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn rotary_rows_are_paired_within_each_head() {
        let rows: Vec<f32> = (0..8u8).flat_map(|row| [f32::from(row); 2]).collect();
        let order: Vec<f32> = super::interleave_halves(&rows, 2, 8).into_iter().step_by(2).collect();
        assert_eq!(order, [0.0, 2.0, 1.0, 3.0, 4.0, 6.0, 5.0, 7.0]);
    }
}
