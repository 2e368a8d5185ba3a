//! The token trie of a value's options, and the probabilities on it.
//!
//! Each option has one path, as the tokenizer cuts its text. Its *endings* hang off that path: every allowed token that
//! writes all that is left of the option and ends it, such as `"`, `",` and `"}`. Its probability is the sum over them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use railmask_engine::{GuideError, TokenId, TokenKind};

use super::list::{Label, Terminator};
use super::{OptionFinder, OptionProbabilities};
use crate::sampling::{BadLogits, Sampler, log_total};

/// The options of one value, to be scored.
pub struct OptionTree {
    value_index: usize,
    names: Vec<String>,
    /// Each comes after its parent. The first is the root, which stands for the output so far.
    nodes: Vec<Node>,
    endings: Vec<Ending>,
    probes: Vec<Probe>,
}

#[derive(Default)]
struct Node {
    parent: usize,
    token: TokenId,
    children: Vec<usize>,
    /// Of its token, after those of its ancestors.
    logprob: f64,
}

struct Ending {
    option: usize,
    node: usize,
    /// Its token goes on into the next value, and so would decide that one unscored.
    runs_on: bool,
    fits_budget: bool,
}

/// Tokens for the model to read after the output so far.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The tokens.
    pub tokens: Vec<TokenId>,
    /// The logits after each of the last tokens are for [`OptionTree::read`], with these nodes. Those after the earlier
    /// tokens come from another probe.
    pub nodes: Vec<usize>,
}

/// The option that was picked.
pub struct Picked {
    /// Its tokens, with the one that ends it.
    pub tokens: Vec<TokenId>,
    /// Whether a budget ruled out the first pick.
    pub is_steered: bool,
}

impl OptionFinder {
    /// The tree of options with these paths. `None` if the guide does not allow one of them.
    pub(super) fn build_tree(
        &mut self,
        value_index: usize,
        labels: Vec<Label>,
        paths: &[Vec<TokenId>],
    ) -> Result<Option<OptionTree>, GuideError> {
        let (names, endings, probes) = (labels.iter().map(|it| it.name.clone()).collect(), Vec::new(), Vec::new());
        let mut tree = OptionTree { value_index, names, nodes: vec![Node::default()], endings, probes };
        let (mut allowed_after, vocabulary) = (HashMap::new(), self.vocabulary.clone());
        // Longest first, so that a path that is the start of another needs no probe of its own.
        let mut options = Vec::from_iter(0..labels.len());
        options.sort_by_key(|&option| std::cmp::Reverse(paths[option].len()));
        for option in options {
            let (label, path) = (&labels[option], &paths[option]);
            let (mut node, mut rest, mut new_nodes) = (0, &label.rest[..], Vec::new());
            for depth in 0..=path.len() {
                if let Entry::Vacant(unknown) = allowed_after.entry(node) {
                    let allowed = self.after(&path[..depth], |finder| finder.allowed(usize::MAX))?;
                    let Some(allowed) = allowed.flatten() else { return Ok(None) };
                    unknown.insert(allowed);
                    new_nodes.extend((node > 0).then_some(node));
                }
                for &token in &allowed_after[&node] {
                    let beyond = match vocabulary.kind(token) {
                        Some(TokenKind::Ordinary) => {
                            let beyond = vocabulary.bytes(token).and_then(|bytes| bytes.strip_prefix(rest));
                            beyond.filter(|beyond| beyond.first().is_some_and(|&next| ends(label, next, &labels)))
                        }
                        _ => rest.is_empty().then_some(&[][..]),
                    };
                    if let Some(beyond) = beyond {
                        let runs_on = self.choices.is_none()
                            && beyond.iter().any(|byte| !byte.is_ascii_whitespace() && !b"\",:[]{}".contains(byte));
                        let node = tree.child(node, token);
                        tree.endings.push(Ending { option, node, runs_on, fits_budget: true });
                    }
                }
                if let Some(&token) = path.get(depth) {
                    node = tree.child(node, token);
                    rest = &rest[vocabulary.bytes(token).map_or(0, <[u8]>::len)..];
                }
            }
            tree.probes.extend((!new_nodes.is_empty()).then(|| Probe { tokens: path.clone(), nodes: new_nodes }));
        }
        Ok(Some(tree))
    }
}

/// Whether the byte `next`, after the text of `label`, ends it.
fn ends(label: &Label, next: u8, labels: &[Label]) -> bool {
    let goes_on = |other: &Label| other.rest.strip_prefix(&*label.rest).is_some_and(|more| more.first() == Some(&next));
    match label.terminator {
        Terminator::Quote => next == b'"',
        Terminator::Delimiter => !next.is_ascii_alphanumeric() && next != b'.',
        Terminator::EndOfChoice => !labels.iter().any(goes_on),
    }
}

