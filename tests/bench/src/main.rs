//! `make bench-masks`: Railmask and its peers on the same cases and tokens, in one run. `scripts/bench.sh` builds the
//! contestants and calls this.

mod budget;
mod contestants;
mod data;
mod parts;
mod plot;
mod process;
mod race;
mod scaling;
mod session;
mod slowest;
mod table;
mod targets;
mod times;
mod tools;
mod workloads;

use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use contestants::Contestant;
use parts::Part;
use session::Session;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Races Railmask against its peers, and holds the ratios against their targets.
#[derive(Parser)]
struct Arguments {
    /// What to run, each as WORKLOAD[@MODEL][/STRIDE], such as `maskbench@gemma4/8`
    #[arg(required = true)]
    parts: Vec<Part>,
    /// A program that speaks the protocol of `bench-contestant`
    #[arg(long = "with", value_name = "ROLE=COMMAND")]
    contestants: Vec<Contestant>,
    /// Multiplies every stride
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    every: u16,
    /// How many fresh processes run the cases with the slowest steps again
    #[arg(long, default_value_t = 2)]
    repeats: usize,
    /// The folder for the report and the plot
    #[arg(long, default_value = "target/bench/results")]
    out: PathBuf,
    /// Runs nothing, but writes the lines that a contestant would read into that folder
    #[arg(long)]
    dump: bool,
    /// Runs the first part as `scale` in this process, and prints its section as JSON
    #[arg(long, hide = true)]
    scale: bool,
}

fn main() -> Result<()> {
    let mut arguments = Arguments::parse();
    arguments.parts.iter_mut().for_each(|part| part.stride = part.stride.saturating_mul(arguments.every.into()));
    if let (true, [part, ..]) = (arguments.scale, &arguments.parts[..]) {
        println!("{}", serde_json::to_string(&scaling::report(part.model, part.stride)?)?);
        return Ok(());
    }
    let mut session = Session::new(&arguments.contestants, arguments.repeats, &arguments.out)?;
    if arguments.dump {
        return arguments.parts.iter().try_for_each(|&part| session.dump(part));
    }

    // Each section is shown and saved as soon as it is there, so a run that is interrupted loses only one.
    let (mut report, path) = (String::new(), arguments.out.join("report.md"));
    let mut add = |title: &str, text: &str| {
        let section = format!("### {title}\n\n{text}\n");
        print!("{section}");
        report += &section;
        std::fs::write(&path, &report)
    };
    let mut rows = String::new();
    for &part in &arguments.parts {
        let (started, title) = (Instant::now(), part.title());
        let section = session.run(part)?;
        add(&title, &format!("{}\n`{part}` took {} s.\n", section.text, started.elapsed().as_secs()))?;
        rows.extend(section.targets.iter().map(|target| target.row(&title)));
    }
    for (model, targets) in session.slowest_steps() {
        rows.extend(targets.iter().map(|target| target.row(model.title())));
    }
    if !rows.is_empty() {
        add("Targets", &[targets::HEADING, &rows].concat())?;
    }
    eprintln!("Written to {}.", path.display());
    Ok(())
}
