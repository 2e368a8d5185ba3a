//! Writes a file whole or not at all, so that neither a full disk nor Ctrl-C leaves half of one under its name.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

/// Where `path` is kept while it is being written. Hugging Face's tools use the same name.
pub fn incomplete(path: &Path) -> PathBuf {
    path.with_added_extension("incomplete")
}

/// Creates or replaces `path` with what `contents` writes, once all of it is on the disk.
pub fn write(path: &Path, contents: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<()> {
    let temporary = incomplete(path);
    let attempt = || {
        let mut file = BufWriter::new(File::create(&temporary)?);
        contents(&mut file)?;
        file.into_inner()?.sync_all()?;
        fs::rename(&temporary, path)
    };
    attempt().inspect_err(|_| drop(fs::remove_file(&temporary)))
}
