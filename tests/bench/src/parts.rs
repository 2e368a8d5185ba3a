//! The parts of the benchmark, and who takes part in each.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;

use crate::contestants::{Role, name_of, parse_name};
use crate::data::Model;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    Maskbench,
    Styled,
    Automata,
    Regexes,
    Grammars,
    Languages,
    Tools,
    XmlTools,
    Wasm,
    Scale,
    Budget,
    Binding,
    Packages,
}

impl Workload {
    fn title(self) -> &'static str {
        match self {
            Self::Maskbench => "MaskBench",
            Self::Styled => "MaskBench in the default style",
            Self::Automata => "`format: regex` and Unicode classes",
            Self::Regexes => "Regexes",
            Self::Grammars => "The example grammars",
            Self::Languages => "C and JavaScript",
            Self::Tools => "Tool calls in JSON",
            Self::XmlTools => "Tool calls in XML",
            Self::Wasm => "MaskBench in Chromium",
            Self::Scale => "Size and scale",
            Self::Budget => "A budget",
            Self::Binding => "MaskBench from Python and from Rust",
            Self::Packages => "MaskBench through the Python packages",
        }
    }

    /// Who takes part, of the contestants that are given.
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Styled | Self::Scale | Self::Budget => &[Role::Railmask],
            Self::Wasm => &[Role::Railmask, Role::Playground, Role::Npm],
            Self::Binding => &[Role::Railmask, Role::Python],
            Self::Packages => &[Role::Python, Role::Llguidance, Role::Xgrammar],
            Self::Tools => &[Role::Railmask, Role::Warmed, Role::Llguidance, Role::Xgrammar],
            Self::XmlTools => &[Role::Railmask, Role::Warmed, Role::Xgrammar],
            _ => &[Role::Railmask, Role::Warmed, Role::Llguidance, Role::Glrmask, Role::Xgrammar],
        }
    }

    /// Whether its steps count for the slowest of all.
    pub fn has_slowest_step(self) -> bool {
        !matches!(self, Self::Styled | Self::Wasm | Self::Scale | Self::Budget | Self::Binding | Self::Packages)
    }

    /// The most that a contestant may take for one case.
    pub fn case_time(self) -> Duration {
        Duration::from_secs(if matches!(self, Self::Languages | Self::Tools | Self::XmlTools) { 60 } else { 10 })
    }
}

/// A workload on a vocabulary, written `WORKLOAD[@MODEL][/STRIDE]`.
#[derive(Clone, Copy)]
pub struct Part {
    pub workload: Workload,
    pub model: Model,
    /// Of MaskBench, it takes one case in so many.
    pub stride: usize,
}

impl Part {
    pub fn title(&self) -> String {
        format!("{}, {}", self.workload.title(), self.model.title())
    }
}

impl FromStr for Part {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, stride) = text.split_once('/').unwrap_or((text, "1"));
        let (workload, model) = text.split_once('@').unwrap_or((text, "llama3"));
        let stride = stride.parse().ok().filter(|&stride| stride > 0).ok_or("a stride is a number above 0")?;
        Ok(Self { workload: parse_name(workload)?, model: parse_name(model)?, stride })
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}/{}", name_of(&self.workload), name_of(&self.model), self.stride)
    }
}
