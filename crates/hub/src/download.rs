//! One file into the cache: locked, resumed, and checked before it gets its name.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use indicatif::ProgressBar;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use crate::cache::{RepoCache, create_parent};
use crate::client::{Client, RemoteFile};
use crate::progress::byte_progress;
use crate::whole_file::incomplete;
use crate::{HubError, Settings};

/// How many connections in a row may fail without bringing a new byte.
const MAX_FAILURES: u32 = 3;

/// Puts `file` into the commit's snapshot, and fetches only the bytes that the cache lacks.
pub(crate) fn download(
    client: &Client,
    cache: &RepoCache,
    commit: &str,
    file: &RemoteFile,
    settings: &Settings,
) -> Result<(), HubError> {
    let is_whole = |path: &Path| fs::metadata(path).is_ok_and(|found| found.len() == file.size);
    let _lock = cache.lock(&file.hash)?;
    if is_whole(&cache.snapshot(commit).join(&file.path)) {
        return Ok(());
    }
    let blob = cache.blob(&file.hash);
    if !is_whole(&blob) {
        let path = incomplete(&blob);
        let disk = HubError::disk(&path);
        create_parent(&path).map_err(&disk)?;
        let output = File::options().create(true).truncate(false).read(true).write(true).open(&path).map_err(&disk)?;
        let bar = byte_progress(format!("downloading {}", file.path), file.size, settings);
        let mut transfer = Transfer { client, commit, file, path: &path, output, bar };
        transfer.complete()?;
        if transfer.hash().map_err(&disk)? != file.hash {
            drop(transfer);
            fs::remove_file(&path).map_err(&disk)?;
            return Err(HubError::Corrupt { file: file.path.clone() });
        }
        transfer.output.sync_all().map_err(&disk)?;
        drop(transfer);
        fs::rename(&path, &blob).map_err(&disk)?;
    }
    cache.link(&file.hash, commit, &file.path)
}

/// A download into the `.incomplete` file at `path`.
struct Transfer<'a> {
    client: &'a Client,
    commit: &'a str,
    file: &'a RemoteFile,
    path: &'a Path,
    output: File,
    bar: ProgressBar,
}

impl Transfer<'_> {
    fn len(&self) -> Result<u64, HubError> {
        Ok(self.output.metadata().map_err(HubError::disk(self.path))?.len())
    }

    /// Fetches the rest of the file, and reconnects for as long as connections bring new bytes.
    fn complete(&mut self) -> Result<(), HubError> {
        let (mut furthest, mut failures) = (self.len()?, 0);
        while self.len()? < self.file.size {
            let error = match self.receive() {
                Ok(()) => break,
                Err(error @ (HubError::Interrupted { .. } | HubError::Unreachable { .. })) => error,
                Err(error) => return Err(error),
            };
            failures = if self.len()? > furthest { 0 } else { failures + 1 };
            furthest = furthest.max(self.len()?);
            if failures == MAX_FAILURES {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(250) * failures * failures);
        }
        Ok(())
    }

    /// Appends what one connection brings.
    fn receive(&mut self) -> Result<(), HubError> {
        let disk = HubError::disk(self.path);
        let (body, mut at) = self.client.open(self.commit, &self.file.path, self.len()?)?;
        let mut body = body.take(self.file.size - at);
        self.output.set_len(at).and_then(|()| self.output.seek(io::SeekFrom::Start(at))).map_err(&disk)?;
        self.bar.set_position(at);
        self.bar.reset_eta();
        let mut buffer = vec![0; 1 << 18];
        while at < self.file.size {
            let interrupted = |reason: String| HubError::Interrupted { file: self.file.path.clone(), reason };
            let count = match body.read(&mut buffer) {
                Ok(0) => return Err(interrupted(format!("the server stopped after {at} of {} bytes", self.file.size))),
                Ok(count) => count,
                Err(error) => return Err(interrupted(error.to_string())),
            };
            self.output.write_all(&buffer[..count]).map_err(&disk)?;
            at += count as u64;
            self.bar.set_position(at);
        }
        Ok(())
    }

    /// Hashes what is on the disk, so that the part from an earlier run is checked too.
    fn hash(&mut self) -> io::Result<String> {
        self.bar.set_message(format!("checking {}", self.file.path));
        self.bar.reset();
        self.output.rewind()?;
        let mut contents = io::BufReader::with_capacity(1 << 18, self.bar.wrap_read(&self.output));
        if self.file.hash.len() == 64 {
            let mut hasher = Sha256::new();
            io::copy(&mut contents, &mut hasher)?;
            Ok(format!("{:x}", hasher.finalize()))
        } else {
            let mut hasher = Sha1::new_with_prefix(format!("blob {}\0", self.file.size));
            io::copy(&mut contents, &mut hasher)?;
            Ok(format!("{:x}", hasher.finalize()))
        }
    }
}
