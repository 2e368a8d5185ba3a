//! `make bench-limits`: what each limit costs on both of its sides, and how cost grows below them.
//!
//! Each case runs in a process of its own, with 2 GiB of address space and the 1 MiB stack that WebAssembly has. Times
//! are CPU time. An argument runs only the cases whose names hold it. It needs Linux.

mod edges;
mod growth;

use std::error::Error;
use std::process::{Command, ExitCode};

use cpu_time::ThreadTime;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Makes this program run the case that is named next.
const CASE: &str = "--case";

/// The result, and the milliseconds that it took.
fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = ThreadTime::now();
    (work(), started.elapsed().as_secs_f64() * 1e3)
}

fn peak_megabytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("the peak of memory is not known")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? / 1024)
}

fn run_case(name: &str) -> Result<String> {
    let edge = edges::CASES.iter().find(|case| case.name == name).map(edges::Case::run);
    edge.or_else(|| growth::CASES.iter().find(|case| case.name == name).map(growth::Case::run)).ok_or("no such case")?
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [flag, name] = &arguments[..]
        && flag == CASE
    {
        let name = name.clone();
        let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(move || run_case(&name))?;
        print!("{}", thread.join().map_err(|_| "it panicked")??);
        return Ok(ExitCode::SUCCESS);
    }
    let mut status = ExitCode::SUCCESS;
    let tables = [
        (edges::HEADING, edges::CASES.iter().map(|case| case.name).collect::<Vec<_>>()),
        (growth::HEADING, growth::CASES.iter().map(|case| case.name).collect()),
    ];
    for (heading, names) in tables {
        println!("\n{heading}");
        for name in names.into_iter().filter(|name| arguments.iter().all(|wanted| name.contains(wanted))) {
            let output = Command::new("sh")
                .args(["-c", r#"ulimit -v 2097152 && ulimit -t 60 && exec "$@""#, "sh"])
                .arg(std::env::current_exe()?)
                .args([CASE, name])
                .output()?;
            if output.status.success() {
                println!("| {name} | {} |", String::from_utf8_lossy(&output.stdout));
            } else {
                let reason = String::from_utf8_lossy(&output.stderr).replace('\n', " ");
                println!("| {name} | FAILED, {}: {reason:.300} |", output.status);
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
