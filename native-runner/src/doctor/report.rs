//! What `doctor` found, as JSON for a bug report and as text.

use std::fmt;

use indicatif::HumanBytes;
use railmask_protocol::ModelInfo;
use serde::Serialize;

use crate::device::hardware::{self, Device, Kind};
use crate::device::probe::TOLERANCE;
use crate::model::llama;

/// The findings of `railmask doctor`. It never holds the text of the user's prompt.
#[derive(Serialize)]
pub(crate) struct Report {
    #[serde(flatten)]
    machine: Machine,
    pub(super) model: Option<ModelInfo>,
    pub(super) checks: Vec<Check>,
    pub(super) trials: Vec<Trial>,
    tolerance: f64,
    pub(super) verdict: Verdict,
    pub(super) advice: &'static str,
}

impl Report {
    pub fn new(machine: Machine) -> Self {
        let (checks, trials) = (Vec::new(), Vec::new());
        Self { machine, model: None, checks, trials, tolerance: TOLERANCE, verdict: Verdict::Ok, advice: "" }
    }

    /// The verdict in words, unless all is well.
    pub fn fault(&self) -> Option<&'static str> {
        match self.verdict {
            Verdict::Ok => None,
            Verdict::BrokenDevice => Some("the device is broken"),
            Verdict::BrokenModel => Some("the model is broken"),
        }
    }
}

/// The build, and what it runs on.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Machine {
    version: &'static str,
    llama_cpp: String,
    platform: String,
    backends: Vec<&'static str>,
    devices: Vec<Device>,
    cpu_features: Vec<String>,
    hints: Vec<String>,
}

impl Machine {
    pub fn describe(gpu_hint: Option<String>) -> Self {
        let page = crate::page::missing().map(|why| format!("this build has no playground: {why}"));
        Self {
            version: env!("CARGO_PKG_VERSION"),
            llama_cpp: llama::version(),
            platform: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            backends: hardware::backends(),
            devices: hardware::devices(),
            cpu_features: hardware::cpu_features(),
            hints: gpu_hint.into_iter().chain(page).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Ok,
    BrokenDevice,
    BrokenModel,
}

#[derive(Serialize)]
pub(super) struct Check {
    pub name: &'static str,
    pub outcome: Outcome,
    detail: String,
}

impl Check {
    pub fn new(name: &'static str, outcome: Outcome, detail: String) -> Self {
        Self { name, outcome, detail }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Ok,
    Warning,
    Failed,
}

/// One prompt, on the CPU and on the GPU if there is one.
#[derive(Serialize)]
pub(super) struct Trial {
    pub prompt: &'static str,
    pub tokens: usize,
    pub cpu: Measurement,
    pub gpu: Option<Measurement>,
    /// The difference between the CPU's and the GPU's logits, if both are usable.
    pub difference: Option<f64>,
}

#[derive(Serialize)]
pub(super) struct Measurement {
    pub fault: Option<String>,
    pub prompt_tokens_per_second: Option<f64>,
    pub decode_tokens_per_second: Option<f64>,
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "railmask {} on {}, llama.cpp {}", self.version, self.platform, self.llama_cpp)?;
        writeln!(f, "back ends     {}", self.backends.join(", "))?;
        writeln!(f, "CPU features  {}", self.cpu_features.join(" "))?;
        for device in &self.devices {
            let (free, total) = (HumanBytes(device.memory_free), HumanBytes(device.memory_total));
            // llama.cpp takes all of the main memory to be free.
            let memory = if device.kind == Kind::Cpu { total.to_string() } else { format!("{free} free of {total}") };
            writeln!(f, "device        {}: {}, {memory}", device.name, device.description.trim())?;
        }
        self.hints.iter().try_for_each(|hint| writeln!(f, "note          {hint}"))
    }
}

/// The findings, without the machine: that is shown first, in case a driver ends the process.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn row(f: &mut fmt::Formatter<'_>, outcome: Outcome, name: &str, detail: &str) -> fmt::Result {
            let outcome = match outcome {
                Outcome::Ok => "ok",
                Outcome::Warning => "warning",
                Outcome::Failed => "FAILED",
            };
            writeln!(f, "{outcome:<8} {name:<14} {}", detail.replace('\n', &format!("\n{:24}", "")))
        }
        if let Some(model) = &self.model {
            writeln!(f, "{}", model.name)?;
        }
        self.checks.iter().try_for_each(|check| row(f, check.outcome, check.name, &check.detail))?;
        for trial in &self.trials {
            writeln!(f, "\nthe {} prompt, {} tokens", trial.prompt, trial.tokens)?;
            for (name, measured) in [("CPU", &trial.cpu)].into_iter().chain(trial.gpu.iter().map(|gpu| ("GPU", gpu))) {
                match (measured.prompt_tokens_per_second, measured.decode_tokens_per_second) {
                    (Some(prompt), Some(decode)) => {
                        row(f, Outcome::Ok, name, &format!("reads {prompt:.1} tokens/s, decodes {decode:.1} tokens/s"))?
                    }
                    _ => row(f, Outcome::Failed, name, measured.fault.as_deref().unwrap_or_default())?,
                }
            }
            if let Some(difference) = trial.difference {
                let outcome = if difference <= TOLERANCE { Outcome::Ok } else { Outcome::Failed };
                row(
                    f,
                    outcome,
                    "logits",
                    &format!("differ by {difference:.3} of their spread; {TOLERANCE} is allowed"),
                )?;
            }
        }
        write!(f, "\nVerdict: {}. {}", self.fault().unwrap_or("all is well"), self.advice)
    }
}
