//! A model for the page to run, cut into parts.

use std::fs;
use std::path::Path;

use railmask_protocol::site::ListedModel;
use sha2::{Digest, Sha256};

use crate::cli::Failure;
use crate::model::llama;
use crate::page::Files;

pub(super) const FOLDER: &str = "models/";
/// Static hosts limit the size of a file, some to 25 MiB.
const PART_BYTES: usize = 20 << 20;
/// llama.cpp's 32-bit build cannot read a larger file.
const MAX_BYTES: u64 = (1 << 31) - 1;

/// Adds the parts of the model at `path`, which the user named as `given`.
pub(super) fn add(files: &mut Files, given: &str, path: &Path) -> Result<ListedModel, Failure> {
    let refuse = |cause: &str| Failure::Input(format!("{given} cannot be run in a page: {cause}"));
    let size = fs::metadata(path).map_err(|error| refuse(&error.to_string()))?.len();
    if size > MAX_BYTES {
        return Err(refuse(&format!("it has {} MiB, and a tab holds less than 2,048", size >> 20)));
    }
    if path.file_stem().is_some_and(|stem| stem.to_string_lossy().contains("-00001-of-")) {
        return Err(refuse("it is split into several files\nhelp: join them with llama-gguf-split --merge"));
    }
    // A file that llama.cpp refuses is better found here than by a class.
    let options = llama::LoadOptions { gpu_layers: Some(0), context: Some(1), ..Default::default() };
    llama::load(path, &options).map_err(|error| Failure::Model(error.to_string()))?;

    let bytes = fs::read(path).map_err(|error| refuse(&error.to_string()))?;
    let hash = format!("{:x}", Sha256::digest(&bytes));
    let mut parts = Vec::new();
    for (index, part) in bytes.chunks(PART_BYTES).enumerate() {
        parts.push(format!("{FOLDER}{}-{index}.bin", &hash[..16]));
        files.insert(parts[index].clone(), part.to_vec().into());
    }
    // The folders of the teacher's machine are not published.
    let file_name = Path::new(given).exists().then(|| path.file_name().unwrap_or_default().to_string_lossy());
    let source = file_name.as_deref().unwrap_or(given).to_owned();
    let name = source.rsplit('/').next().unwrap_or_default().trim_end_matches(".gguf").to_owned();
    Ok(ListedModel { name, source, bytes: bytes.len(), parts })
}
