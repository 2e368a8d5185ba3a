//! How likely a guess is to be right, by what it rests on.
//!
//! Each sequence starts from the same estimates and corrects them by online logistic regression. A guess is scored
//! against the output whether or not it was verified, so a sequence on which drafts miss learns that at no cost.

use railmask_engine::TokenId;

use super::lookup::Match;

/// How far one outcome moves the log odds of a guess like it, over all its features together.
const LEARNING_RATE: f32 = 0.6;
/// The share of its way back to the first estimate that the draft model's hit rate goes with each draft. Only running
/// that model shows its hit rate, so one that has fallen too low to run it must recover by itself.
const RECOVERY_RATE: f32 = 0.02;

/// What a guess rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Basis {
    /// The constraint forces the token, and the request has it sampled all the same.
    Forced,
    /// The constraint forces its text, but a longer token could span that.
    ForcedText,
    /// It is the colon or comma that the constraint expects.
    Punctuation,
    /// It is the comma after a number, which may go on.
    AfterNumber,
    /// It ends a value that has been copied as far as the constraint allows.
    ValueEnd,
    /// It is whitespace that is usual, or that the output has in another kind of place.
    Spacing,
    /// The output has been laid out with it in such a place.
    Habit,
    /// An earlier value started with it.
    ValueStart,
    /// It followed the same text before.
    Copy(Match),
    /// The draft model gave it this probability among the allowed tokens.
    Model(f32),
}

/// A token that may come next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Guess {
    pub token: TokenId,
    pub basis: Basis,
}

/// What a guess has or has not. Its log odds are the sum of the weights of those that it has.
#[derive(Clone, Copy)]
enum Feature {
    Forced,
    ForcedText,
    Punctuation,
    AfterNumber,
    ValueEnd,
    Spacing,
    Habit,
    ValueStart,
    Copy,
    /// The match has at least 4, 8, 16 and 32 bytes.
    Match4,
    Match8,
    Match16,
    Match32,
    Contested,
    Repeated,
    Quote,
    InsideWord,
    CopiedPunctuation,
    EndsPhrase,
    Model,
    /// The draft model gave the token a probability of at least 0.4, 0.7 and 0.9.
    Likely,
    Likelier,
    Likeliest,
    /// A guess of the draft model that has yet to be made.
    NextOfModel,
}

/// The weights that a sequence starts with, in the order of [`Feature`].
#[rustfmt::skip]
const FIRST_WEIGHTS: [f32; Feature::NextOfModel as usize + 1] = [
    3.0, 0.6, 2.4, -0.6, 2.2, 1.6, 3.2, -2.4,
    -1.2, 0.45, 0.55, 0.5, 1.3, -1.7, 0.8, 1.6, 1.2, 1.1, -1.5,
    -0.8, 1.0, 0.9, 1.5, 1.1,
];

impl Basis {
    fn features(self) -> Vec<Feature> {
        let those_of = |all: &[(bool, Feature)]| all.iter().filter(|it| it.0).map(|it| it.1).collect();
        match self {
            Self::Forced => vec![Feature::Forced],
            Self::ForcedText => vec![Feature::ForcedText],
            Self::Punctuation => vec![Feature::Punctuation],
            Self::AfterNumber => vec![Feature::AfterNumber],
            Self::ValueEnd => vec![Feature::ValueEnd],
            Self::Spacing => vec![Feature::Spacing],
            Self::Habit => vec![Feature::Habit],
            Self::ValueStart => vec![Feature::ValueStart],
            Self::Copy(found) => those_of(&[
                (true, Feature::Copy),
                (found.len >= 4, Feature::Match4),
                (found.len >= 8, Feature::Match8),
                (found.len >= 16, Feature::Match16),
                (found.len >= 32, Feature::Match32),
                (found.is_contested, Feature::Contested),
                (found.is_repeated, Feature::Repeated),
                (found.is_quote, Feature::Quote),
                (found.is_inside_word, Feature::InsideWord),
                (found.is_punctuation, Feature::CopiedPunctuation),
                (found.ends_phrase, Feature::EndsPhrase),
            ]),
            Self::Model(probability) => those_of(&[
                (true, Feature::Model),
                (probability >= 0.4, Feature::Likely),
                (probability >= 0.7, Feature::Likelier),
                (probability >= 0.9, Feature::Likeliest),
            ]),
        }
    }
}

pub(super) struct Acceptance {
    weights: [f32; FIRST_WEIGHTS.len()],
}

impl Acceptance {
    pub fn new() -> Self {
        Self { weights: FIRST_WEIGHTS }
    }

    fn predict(&self, features: &[Feature]) -> f32 {
        let log_odds: f32 = features.iter().map(|&feature| self.weights[feature as usize]).sum();
        1.0 / (1.0 + (-log_odds).exp())
    }

    fn learn(&mut self, features: &[Feature], was_right: bool) {
        let change = LEARNING_RATE * (f32::from(was_right) - self.predict(features)) / features.len() as f32;
        features.iter().for_each(|&feature| self.weights[feature as usize] += change);
    }

    /// The chance that a guess is right.
    pub fn chance(&self, basis: Basis) -> f32 {
        self.predict(&basis.features())
    }

    /// The chance that the draft model's next guess will be right.
    pub fn model_chance(&self) -> f32 {
        self.predict(&[Feature::NextOfModel])
    }

    pub fn record(&mut self, basis: Basis, was_right: bool) {
        self.learn(&basis.features(), was_right);
        if let Basis::Model(_) = basis {
            self.learn(&[Feature::NextOfModel], was_right);
        }
    }

    pub fn recover(&mut self) {
        let index = Feature::NextOfModel as usize;
        self.weights[index] += RECOVERY_RATE * (FIRST_WEIGHTS[index] - self.weights[index]).max(0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_follow_the_hit_rate_of_their_own_basis() {
        let mut acceptance = Acceptance::new();
        let untried = acceptance.chance(Basis::Habit);
        for round in 0..60 {
            acceptance.record(Basis::Model(0.95), round % 4 == 1);
            acceptance.record(Basis::AfterNumber, true);
        }
        assert!(
            [acceptance.chance(Basis::Model(0.95)), acceptance.model_chance()]
                .iter()
                .all(|it| (it - 0.25).abs() < 0.08)
        );
        assert!(acceptance.chance(Basis::AfterNumber) > 0.95);
        assert_eq!(acceptance.chance(Basis::Habit), untried);
        (0..200).for_each(|_| acceptance.recover());
        assert!(acceptance.model_chance() > 0.7);
    }
}
