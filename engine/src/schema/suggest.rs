//! "Did you mean…?"

/// The candidate whose name is a near miss of `word`. Case, hyphens and underscores do not count.
pub(super) fn nearest<'a, T>(word: &str, candidates: impl IntoIterator<Item = (&'a str, T)>) -> Option<T> {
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
