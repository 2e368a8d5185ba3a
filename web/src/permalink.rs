//! The state of the page in a link's fragment, which no server sees: `#v1=`, then JSON, which `host/links.ts` packs.

use railmask_protocol::Trace;
use serde::{Deserialize, Serialize};

use crate::paths::without_odds;
use crate::setup::Setup;

/// What a permalink's fragment starts with.
pub const PREFIX: &str = "#v1=";

/// Longer links are cut by chat and mail programs, so beyond this the probabilities are left out.
pub const COMFORTABLE_LENGTH: usize = 32_000;

/// What a link holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shared {
    /// The document's name.
    pub name: String,
    pub setup: Setup,
    /// The selected path.
    pub trace: Option<Trace>,
    /// The selected step.
    pub step: usize,
    /// The name of the model that the sender's page ran.
    pub model: Option<String>,
    /// The name and the hash of the vocabulary that the sender chose.
    pub vocabulary: Option<(String, String)>,
}

impl Shared {
    /// Leaves the probabilities out, and returns whether there were any.
    pub fn drop_odds(&mut self) -> bool {
        let mut had_odds = false;
        for step in self.trace.iter_mut().flat_map(|trace| &mut trace.steps) {
            had_odds |= step.odds.is_some();
            *step = without_odds(step);
        }
        had_odds
    }
}
