//! `make bench`: Railmask and its peers on the same cases and tokens, in one run.
//!
//! Usage: `railmask-bench OUT_DIR EVERY [NAME=COMMAND]…`, where each command speaks the protocol of
//! `bench-contestant`, and only every `EVERY`th MaskBench case is run. The one named `WebAssembly` has a race of its
//! own. With `--python` in place of `OUT_DIR`, the first two commands are Railmask from Rust and from Python. The second
//! races the first, and then the others.

mod budget;
mod data;
mod plot;
mod process;
mod race;
mod scaling;

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;

use bench_contestant::Kind;
use race::Race;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Makes this program one of the contestants.
const CONTESTANT: &str = "--contestant";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [out, every, peers @ ..] = &arguments[..] else {
        return match &arguments[..] {
            [flag] if flag == CONTESTANT => Ok(bench_contestant::serve::<bench_contestant::railmask::Railmask>()?),
            _ => Err("usage: railmask-bench OUT_DIR EVERY [NAME=COMMAND]…".into()),
        };
    };
    let (out, every) = (PathBuf::from(out), every.parse::<usize>()?.max(1));
    let mut programs =
        vec![("Railmask".to_owned(), vec![std::env::current_exe()?.display().to_string(), CONTESTANT.to_owned()])];
    for peer in peers {
        let (name, program) = peer.split_once('=').ok_or("a peer is given as NAME=COMMAND")?;
        programs.push((name.to_owned(), program.split(' ').map(str::to_owned).collect()));
    }
    if out.as_os_str() == "--python" {
        return race_python(&programs[1..], every);
    }
    let in_browser = programs.extract_if(.., |program| program.0 == "WebAssembly").next();
    std::fs::create_dir_all(&out)?;

    // First, while this process has little else in memory.
    let mut report = scaling::report()?;
    let (llama3, mistral) = (data::vocabulary("llama3")?, data::vocabulary("mistral")?);
    let doubled = data::doubled(&llama3)?;
    let (maskbench, ours) = (data::maskbench()?, &programs[..1]);
    let some = |stride: usize| maskbench.iter().step_by(every * stride);

    report += &budget::report(&llama3, data::jobs(some(3), &llama3, Kind::StyledSchema))?;
    let headline = Race::run(&programs, &llama3, data::jobs(some(1), &llama3, Kind::Schema))?;
    std::fs::write(out.join("latency.svg"), plot::percentiles(&headline)?)?;
    let mut races = vec![
        ("MaskBench, exact, Llama 3 (128k)", headline),
        (
            "MaskBench, default style, Llama 3",
            Race::run(ours, &llama3, data::jobs(some(1), &llama3, Kind::StyledSchema))?,
        ),
        (
            "MaskBench, exact, Mistral (32k)",
            Race::run(&programs, &mistral, data::jobs(some(8), &mistral, Kind::Schema))?,
        ),
        (
            "MaskBench, exact, synthetic 256k",
            Race::run(&programs, &doubled, data::jobs(some(8), &doubled, Kind::Schema))?,
        ),
        ("Regexes, Llama 3", Race::run(&programs, &llama3, data::walked(Kind::Regex, &llama3)?)?),
        ("Grammars, Llama 3", Race::run(&programs, &llama3, data::walked(Kind::Grammar, &llama3)?)?),
    ];
    if let Some(in_browser) = in_browser {
        let race = Race::run(&[in_browser, ours[0].clone()], &llama3, data::jobs(some(4), &llama3, Kind::Schema))?;
        races.push(("MaskBench, exact, Llama 3, in Chromium", race));
    }
    for (title, race) in races {
        write!(report, "\n### {title}\n\n{race}")?;
    }
    std::fs::write(out.join("report.md"), &report)?;
    println!("{report}\nWritten to {}, with the plot.", out.display());
    Ok(())
}

/// `programs` are the engine called from Rust, its Python package, and the peers' packages.
fn race_python(programs: &[(String, Vec<String>)], every: usize) -> Result<()> {
    let [rust, python, ..] = programs else { return Err("--python needs Railmask from Rust and from Python".into()) };
    let (llama3, maskbench) = (data::vocabulary("llama3")?, data::maskbench()?);
    let jobs = |every: usize| data::jobs(maskbench.iter().step_by(every), &llama3, Kind::Schema);
    println!(
        "### Python and Rust\n\n{}",
        Race::run(&[python.clone(), rust.clone()], &llama3, jobs(every.div_ceil(6)))?
    );
    println!("### The Python packages\n\n{}", Race::run(&programs[1..], &llama3, jobs(every))?);
    Ok(())
}
