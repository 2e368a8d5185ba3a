//! Checks a local model file, and says what is wrong with it more clearly than llama.cpp does.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use railmask_engine::Vocabulary;

use crate::HubError;
use crate::gguf_name::{part_file, stem_and_part_count};

const MAX_HEADER_BYTES: usize = 256 << 20;

/// Gives `path` back if it looks like a whole GGUF file.
pub(crate) fn check(path: PathBuf) -> Result<PathBuf, HubError> {
    match diagnose(&path) {
        Ok(None) => Ok(path),
        Ok(Some(reason)) => Err(HubError::BadFile { path, reason }),
        Err(error) => Err(HubError::BadFile { path, reason: error.to_string() }),
    }
}

/// Why the file cannot be a model, or `None` if it can.
fn diagnose(path: &Path) -> io::Result<Option<String>> {
    if path.is_dir() {
        return Ok(Some("it is a folder\nhelp: name the GGUF file in it".into()));
    }
    let mut start = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut start)?;
    let reason = match start.trim_ascii_start() {
        _ if start.starts_with(b"GGUF") => return diagnose_truncation(path),
        [] => "it is empty",
        text if text.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer, not the model itself\nhelp: run `git lfs pull`, or `railmask pull owner/repo`"
        }
        [b'<', ..] => "it is a web page\nhelp: download the model with `railmask pull owner/repo`",
        _ if start.get(8..10) == Some(b"{\"") => {
            "it is a safetensors file\nhelp: `railmask pull owner/repo` converts Llama models to GGUF"
        }
        _ => "it is not a GGUF file",
    };
    Ok(Some(reason.into()))
}

/// The metadata at the start of a GGUF file, for [`Vocabulary::from_gguf`]. If it is damaged or cut short, then what
/// was read of it, and `from_gguf` says what is wrong.
pub fn read_header(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    loop {
        let read = file.by_ref().take((start.len() as u64).max(4 << 20)).read_to_end(&mut start)?;
        match Vocabulary::gguf_header_len(&start) {
            Ok(len) => start.truncate(len),
            Err(error) if error.needs_bytes().is_some() && read > 0 && start.len() < MAX_HEADER_BYTES => continue,
            Err(_) => {}
        }
        return Ok(start);
    }
}

/// The files of a model: all its parts, if it is split.
pub fn model_files(path: &Path) -> Vec<PathBuf> {
    match path.to_str().map(stem_and_part_count) {
        Some((stem, Some(count))) => (1..=count).map(|part| part_file(stem, part, count).into()).collect(),
        _ => vec![path.to_owned()],
    }
}

/// The size of a model on disk, all its parts together.
pub fn model_bytes(path: &Path) -> u64 {
    model_files(path).iter().map(|path| path.metadata().map_or(0, |found| found.len())).sum()
}

/// Says how the file is cut short, or gives `None` if it is as long as its header demands.
fn diagnose_truncation(path: &Path) -> io::Result<Option<String>> {
    let (header, mut file) = (read_header(path)?, BufReader::new(File::open(path)?));
    let len = file.get_ref().metadata()?.len();
    let needed = match Vocabulary::gguf_header_len(&header) {
        Ok(_) => min_file_len(&mut file, header.len() as u64),
        Err(error) if error.needs_bytes().is_some() => Err(io::ErrorKind::UnexpectedEof.into()),
        // Whatever else is odd about the header is for llama.cpp to judge.
        Err(_) => return Ok(None),
    };
    let needed = match needed {
        Ok(needed) if needed > len => format!("its tensors need {needed}"),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => "they end inside the header".into(),
        _ => return Ok(None),
    };
    Ok(Some(format!("it is cut short: it has {len} bytes, and {needed}\nhelp: download it again")))
}

/// The least length that the file must have, by the table of tensors that starts at `table`.
fn min_file_len(file: &mut BufReader<File>, table: u64) -> io::Result<u64> {
    fn number<const BYTES: usize>(file: &mut impl Read) -> io::Result<u64> {
        let mut bytes = [0; 8];
        file.read_exact(&mut bytes[..BYTES]).map(|()| u64::from_le_bytes(bytes))
    }
    file.seek(io::SeekFrom::Start(8))?;
    let tensors = number::<8>(file)?;
    file.seek(io::SeekFrom::Start(table))?;
    let mut data = 0u64;
    for _ in 0..tensors {
        let name = number::<8>(file)?;
        file.seek_relative(name.try_into().map_err(|_| io::ErrorKind::InvalidData)?)?;
        let mut numbers = 1u64;
        for _ in 0..number::<4>(file)? {
            numbers = numbers.saturating_mul(number::<8>(file)?);
        }
        let (block, bytes) = block_size(number::<4>(file)?);
        data = data.max(number::<8>(file)?.saturating_add((numbers / block).saturating_mul(bytes)));
    }
    Ok(file.stream_position()?.saturating_add(data))
}

/// Numbers and bytes in a block of a ggml type. A rarer type counts as one bit a number, which is never too much.
fn block_size(kind: u64) -> (u64, u64) {
    match kind {
        0 => (1, 4),
        1 | 30 => (1, 2),
        2 => (32, 18),
        8 => (32, 34),
        12 => (256, 144),
        13 => (256, 176),
        14 => (256, 210),
        _ => (8, 1),
    }
}
