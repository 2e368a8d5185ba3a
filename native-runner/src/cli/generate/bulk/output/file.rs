//! A file that only one run writes at a time, and that can be replaced without letting go of it.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::whole_file;

pub(super) struct LockedFile {
    /// With links followed, so that replacing the file leaves them intact. `None` for a pipe or a device.
    path: Option<PathBuf>,
    file: File,
}

impl LockedFile {
    /// Opens and locks the file, creating it if need be, and returns its contents too.
    pub fn open(path: &Path) -> io::Result<(Self, Vec<u8>)> {
        if path == "-" {
            return Err(io::Error::other("--out must be a file, which is read again to go on after an interruption"));
        }
        let mut file = File::options().read(true).append(true).create(true).open(path)?;
        let mut bytes = Vec::new();
        if !file.metadata()?.is_file() {
            return Ok((Self { path: None, file }, bytes));
        }
        // A lock on a file that another run has just replaced guards nothing.
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock))
            || Handle::from_file(file.try_clone()?)? != Handle::from_path(path)?
        {
            return Err(io::Error::other("another run is writing to it"));
        }
        file.read_to_end(&mut bytes)?;
        Ok((Self { path: Some(path.canonicalize()?), file }, bytes))
    }

    /// Whether it can be read again and replaced.
    pub fn is_regular(&self) -> bool {
        self.path.is_some()
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    /// Replaces the file's contents atomically. Does nothing for a pipe, or for a file that has these bytes already.
    pub fn replace(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(path) = self.path.as_ref().filter(|path| fs::read(path).ok().as_deref() != Some(bytes)) else {
            return Ok(());
        };
        let mut successor = None;
        whole_file::write(path, |draft| {
            // The new file is locked before it has the name. Some file systems have no locks, and that is no error.
            let _ = successor.insert(draft.get_ref().try_clone()?).try_lock();
            self.fill(draft, bytes)
        })?;
        if let Some(file) = successor {
            self.file = file;
        }
        Ok(())
    }

    /// Writes `bytes` to a new file, and gives it this file's permissions.
    pub fn fill(&self, draft: &mut BufWriter<File>, bytes: &[u8]) -> io::Result<()> {
        // A file system without permissions may refuse to set them.
        let _ = draft.get_ref().set_permissions(self.file.metadata()?.permissions());
        draft.write_all(bytes)
    }
}
