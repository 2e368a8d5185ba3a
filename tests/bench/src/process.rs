//! A contestant in a process of its own, with its memory and its time for each case capped.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use bench_contestant::Run;

use crate::Result;

const MEMORY_KIB: u64 = 6 << 20;
const PREPARING_TIME: Duration = Duration::from_secs(120);

pub struct Process {
    child: Child,
    answers: Receiver<String>,
    /// Microseconds that it took to prepare the vocabulary.
    pub prepared: f32,
}

impl Process {
    /// `tokens` is the line with the vocabulary.
    pub fn start(program: &[String], tokens: &str) -> Result<Self> {
        let mut child = Command::new("sh")
            .args(["-c", &format!("ulimit -d {MEMORY_KIB} 2>/dev/null; exec \"$@\""), "sh"])
            .args(program)
            .env("RAYON_NUM_THREADS", "1")
            .env("OMP_NUM_THREADS", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (sender, answers) = channel();
        let output = BufReader::new(child.stdout.take().ok_or("no pipe")?);
        std::thread::spawn(move || {
            output.lines().map_while(std::io::Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut process = Self { child, answers, prepared: 0.0 };
        process.prepared = process
            .exchange(tokens, PREPARING_TIME)
            .and_then(|run| run.first)
            .ok_or_else(|| format!("{} did not start", program[0]))?;
        Ok(process)
    }

    /// `None` if it died or took too long; it is then of no more use.
    pub fn exchange(&mut self, line: &str, timeout: Duration) -> Option<Run> {
        writeln!(self.child.stdin.as_mut()?, "{line}").ok()?;
        serde_json::from_str(&self.answers.recv_timeout(timeout).ok()?).ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
