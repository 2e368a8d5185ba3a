//! Runs parts one after another, and keeps what they share.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::process::{Command, Stdio};

use bench_contestant::{Job, Kind};
use railmask_engine::Vocabulary;

use crate::contestants::{Contestant, Role, name_of};
use crate::data::{self, Case, Model};
use crate::parts::{Part, Workload};
use crate::race::{Entrant, Track, find};
use crate::slowest::{self, Step};
use crate::targets::{self, Section, Target};
use crate::times::{mask_copy, rounded};
use crate::tools::{self, Family};
use crate::{Result, budget, plot, table, workloads};

/// XGrammar takes half a second for a schema, so beside the faster peers it gets one case of MaskBench in so many.
const XGRAMMAR_STRIDE: usize = 24;

/// A vocabulary, and what has been measured on it.
struct Loaded {
    vocabulary: Vocabulary,
    /// The line that tells it to a contestant.
    tokens: String,
    mask_copy: f64,
    /// The slowest step of each entrant in each race.
    slowest: Vec<(Role, Step)>,
}

pub struct Session<'a> {
    contestants: &'a [Contestant],
    /// How many more processes run the cases with the slowest steps.
    repeats: usize,
    out: &'a Path,
    maskbench: Vec<Case>,
    loaded: BTreeMap<Model, Loaded>,
}

enum Jobs {
    /// All entrants get the same.
    Same(Vec<Job>),
    Tools(tools::Jobs),
}

impl<'a> Session<'a> {
    pub fn new(contestants: &'a [Contestant], repeats: usize, out: &'a Path) -> Result<Self> {
        std::fs::create_dir_all(out)?;
        Ok(Self { contestants, repeats, out, maskbench: data::maskbench()?, loaded: BTreeMap::new() })
    }

    /// Loads the part's vocabulary, and makes its jobs.
    fn jobs(&mut self, part: Part) -> Result<Jobs> {
        if let Entry::Vacant(entry) = self.loaded.entry(part.model) {
            let vocabulary = part.model.vocabulary()?;
            let (tokens, mask_copy) = (data::tokens_line(&vocabulary)?, mask_copy(&vocabulary));
            entry.insert(Loaded { vocabulary, tokens, mask_copy, slowest: Vec::new() });
        }
        let (vocabulary, maskbench) = (&self.loaded[&part.model].vocabulary, &self.maskbench);
        let schemas = |kind| {
            let mut jobs = workloads::jobs(maskbench.iter().step_by(part.stride), vocabulary, kind);
            jobs.iter_mut().for_each(|job| job.is_timed_by_text = part.workload == Workload::Wasm);
            Jobs::Same(jobs)
        };
        Ok(match part.workload {
            Workload::Styled | Workload::Budget => schemas(Kind::StyledSchema),
            Workload::Automata => Jobs::Same(workloads::large_automata(maskbench, vocabulary)?),
            Workload::Regexes => Jobs::Same(workloads::regexes(vocabulary)?),
            Workload::Grammars => Jobs::Same(workloads::grammars(vocabulary)?),
            Workload::Languages => Jobs::Same(workloads::languages(vocabulary)),
            Workload::Tools => Jobs::Tools(tools::jobs(Family::Json, maskbench, vocabulary)?),
            Workload::XmlTools => Jobs::Tools(tools::jobs(Family::Xml, maskbench, vocabulary)?),
            _ => schemas(Kind::Schema),
        })
    }

    /// Writes what a contestant would read in this part, as one file for each form of its jobs.
    pub fn dump(&mut self, part: Part) -> Result<()> {
        let forms = match self.jobs(part)? {
            Jobs::Same(jobs) => vec![("", jobs)],
            Jobs::Tools(jobs) => {
                vec![("-tags", jobs.structural_tags), ("-composed", jobs.compositions), ("-lark", jobs.grammars)]
            }
        };
        for (form, jobs) in forms.iter().filter(|form| !form.1.is_empty()) {
            let mut lines = self.loaded[&part.model].tokens.clone() + "\n";
            for job in jobs {
                lines.extend([&serde_json::to_string(job)?, "\n"]);
            }
            let path = self.out.join(format!("{}{form}.{}.jsonl", name_of(&part.workload), name_of(&part.model)));
            std::fs::write(&path, lines)?;
            println!("{}", path.display());
        }
        Ok(())
    }

