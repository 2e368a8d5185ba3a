//! One constraint on two vocabularies.

use railmask_protocol::Token;
use serde::{Deserialize, Serialize};

use super::{Inspector, Output, Question, Scene, Search};

/// How many of the allowed tokens a side lists.
const LISTED: usize = 24;

/// What do the two vocabularies make of the same output, and of the same place in it?
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Compare {
    /// The output before the selected step.
    pub scene: Scene,
    pub whole: Output,
    /// The second vocabulary's hash, so that the question changes when that does.
    pub second: String,
}

/// What one vocabulary makes of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    /// The whole output.
    pub tokens: Vec<Token>,
    pub mask: Vec<u32>,
    pub allowed: usize,
    /// The first of the allowed tokens.
    pub listed: Vec<Token>,
}

impl Question for Compare {
    const NAME: &'static str = "compare";
    /// One side can fail alone: a vocabulary may have no token for some byte.
    type Answer = Vec<Result<Side, String>>;

    fn answer(self, inspector: &mut Inspector) -> Result<Self::Answer, String> {
        let side = |inspector: &mut Inspector| {
            let tokens = inspector.ids(&self.whole)?.into_iter().map(|id| inspector.token(id)).collect();
            let search = Search { scene: self.scene.clone(), text: String::new(), allowed: true, limit: LISTED };
            let found = search.answer(inspector)?;
            Ok(Side { tokens, mask: inspector.mask(&self.scene)?, allowed: found.total, listed: found.tokens })
        };
        Ok(vec![side(inspector), side(inspector.second()?)])
    }
}
