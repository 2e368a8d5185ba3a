//! Writes a site into a folder that may hold other things.
//!
//! The invariant: only a file that an export wrote, and that is still as it was written, is ever replaced or removed.
//! A record in the folder says which those are. Anything else in the way stops the export before it writes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::cli::Failure;
use crate::page::{self, Files};

const RECORD: &str = ".railmask-site.json";
const VERSION: u32 = 1;
/// How many of the files in the way are named.
const MAX_LISTED_FILES: usize = 10;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// The SHA-256 of each file. While an export is under way there are two, so that it can be interrupted anywhere.
    files: BTreeMap<String, BTreeSet<String>>,
}

impl Record {
    fn read(folder: &Path) -> Result<Self, Failure> {
        let path = folder.join(RECORD);
        let record = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::empty()),
            bytes => serde_json::from_slice::<Self>(&bytes.map_err(|error| failed("read", &path, error))?).ok(),
        };
        let sound = |record: &Self| record.version == VERSION && record.files.keys().all(|name| page::is_plain(name));
        record.filter(sound).ok_or_else(|| {
            let path = path.display();
            Failure::Input(format!("{path} is damaged, or a newer Railmask wrote it\nhelp: export to another folder"))
        })
    }

    fn empty() -> Self {
        Self { version: VERSION, files: BTreeMap::new() }
    }

    fn owns(&self, name: &str, found: &Found) -> bool {
        matches!(found, Found::File(hash) if self.files.get(name).is_some_and(|hashes| hashes.contains(hash)))
    }

    fn save(&self, folder: &Path) -> Result<(), Failure> {
        write_whole(&folder.join(RECORD), &serde_json::to_vec_pretty(self).unwrap_or_default())
    }
}

/// What is at a path.
#[derive(PartialEq)]
enum Found {
    Nothing,
    /// A regular file, with this hash.
    File(String),
    /// A folder or a link, or on the way there something that is no folder. A link may lead out of the site.
    Obstacle,
}

fn look(folder: &Path, name: &str) -> Result<Found, Failure> {
    let (mut path, target) = (folder.to_owned(), folder.join(name));
    for part in name.split('/') {
        path.push(part);
        match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Nothing),
            Err(error) => return Err(failed("read", &path, error)),
            Ok(kind) if (if path == target { kind.is_file() } else { kind.is_dir() }) => {}
            Ok(_) => return Ok(Found::Obstacle),
        }
    }
    Ok(Found::File(hash(&fs::read(&path).map_err(|error| failed("read", &path, error))?)))
}

pub(super) fn write(folder: &Path, files: &Files) -> Result<(), Failure> {
    if folder.exists() && !folder.is_dir() {
        return Err(Failure::Input(format!("{} is not a folder", folder.display())));
    }
    let mut record = Record::read(folder)?;
    let (mut written, mut due, mut in_the_way) = (Record::empty(), Vec::new(), Vec::new());
    for (name, bytes) in files {
        let (found, hash) = (look(folder, name)?, hash(bytes));
        let (ours, same) = (found == Found::Nothing || record.owns(name, &found), found == Found::File(hash.clone()));
        // A user's file that happens to be right stays theirs, or a later export might remove it.
        if ours {
            written.files.insert(name.clone(), [hash.clone()].into());
            record.files.entry(name.clone()).or_default().insert(hash);
        }
        match (same, ours) {
            (true, _) => {}
            (false, true) => due.push((name, bytes)),
            (false, false) => in_the_way.push(name.as_str()),
        }
    }
    if !in_the_way.is_empty() {
        return Err(refusal(folder, &in_the_way));
    }

    record.save(folder)?;
    // The catalogue and the page come after the folders' files, so that a visitor never finds a name without its file.
    due.sort_by_key(|(name, _)| !name.contains('/'));
    due.into_iter().try_for_each(|(name, bytes)| write_whole(&folder.join(name), bytes))?;
    for name in record.files.keys().filter(|name| !files.contains_key(*name)) {
        if record.owns(name, &look(folder, name)?) {
            fs::remove_file(folder.join(name)).map_err(|error| failed("remove", &folder.join(name), error))?;
        }
    }
    written.save(folder)
}

fn refusal(folder: &Path, names: &[&str]) -> Failure {
    let mut list: String =
        names.iter().take(MAX_LISTED_FILES).map(|name| format!("\n  {}", folder.join(name).display())).collect();
    if names.len() > MAX_LISTED_FILES {
        list += &format!("\n  and {} more", names.len() - MAX_LISTED_FILES);
    }
    Failure::Input(format!(
        "nothing was written, because the site would replace what railmask did not write, or what was edited since:{list}\n\
         help: move that away, or export to another folder"
    ))
}

/// Writes a temporary file and renames it, so that `path` is never half written.
fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let part = path.with_file_name(format!(".railmask-{:016x}.part", fastrand::u64(..)));
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let written = File::create_new(&part)?.write_all(bytes);
        written.and_then(|()| fs::rename(&part, path)).inspect_err(|_| drop(fs::remove_file(&part)))
    };
    write().map_err(|error| failed("write", path, error))
}

fn hash(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn failed(verb: &str, path: &Path, error: io::Error) -> Failure {
    Failure::Input(format!("cannot {verb} {}: {error}", path.display()))
}
