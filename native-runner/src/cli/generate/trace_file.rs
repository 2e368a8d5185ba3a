//! The file of `--trace`. It holds a whole trace, or what it held before.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use railmask_protocol::Trace;

use crate::cli::Failure;

pub(super) struct TraceFile(PathBuf);

impl TraceFile {
    /// Tries the path before the first token, so that a bad one does not cost a run.
    pub fn new(path: &Path) -> Result<Self, Failure> {
        // It is the target of a link that gets replaced, and not the link.
        let file = Self(if path.is_file() { path.canonicalize().unwrap_or_else(|_| path.into()) } else { path.into() });
        let tried = if path == "-" {
            Err(io::Error::other("standard output has the output itself, so name a file"))
        } else if path.is_dir() {
            Err(io::ErrorKind::IsADirectory.into())
        } else if file.is_stream() {
            Ok(())
        } else {
            let draft = crate::whole_file::incomplete(&file.0);
            File::create(&draft).and_then(|_| fs::remove_file(&draft))
        };
        tried.map_err(|error| file.failure(error))?;
        Ok(file)
    }

    pub fn save(self, trace: &Trace) -> Result<(), Failure> {
        let json = serde_json::to_string(trace).map_err(|error| self.failure(error.into()))? + "\n";
        let saved = match self.is_stream() {
            true => fs::write(&self.0, json),
            false => crate::whole_file::write(&self.0, |file| file.write_all(json.as_bytes())),
        };
        saved.map_err(|error| self.failure(error))
    }

    /// A pipe or a device, which must not be replaced.
    fn is_stream(&self) -> bool {
        self.0.exists() && !self.0.is_file()
    }

    fn failure(&self, error: io::Error) -> Failure {
        Failure::Input(format!("cannot write the trace to {}: {error}", self.0.display()))
    }
}
