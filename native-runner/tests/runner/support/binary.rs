use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command, Stdio};

use railmask_tiny_model::TinyModel;
use serde_json::Value;
use tempfile::TempDir;

use super::Client;

const BINARY: &str = env!("CARGO_BIN_EXE_railmask");

/// Starts a line for [`Workdir::shell`]. A limit on the size of files fails a write half way, as a full disk does.
#[cfg(unix)]
pub const SMALL_DISK: &str = "trap '' XFSZ; ulimit -f 2;";

/// A folder in which the binary is run. It holds a tiny model as `tiny.gguf`.
pub struct Workdir(TempDir);

pub struct ProcessOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl ProcessOutput {
    /// The lines of JSON of a run that succeeded.
    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        json_lines(&self.stdout)
    }

    #[track_caller]
    pub fn fails(&self, code: i32, saying: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        super::assert_says(&self.stderr, saying);
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Workdir {
    pub fn new(recipe: TinyModel) -> Self {
        let workdir = Self(TempDir::new().unwrap());
        recipe.write(&workdir.path("tiny.gguf")).unwrap();
        workdir
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl ToString) {
        std::fs::write(self.path(name), text.to_string()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// `words` are split at spaces; each of `last` is one argument.
    pub fn spawn(&self, words: &str, last: &[&str]) -> Running {
        self.start(Command::new(BINARY).args(words.split(' ')).args(last))
    }

    /// Runs a line of `sh`, in which `railmask` is the binary.
    #[cfg(unix)]
    pub fn shell(&self, line: &str) -> ProcessOutput {
        let script = format!("railmask() {{ \"$0\" \"$@\"; }}; {line}");
        self.start(Command::new("sh").args(["-c", &script, BINARY])).finish()
    }

    fn start(&self, command: &mut Command) -> Running {
        command.current_dir(self.0.path());
        command.env("RAILMASK_THREADS", "1").env_remove("RAILMASK_API_KEY");
        Running(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    pub fn run(&self, words: &str, last: &[&str]) -> ProcessOutput {
        self.spawn(words, last).finish()
    }

    /// Starts `railmask serve`, and reads its log until it is ready.
    pub fn serve(&self, words: &str) -> (Running, BufReader<ChildStderr>, Client) {
        let mut server = self.spawn(&format!("serve --port 0 {words}"), &[]);
        let (mut log, mut seen) = (BufReader::new(server.0.stderr.take().unwrap()), String::new());
        while !seen.contains("Playground: ") {
            assert!(log.read_line(&mut seen).unwrap() > 0, "{seen}");
        }
        let port = seen.trim_end().trim_end_matches('/').rsplit(':').next().unwrap().parse().unwrap();
        (server, log, Client::new(port))
    }
}

/// A child process, which does not outlive its test.
pub struct Running(pub Child);

impl Running {
    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.0.id())]).status().unwrap().success());
    }

    pub fn finish(mut self) -> ProcessOutput {
        fn read(pipe: Option<impl Read>) -> String {
            pipe.map(|pipe| std::io::read_to_string(pipe).unwrap()).unwrap_or_default()
        }
        let (stdout, stderr) = (self.0.stdout.take(), self.0.stderr.take());
        let stderr = std::thread::spawn(|| read(stderr));
        let (stdout, stderr) = (read(stdout), stderr.join().unwrap());
        ProcessOutput { code: self.0.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
