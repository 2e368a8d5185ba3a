//! Case files: texts that a constraint must accept or reject, run token by token as a decoding loop would.
//!
//! The verdicts come from whole masks, never from the engine's byte-level check, so a case tests what a model meets.

mod file;
mod summary;

use std::fmt;
use std::time::Instant;

use railmask_decode::StyleOptions;
use railmask_engine::{CompileErrorKind, Constraint, Guide, Source, Style, TokenId, Vocabulary};
use serde::Serialize;

pub use file::CaseFileError;
pub use summary::Summary;

/// One constraint with its texts.
#[derive(Clone, Debug)]
pub struct Case {
    /// The case's name.
    pub id: String,
    /// The constraint. A schema keeps the text that it has in the file, so no number is rounded.
    pub source: Source,
    /// Whole texts that must match.
    pub accept: Vec<String>,
    /// Whole texts that must not match.
    pub reject: Vec<String>,
    /// Whether it runs in the exact style, whatever style is asked for.
    pub exact: bool,
    /// The style options that it runs with, whatever style is asked for.
    pub style: StyleOptions,
}

/// How a case went. Of several faults the greatest is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// All is as the case says.
    Pass,
    /// The constraint did not compile.
    Refused,
    /// A text that must match was masked.
    ValidRejected,
    /// A text that must not match got through.
    InvalidAccepted,
    /// A mask was empty, or a random walk could not finish.
    DeadEnd,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The result of a case, and one line of `railmask test --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// The case's name.
    pub id: String,
    /// How it went.
    pub status: Status,
    /// The first fault of that kind, in words.
    pub error: Option<String>,
    /// The time from the constraint's source text to the first filled mask, if there was one.
    pub first_mask_us: Option<f64>,
    /// The time of one `fill_mask` and one `advance`, for each token that was tried, the end token included.
    pub mask_us: Vec<f64>,
    /// The finished random walks.
    pub samples: Vec<String>,
}

impl Outcome {
    fn fault(&mut self, status: Status, error: impl FnOnce() -> String) {
        if status > self.status {
            (self.status, self.error) = (status, Some(error()));
        }
    }
}

impl Case {
    /// Compiles afresh, runs every text, and takes `samples` seeded random walks.
    pub fn run(&self, vocabulary: &Vocabulary, style: &Style, samples: u64) -> Outcome {
        let mut outcome = Outcome {
            id: self.id.clone(),
            status: Status::Pass,
            error: None,
            first_mask_us: None,
            mask_us: Vec::new(),
            samples: Vec::new(),
        };
        if let Err(error) = self.run_into(&mut outcome, vocabulary, style, samples) {
            outcome.fault(Status::Refused, || error.to_string());
        }
        outcome
    }

    fn run_into(
        &self,
        outcome: &mut Outcome,
        vocabulary: &Vocabulary,
        style: &Style,
        samples: u64,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let style = &self.style.clone().over(if self.exact { Style::exact() } else { style.clone() });
        let mut mask = vec![0; vocabulary.mask_words()];
        let expects_nothing = self.accept.is_empty() && !self.reject.is_empty();

        let started = Instant::now();
        let constraint = match Constraint::compile(&self.source, style) {
            Err(error) if error.kind() == CompileErrorKind::Unsatisfiable && expects_nothing => return Ok(()),
            compiled => compiled?,
        };
        let mut start = Guide::new(&constraint, vocabulary)?;
        start.fill_mask(&mut mask)?;
        outcome.first_mask_us = Some(micros(started));

        for (list, texts) in [("accept", &self.accept), ("reject", &self.reject)] {
            for (index, text) in texts.iter().enumerate() {
                let (status, reason) = match vocabulary.tokenize(text.as_bytes()) {
                    // What the vocabulary cannot spell, no model can write.
                    Err(error) if list == "accept" => (Status::ValidRejected, error.to_string()),
                    Err(_) => continue,
                    Ok(tokens) => match (follow(&start, vocabulary, &tokens, &mut mask, &mut outcome.mask_us), list) {
                        (Ok(()), "accept") | (Err(Stop::Masked(_)), "reject") => continue,
                        (Ok(()), _) => (Status::InvalidAccepted, format!("{:?} was accepted", tail(text.as_bytes()))),
                        (Err(stop @ Stop::Masked(_)), _) => {
                            let why = constraint.check(text.as_bytes()).err().map(|why| format!(": {why}"));
                            (Status::ValidRejected, stop.describe(vocabulary, &tokens) + &why.unwrap_or_default())
                        }
                        (Err(stop), _) => (Status::DeadEnd, stop.describe(vocabulary, &tokens)),
                    },
                };
                outcome.fault(status, || format!("{list}[{index}]: {reason}"));
            }
        }
        for seed in 0..samples {
            match walk(&start, vocabulary, seed) {
                Ok(text) => outcome.samples.push(text),
                Err(reason) => outcome.fault(Status::DeadEnd, || format!("sample {seed}: {reason}")),
            }
        }
        Ok(())
    }
}

/// The text of a random walk from `start`, each token of which has been looked up in its mask.
pub(crate) fn walk(start: &Guide, vocabulary: &Vocabulary, seed: u64) -> Result<String, String> {
    let tokens = start.clone().random_walk(seed).map_err(|error| format!("the walk cannot finish: {error}"))?;
    follow(start, vocabulary, &tokens, &mut vec![0; vocabulary.mask_words()], &mut Vec::new())
        .map_err(|stop| format!("the walk cannot finish: {}", stop.describe(vocabulary, &tokens)))?;
    String::from_utf8(spell(vocabulary, &tokens)).map_err(|error| format!("the walk is not text: {error}"))
}

/// Why a run of tokens got no further than the one with this index. The end token comes after the last.
enum Stop {
    Masked(usize),
    EmptyMask(usize),
    Inconsistent(usize),
}

impl Stop {
    fn describe(&self, vocabulary: &Vocabulary, tokens: &[TokenId]) -> String {
        let (Self::Masked(step) | Self::EmptyMask(step) | Self::Inconsistent(step)) = *self;
        let before = tail(&spell(vocabulary, &tokens[..step]));
        let token = match tokens.get(step) {
            Some(&token) => format!("the token {:?}", tail(&spell(vocabulary, &[token]))),
            None => "the end token".into(),
        };
        match self {
            Self::Masked(_) => format!("after {before:?}, {token} is masked"),
            Self::EmptyMask(_) => format!("after {before:?}, the mask is empty"),
            Self::Inconsistent(_) => format!("after {before:?}, {token} is in the mask but cannot be taken"),
        }
    }
}

/// Takes `tokens` and then an end token through the masks, and times each step.
fn follow(
    start: &Guide,
    vocabulary: &Vocabulary,
    tokens: &[TokenId],
    mask: &mut [u32],
    times: &mut Vec<f64>,
) -> Result<(), Stop> {
    let mut guide = start.clone();
    for (step, &token) in tokens.iter().chain(vocabulary.end_tokens().first()).enumerate() {
        let started = Instant::now();
        let filled = guide.fill_mask(mask).is_ok();
        let allowed = mask[token as usize / 32] >> (token % 32) & 1 == 1;
        let advanced = guide.advance(token).is_ok();
        times.push(micros(started));
        match (filled && allowed, advanced) {
            (true, true) => {}
            (true, false) => return Err(Stop::Inconsistent(step)),
            (false, _) if filled && mask.iter().any(|&word| word != 0) => return Err(Stop::Masked(step)),
            (false, _) => return Err(Stop::EmptyMask(step)),
        }
    }
    Ok(())
}

fn spell(vocabulary: &Vocabulary, tokens: &[TokenId]) -> Vec<u8> {
    tokens.iter().filter_map(|&token| vocabulary.bytes(token)).flatten().copied().collect()
}

/// The end of a text, short enough for a message.
fn tail(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    match text.char_indices().nth_back(60) {
        Some((at, _)) => format!("…{}", &text[at..]),
        None => text.into_owned(),
    }
}

fn micros(since: Instant) -> f64 {
    since.elapsed().as_nanos() as f64 / 1000.0
}
