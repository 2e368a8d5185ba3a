//! The output file of a batch, which is its only state.
//!
//! Each line is appended whole as soon as its output ends, so after an interruption of any kind at most the last line
//! is damaged, and the same command goes on from there.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use railmask_engine::wire::Fault;
use serde_json::{Value, json};

use super::jobs::id_of;
use crate::cli::Failure;
use crate::openai::Fields;

pub(super) struct Results<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> Results<'a> {
    /// The file, ready to append to, and the ids that it has.
    pub fn open(path: &'a Path) -> Result<(Self, HashSet<String>), Failure> {
        let failed =
            |reason: &dyn std::fmt::Display| Failure::Input(format!("cannot write to {}: {reason}", path.display()));
        if path == "-" {
            return Err(failed(&"--out must be a file, which is read again to go on after an interruption"));
        }
        let mut file =
            File::options().read(true).append(true).create(true).open(path).map_err(|error| failed(&error))?;
        if matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            return Err(failed(&"another run is writing to it"));
        }
        let mut bytes = Vec::new();
        if path.is_file() {
            file.read_to_end(&mut bytes).map_err(|error| failed(&error))?;
        }
        let (mut done, mut kept) = (HashSet::new(), 0);
        for (number, line) in (1..).zip(bytes.split_inclusive(|&byte| byte == b'\n')) {
            let text = String::from_utf8_lossy(line);
            let fields = Fields::parse(&text);
            let is_result = fields
                .as_ref()
                .is_ok_and(|fields| fields.rest().any(|name| ["finish_reason", "error"].contains(&name)));
            let begun = text.starts_with(Self::START) || Self::START.starts_with(&*text);
            match id_of(&text).filter(|_| is_result) {
                Some(id) => drop(done.insert(id)),
                None if text.trim().is_empty() => {}
                None if fields.is_err() && begun && !text.ends_with('\n') => break,
                None => return Err(failed(&format_args!("its line {number} is not a result, so it is left as it is"))),
            }
            kept += line.len();
        }
        if kept < bytes.len() {
            file.set_len(kept as u64).map_err(|error| failed(&error))?;
        } else if bytes.last().is_some_and(|&last| last != b'\n') {
            file.write_all(b"\n").map_err(|error| failed(&error))?;
        }
        Ok((Self { path, file }, done))
    }

    const START: &'static str = "{\"id\":";

    pub fn append(&mut self, id: &str, outcome: &Result<Value, Fault>) -> Result<(), Failure> {
        let rest = match outcome {
            Ok(result) => result.to_string(),
            Err(fault) => json!({"error": {"kind": fault.kind, "message": fault.message}}).to_string(),
        };
        let line = format!("{}{id},{}\n", Self::START, &rest[1..]);
        let failed = |error| Failure::Input(format!("cannot write to {}: {error}", self.path.display()));
        self.file.write_all(line.as_bytes()).map_err(failed)
    }
}
