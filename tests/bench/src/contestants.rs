//! Who can take part, and how each is named on the command line.

use std::str::FromStr;

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Role {
    Railmask,
    /// Railmask, which warms each constraint first. It has a process of its own, so that it fills no cache for the other.
    Warmed,
    Llguidance,
    Glrmask,
    Xgrammar,
    /// Railmask in WebAssembly, built as the playground is.
    Playground,
    /// Railmask in WebAssembly, built as the npm package is.
    Npm,
    /// Railmask's Python package.
    Python,
}

impl Role {
    pub const PEERS: [Self; 3] = [Self::Llguidance, Self::Glrmask, Self::Xgrammar];

    pub fn title(self) -> &'static str {
        match self {
            Self::Railmask => "Railmask",
            Self::Warmed => "Railmask after `warm`",
            Self::Llguidance => "llguidance",
            Self::Glrmask => "GLRMask",
            Self::Xgrammar => "XGrammar from Python",
            Self::Playground => "The playground's build",
            Self::Npm => "The npm package's build",
            Self::Python => "Railmask from Python",
        }
    }
}

/// A program that speaks the protocol of `bench-contestant`.
#[derive(Clone)]
pub struct Contestant {
    pub role: Role,
    pub command: Vec<String>,
}

impl FromStr for Contestant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (role, command) = text.split_once('=').ok_or("a contestant is given as ROLE=COMMAND")?;
        Ok(Self { role: parse_name(role)?, command: command.split(' ').map(str::to_owned).collect() })
    }
}

/// The value with this name, or else a message that lists the names.
pub fn parse_name<T: ValueEnum>(name: &str) -> Result<T, String> {
    T::from_str(name, true).map_err(|_| {
        let names: Vec<_> = T::value_variants().iter().map(name_of).collect();
        format!("`{name}` is none of {}", names.join(", "))
    })
}

pub fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
