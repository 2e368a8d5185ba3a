//! One repository's folder in the Hugging Face cache.
//!
//! ```text
//! models--OWNER--REPO/
//!   blobs/HASH                 the contents of a file
//!   snapshots/COMMIT/PATH      a link to its blob
//!   refs/main                  the newest commit that was fetched
//!   railmask/COMMIT/           not standard: the repository's list of files, and a converted model
//! ```

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::plan::Listing;
use crate::{HubError, Settings};

pub(crate) struct RepoCache {
    folder: PathBuf,
    locks: PathBuf,
    model_name: String,
    symlinks: bool,
}

impl RepoCache {
    pub fn new(repo: &str, settings: &Settings) -> Result<Self, HubError> {
        let root = settings.cache.as_ref().ok_or(HubError::NoCache)?;
        let name = format!("models--{}", repo.replace('/', "--"));
        let model_name = repo.rsplit('/').next().unwrap_or(repo).to_owned();
        Ok(Self {
            folder: root.join(&name),
            locks: root.join(".locks").join(name),
            model_name,
            symlinks: settings.symlinks,
        })
    }

    pub fn blob(&self, hash: &str) -> PathBuf {
        self.folder.join("blobs").join(hash)
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// Where the GGUF file that is converted from this commit belongs.
    pub fn converted(&self, commit: &str) -> PathBuf {
        self.own_folder(commit).join(format!("{}-Q8_0.gguf", self.model_name))
    }

    /// The folder for what only Railmask keeps of a commit.
    fn own_folder(&self, commit: &str) -> PathBuf {
        self.folder.join("railmask").join(commit)
    }

    /// The commits of which something is cached, the newest first.
    pub fn commits(&self) -> Vec<String> {
        let newest = fs::read_to_string(self.folder.join("refs/main")).unwrap_or_default();
        let mut commits: Vec<_> = (fs::read_dir(self.folder.join("snapshots")).into_iter().flatten().flatten())
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok(), entry.file_name().into_string().ok()?)))
            .collect();
        commits.sort_by_key(|(modified, commit)| std::cmp::Reverse((commit == newest.trim(), *modified)));
        commits.into_iter().map(|(_, commit)| commit).collect()
    }

    pub fn set_newest(&self, commit: &str) -> Result<(), HubError> {
        let _lock = self.lock("refs")?;
        write_whole(&self.folder.join("refs/main"), |file| file.write_all(commit.as_bytes()))
    }

    /// The repository's files, which are saved so that a name means the same one with and without a network. Of a
    /// commit that another tool fetched, only the cached files are known.
    pub fn listing(&self, commit: &str) -> Listing {
        let read = |name: &str| fs::read_to_string(self.own_folder(commit).join(name)).ok();
        read("files.json").and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_else(|| {
            // Version 0.1 saved the paths alone.
            let saved = read("files.txt").map(|text| text.lines().map(str::to_owned).collect());
            saved.unwrap_or_else(|| files_under(&self.snapshot(commit))).into_iter().map(|path| (path, None)).collect()
        })
    }

    pub fn save_listing(&self, commit: &str, listing: &Listing) -> Result<(), HubError> {
        let _lock = self.lock("refs")?;
        write_whole(&self.own_folder(commit).join("files.json"), |file| Ok(serde_json::to_writer(file, listing)?))
    }

    /// Keeps other processes from working on `subject` until the file is dropped. A process that dies lets go.
    pub fn lock(&self, subject: &str) -> Result<File, HubError> {
        let path = self.locks.join(format!("{subject}.lock"));
        let lock = || {
            fs::create_dir_all(&self.locks)?;
            let file = File::options().create(true).append(true).open(&path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    tracing::info!("waiting for another download of {}", self.model_name);
                    file.lock()?;
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
            Ok(file)
        };
        lock().map_err(HubError::disk(&path))
    }

    /// Makes a blob appear in a snapshot. The caller holds the blob's lock.
    pub fn link(&self, hash: &str, commit: &str, file: &str) -> Result<(), HubError> {
        let path = self.snapshot(commit).join(file);
        let link = || {
            create_parent(&path)?;
            if path.symlink_metadata().is_ok() {
                fs::remove_file(&path)?;
            }
            if self.symlinks {
                #[cfg(unix)]
                {
                    let target = format!("{}blobs/{hash}", "../".repeat(2 + file.matches('/').count()));
                    if std::os::unix::fs::symlink(target, &path).is_ok() {
                        return Ok(());
                    }
                }
            }
            // Some file systems have no links at all.
            fs::hard_link(self.blob(hash), &path).or_else(|_| fs::rename(self.blob(hash), &path))
        };
        link().map_err(HubError::disk(&path))
    }
}

/// The files at any depth, as paths relative to `folder` with `/` between their parts.
fn files_under(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(files_under(&entry.path()).into_iter().map(|file| format!("{name}/{file}")));
        } else {
            files.push(name);
        }
    }
    files
}

pub(crate) fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Writes `path` whole or not at all. The caller holds a lock that covers it.
pub(crate) fn write_whole(
    path: &Path,
    contents: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<(), HubError> {
    create_parent(path).and_then(|()| crate::whole_file::write(path, contents)).map_err(HubError::disk(path))
}
