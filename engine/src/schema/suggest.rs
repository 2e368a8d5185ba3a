//! Finds the known name that a misspelt one was meant to be, for a "did you mean…?".

/// A comparison takes the square of a name's length, so [`closest`] looks at this much of each name.
const MAX_COMPARED_CHARS: usize = 80;
/// [`closest`] compares at most this many names, so that an error comes quickly.
const MAX_CANDIDATES: usize = 20_000;

/// The candidate whose name is a near miss of `word`. Case, hyphens and underscores do not count.
pub(crate) fn nearest<'a, T>(word: &str, candidates: impl IntoIterator<Item = (&'a str, T)>) -> Option<T> {
    let plain = |word: &str| word.replace(['-', '_'], "").to_lowercase();
    let word = plain(word);
    let allowed = [0, 0, 0, 0, 1, 1, 1, 1].get(word.len()).copied().unwrap_or(2);
    let close = candidates.into_iter().filter_map(|(name, candidate)| {
        let name = plain(name);
        let distance = (name.len().abs_diff(word.len()) <= allowed && word.len() < 100)
            .then(|| strsim::osa_distance(&word, &name))?;
        (distance <= allowed).then_some((distance, candidate))
    });
    close.min_by_key(|candidate| candidate.0).map(|candidate| candidate.1)
}

/// The candidate whose name is most like `word`, however unlike that is.
pub(super) fn closest<'a, T>(word: &str, candidates: impl IntoIterator<Item = (&'a str, T)>) -> Option<T> {
    let plain = |word: &str| word.chars().take(MAX_COMPARED_CHARS).collect::<String>().to_lowercase();
    let word = plain(word);
    let relative_distance = |name: &str| {
        let name = plain(name);
        // By the share of characters that differ, or a short name would be near to everything.
        1_000 * strsim::osa_distance(&word, &name) / word.chars().count().max(name.chars().count()).max(1)
    };
    candidates
        .into_iter()
        .take(MAX_CANDIDATES)
        .min_by_key(|candidate| relative_distance(candidate.0))
        .map(|candidate| candidate.1)
}
