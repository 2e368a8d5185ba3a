//! What the name of a GGUF file says: its quant, and which part of a split model it is.

/// `x-00001-of-00003.gguf` gives the stem `x` and 3 parts; `x.gguf` gives `x` alone.
pub(crate) fn stem_and_part_count(file: &str) -> (&str, Option<u32>) {
    let stem = file.strip_suffix(".gguf").unwrap_or(file);
    let is_number = |word: &str| word.len() == 5 && word.bytes().all(|byte| byte.is_ascii_digit());
    match stem.rsplitn(4, '-').collect::<Vec<_>>()[..] {
        [count, "of", part, stem] if is_number(count) && is_number(part) => (stem, count.parse().ok()),
        _ => (stem, None),
    }
}

/// The file that holds part `number` of `count`, counted from 1.
pub(crate) fn part_file(stem: &str, number: u32, count: u32) -> String {
    format!("{stem}-{number:05}-of-{count:05}.gguf")
}

/// Whether `quant` stands whole in the name: `Q4_K` is not in `Q4_K_M`, nor `F16` in `BF16`.
pub(crate) fn has_quant(stem: &str, quant: &str) -> bool {
    let (stem, quant) = (stem.to_ascii_uppercase(), quant.to_ascii_uppercase());
    stem.match_indices(&quant).any(|(at, _)| {
        let (before, after) = (&stem[..at], &stem[at + quant.len()..]);
        (before.is_empty() || before.ends_with(['-', '.', '_', '/']))
            && (after.is_empty() || after.starts_with(['-', '.', '/']))
    })
}