    pub fn run(&mut self, part: Part) -> Result<Section> {
        if part.workload == Workload::Scale {
            let mut command = Command::new(std::env::current_exe()?);
            let output = command.args(["--scale", &part.to_string()]).stderr(Stdio::inherit()).output()?;
            return Ok(serde_json::from_slice(&output.stdout)?);
        }
        let jobs = self.jobs(part)?;
        let loaded = self.loaded.get_mut(&part.model).ok_or("the vocabulary is not loaded")?;
        if let (Workload::Budget, Jobs::Same(jobs)) = (part.workload, &jobs) {
            return Ok(Section { text: budget::report(&loaded.vocabulary, jobs)?, targets: Vec::new() });
        }
        let mut entrants = entrants(self.contestants, part.workload, &jobs);
        if entrants.is_empty() {
            return Err(format!("none of the contestants takes part in {part}").into());
        }
        let track = Track { tokens: &loaded.tokens, case_time: part.workload.case_time() };
        track.race(&mut entrants)?;

        let mut text = match &jobs {
            Jobs::Same(_) if part.workload == Workload::Wasm => table::means(&entrants),
            Jobs::Same(_) => table::times(&entrants) + &table::by_case(&entrants),
            Jobs::Tools(jobs) => jobs.table(&entrants, loaded.mask_copy),
        };
        text += &format!("\nCopying one mask takes {} µs.\n", rounded(loaded.mask_copy));
        text.extend(find(&entrants, Role::Warmed).map(|warmed| table::warming(warmed, find(&entrants, Role::Glrmask))));
        if part.workload.has_slowest_step() {
            text += slowest::HEADING;
            for entrant in &entrants {
                if let Some(steps) = slowest::find(entrant, &track, self.repeats)? {
                    text += &slowest::row(entrant, &steps);
                    loaded.slowest.push((entrant.contestant.role, steps[1].clone()));
                }
            }
        }
        if (part.workload, part.model) == (Workload::Maskbench, Model::Llama3) {
            let plotted = [Role::Railmask, Role::Llguidance, Role::Glrmask].map(|role| find(&entrants, role));
            std::fs::write(
                self.out.join("latency.svg"),
                plot::percentiles(&Vec::from_iter(plotted.into_iter().flatten()))?,
            )?;
        }
        let targets = match part.workload {
            Workload::Maskbench if part.model != Model::Mistral => targets::schemas(&entrants, loaded.mask_copy),
            Workload::Regexes | Workload::Grammars | Workload::Languages => targets::patterns(&entrants),
            Workload::Wasm => targets::webassembly(&entrants),
            _ => Vec::new(),
        };
        Ok(Section { text, targets })
    }

    /// The targets for the slowest step of all races so far, on each vocabulary.
    pub fn slowest_steps(&self) -> impl Iterator<Item = (Model, Vec<Target>)> {
        self.loaded.iter().filter_map(|(&model, loaded)| {
            let of = |role| {
                let steps = loaded.slowest.iter().filter(|step| step.0 == role).map(|step| &step.1);
                steps.max_by(|a, b| a.time.total_cmp(&b.time))
            };
            Some((model, targets::slowest(of(Role::Railmask)?, of(Role::Llguidance), loaded.mask_copy)))
        })
    }
}

fn entrants<'a>(contestants: &'a [Contestant], workload: Workload, jobs: &'a Jobs) -> Vec<Entrant<'a>> {
    let mut entrants = Vec::new();
    for contestant in workload.roles().iter().filter_map(|&role| contestants.iter().find(|it| it.role == role)) {
        let in_form = |form, jobs| Entrant { form: Some(form), ..Entrant::new(contestant, jobs, 1) };
        match (jobs, contestant.role) {
            (Jobs::Same(jobs), Role::Xgrammar) if workload == Workload::Maskbench => {
                entrants.push(Entrant::new(contestant, jobs, XGRAMMAR_STRIDE));
            }
            (Jobs::Same(jobs), _) => entrants.push(Entrant::new(contestant, jobs, 1)),
            (Jobs::Tools(jobs), Role::Llguidance) => entrants.push(in_form("Lark", &jobs.grammars)),
            (Jobs::Tools(jobs), role) => {
                entrants.push(in_form("structural tag", &jobs.structural_tags));
                entrants
                    .extend((role != Role::Xgrammar).then(|| in_form("the runner's composition", &jobs.compositions)));
            }
        }
    }
    entrants
}