impl OptionTree {
    /// The node of the output so far, whose logits the host has already.
    pub const ROOT: usize = 0;

    fn child(&mut self, parent: usize, token: TokenId) -> usize {
        let known = self.nodes[parent].children.iter().copied().find(|&child| self.nodes[child].token == token);
        known.unwrap_or_else(|| {
            let child = self.nodes.len();
            self.nodes[parent].children.push(child);
            self.nodes.push(Node { parent, token, children: Vec::new(), logprob: f64::NEG_INFINITY });
            child
        })
    }

    /// The nodes from this one up to the root, which is left out.
    fn ancestry(&self, node: usize) -> impl Iterator<Item = &Node> {
        let indices = std::iter::successors(Some(node), |&node| Some(self.nodes[node].parent));
        indices.take_while(|&node| node != Self::ROOT).map(|node| &self.nodes[node])
    }

    fn tokens(&self, node: usize) -> Vec<TokenId> {
        let mut tokens = Vec::from_iter(self.ancestry(node).map(|node| node.token));
        tokens.reverse();
        tokens
    }

    /// What the model has to read. The probes depend only on the output so far, so all can go into one batch.
    pub fn probes(&self) -> &[Probe] {
        &self.probes
    }

    /// Asks which ways to write an option keep to the budgets. The others are scored too, but never picked.
    pub fn apply_budget(&mut self, mut fits: impl FnMut(&[TokenId]) -> bool) {
        for index in 0..self.endings.len() {
            self.endings[index].fits_budget = fits(&self.tokens(self.endings[index].node));
        }
    }

    /// Takes what it needs of the logits after a node.
    pub fn read(&mut self, node: usize, logits: &[f32]) -> Result<(), BadLogits> {
        let total = log_total(logits)?;
        for child in self.nodes[node].children.clone() {
            self.nodes[child].logprob = f64::from(logits[self.nodes[child].token as usize]) - total;
        }
        Ok(())
    }

    /// The log probability of each ending, with `bias` added for each of its tokens.
    fn ending_logprobs(&self, bias: impl Fn(TokenId) -> f64) -> Vec<f64> {
        let mut totals = vec![0.0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            totals[index] = totals[node.parent] + node.logprob + bias(node.token);
        }
        self.endings.iter().map(|ending| totals[ending.node]).collect()
    }

    /// The logarithm of each option's sum over its endings.
    fn option_logprobs(&self, ending_logprobs: &[f64]) -> Vec<f64> {
        let mut sums = vec![f64::NEG_INFINITY; self.names.len()];
        for (ending, &logprob) in self.endings.iter().zip(ending_logprobs) {
            sums[ending.option] = log_add(sums[ending.option], logprob);
        }
        sums
    }

    /// The probabilities, once every node has been read. `None` if the model gives none to any option.
    pub fn probabilities(&self) -> Option<OptionProbabilities> {
        let logprobs = self.option_logprobs(&self.ending_logprobs(|_| 0.0));
        let total = logprobs.iter().copied().reduce(log_add).filter(|total| total.is_finite())?;
        let mut options = Vec::from_iter(self.names.iter().cloned().zip(logprobs.iter().map(|it| (it - total).exp())));
        options.sort_by(|a, b| b.1.total_cmp(&a.1));
        Some(OptionProbabilities { value_index: self.value_index, options })
    }

    /// Samples an option, and then one of its endings, as the sampler would a token at this step. The bias of each token
    /// counts, and the penalties do not. `None` if no option that has any probability fits the budget.
    pub fn pick(&self, sampler: &Sampler, step: usize) -> Option<Picked> {
        let biases = sampler.biases();
        let logprobs = self.ending_logprobs(|token| biases.get(&token).map_or(0.0, |&bias| bias.into()));
        let only = |keep: &dyn Fn(&Ending) -> bool| {
            let kept = |(ending, &logprob)| if keep(ending) { logprob } else { f64::NEG_INFINITY };
            Vec::from_iter(self.endings.iter().zip(&logprobs).map(kept))
        };
        let pick_among = |keep: &dyn Fn(&Ending) -> bool| {
            let option = sampler.choose(&self.option_logprobs(&only(keep)), step, 1)?;
            let endings = only(&|ending| keep(ending) && ending.option == option && !ending.runs_on);
            Some(&self.endings[sampler.choose(&endings, step, 2)?])
        };
        let first = pick_among(&|_| true)?;
        let ending = if first.fits_budget { first } else { pick_among(&|ending| ending.fits_budget)? };
        Some(Picked { tokens: self.tokens(ending.node), is_steered: !first.fits_budget })
    }
}

/// `ln(e^a + e^b)`.
fn log_add(a: f64, b: f64) -> f64 {
    let (low, high) = (a.min(b), a.max(b));
    if low == f64::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
}
