//! Runs the binary in a folder of its own, cut off from the user's cache and from the network.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use railmask_tiny_model::TinyModel;
use serde_json::Value;
use tempfile::TempDir;

/// The binary under test. The variable names it on a machine other than the one that built the tests.
pub fn binary() -> &'static str {
    static PATH: OnceLock<String> = OnceLock::new();
    PATH.get_or_init(|| std::env::var("RAILMASK_BINARY").unwrap_or(env!("CARGO_BIN_EXE_railmask").into()))
}

pub struct Folder(TempDir);

impl Folder {
    /// Holds `tiny.gguf`, a healthy model.
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        TinyModel::default().write(&folder.path("tiny.gguf")).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy().to_ascii_uppercase();
            let is_for_the_hub = ["HF_", "HUGGING", "TRANSFORMERS_"].iter().any(|start| text.starts_with(start));
            if is_for_the_hub || text.contains("COLOR") || text.ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        command.current_dir(self.0.path()).env("HF_HOME", self.path("hf")).env("HF_HUB_OFFLINE", "1");
        // Tests run side by side, and llama.cpp's threads spin.
        command.env("RAILMASK_THREADS", "1");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(self.command(binary()).args(arguments))
    }

    pub fn pipe(&self, input: impl AsRef<[u8]>, arguments: &[&str]) -> Run {
        let mut child = self.command(binary()).args(arguments).stdin(Stdio::piped()).spawn().unwrap();
        // A command that refuses its arguments never reads.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        child.wait_with_output().unwrap().into()
    }
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.out, self.err);
        self
    }

    /// Standard output holds this.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.out.contains(text), "no {text:?} in the output:\n{}\n{}", self.out, self.err);
        self
    }

    /// Standard error holds this.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.err.contains(text), "no {text:?} on standard error:\n{}", self.err);
        self
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
