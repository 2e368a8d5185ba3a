//! The VOCAB argument of the commands that need tokens but no model.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use railmask_engine::{TokenId, Vocabulary};

use super::{Failure, input};
use crate::hub;

#[derive(clap::Args)]
#[command(next_help_heading = "Vocabulary")]
pub(super) struct VocabularyArgs {
    /// A tokenizer.json or a GGUF file [default: the default model's]
    #[arg(long, value_name = "VOCAB")]
    vocab: Option<PathBuf>,
    /// A token that ends generation, by name or id, in place of those that are recognised; may be repeated
    #[arg(long, value_name = "TOKEN")]
    end_token: Vec<String>,
}

impl VocabularyArgs {
    pub(super) fn load(&self) -> Result<Vocabulary, Failure> {
        let path = match &self.vocab {
            Some(path) => path.clone(),
            None => hub::default_tokenizer()?,
        };
        let unusable = |error: &dyn std::fmt::Display| Failure::Input(format!("{}: {error}", input::name(&path)));
        let (_, mut vocabulary) = read(&path)?;
        if !self.end_token.is_empty() {
            let find = |name: &String| {
                let spelt = |&token: &TokenId| vocabulary.bytes(token) == Some(name.as_bytes());
                let token = name.parse().ok().or_else(|| (0..vocabulary.len() as TokenId).rfind(spelt));
                token.ok_or_else(|| unusable(&format_args!("there is no token {name:?}")))
            };
            let tokens = self.end_token.iter().map(find).collect::<Result<Vec<_>, _>>()?;
            vocabulary = vocabulary.with_end_tokens(&tokens).map_err(|error| unusable(&error))?;
        }
        if vocabulary.end_tokens().is_empty() {
            return Err(unusable(&"no token has a usual name for ending generation\nhelp: name one with --end-token"));
        }
        Ok(vocabulary)
    }
}

/// The vocabulary in a file, and the bytes that it was read from: of a model, only the header.
pub(super) fn read(path: &Path) -> Result<(Vec<u8>, Vocabulary), Failure> {
    let unusable = |error: &dyn std::fmt::Display| Failure::Input(format!("{}: {error}", input::name(path)));
    let bytes = match is_gguf(path) {
        true => hub::read_header(path).map_err(|error| unusable(&error))?,
        false => input::read_bytes(path)?,
    };
    let vocabulary = railmask_decode::read_vocabulary(&bytes).map_err(|error| unusable(&error))?;
    Ok((bytes, vocabulary))
}

/// Whether the file starts with GGUF's magic number. Only a regular file is read, since a peek would consume the start
/// of a pipe.
fn is_gguf(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"GGUF"
}
