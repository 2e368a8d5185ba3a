//! Edit distance between names, for "did you mean" suggestions.

/// The edits that turn one name into the other. Case, spaces, hyphens and underscores do not count.
pub(crate) fn distance(typed: &str, known: &str) -> usize {
    /// The comparison takes quadratic time, and a text of this many characters is no name.
    const MAX_CHARS: usize = 100;
    let letters = |name: &str| -> String {
        name.chars().filter(|c| !" -_".contains(*c)).flat_map(char::to_lowercase).take(MAX_CHARS).collect()
    };
    strsim::osa_distance(&letters(typed), &letters(known))
}

/// Allows one edit, but none in a name of under five letters, where one edit makes another word: `step` for `stop`.
pub(crate) fn is_near(typed: &str, known: &str) -> bool {
    distance(typed, known) <= usize::from(known.chars().filter(|c| c.is_alphanumeric()).count() >= 5)
}
