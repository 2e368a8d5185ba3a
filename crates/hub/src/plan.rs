//! Which files of a repository a name stands for.

use std::collections::BTreeMap;

use crate::HubError;
use crate::companion::{Rank, rank};
use crate::gguf_name::{has_quant, part_file, stem_and_part_count};
use crate::name::RepoName;

/// Tried in this order when no quant is named. The first is the usual trade of size against quality.
const PREFERRED_QUANTS: [&str; 5] = ["Q4_K_M", "Q4_K_S", "Q5_K_M", "Q4_0", "Q8_0"];

/// What conversion reads besides the weights. It needs the first two.
const CONFIG_FILES: [&str; 5] =
    ["config.json", "tokenizer.json", "tokenizer_config.json", "generation_config.json", "chat_template.jinja"];

/// The paths of a repository's files, each with its size in bytes where that is known.
pub(crate) type Listing = BTreeMap<String, Option<u64>>;

#[derive(Debug, PartialEq)]
pub(crate) enum Plan {
    /// The parts of one model, in order; never empty.
    Gguf(Vec<String>),
    /// Safetensors to convert, and the small files that describe them.
    Convert { configs: Vec<String>, weights: Vec<String> },
}

impl Plan {
    pub fn new(name: &RepoName, listing: &Listing) -> Result<Self, HubError> {
        let (selector, ggufs) = (name.selector.as_deref(), ggufs(listing));
        let plan = match choose(selector, &ggufs) {
            Ok(gguf) => gguf.files(listing).map(Self::Gguf),
            Err(_) if ggufs.is_empty() => conversion(selector, listing),
            // Safetensors may have a draft head or a projector beside them, but no model as GGUF.
            Err(reason) if ggufs.iter().all(|gguf| gguf.rank == Rank::Companion) => {
                conversion(selector, listing).map_err(|_| reason)
            }
            Err(reason) => Err(reason),
        };
        plan.map_err(|reason| HubError::NoSuchFile { repo: name.repo.clone(), reason })
    }
}

fn conversion(selector: Option<&str>, listing: &Listing) -> Result<Plan, String> {
    let is_weights =
        |file: &&String| file.starts_with("model") && file.ends_with(".safetensors") && !file.contains('/');
    let weights: Vec<String> = listing.keys().filter(is_weights).cloned().collect();
    if weights.is_empty() {
        return Err("has neither GGUF files nor model.safetensors".into());
    }
    if let Some(selector) = selector.filter(|selector| !selector.eq_ignore_ascii_case("Q8_0")) {
        return Err(format!("has no GGUF files, and its safetensors convert to Q8_0 only, not to {selector}"));
    }
    if let Some(missing) = CONFIG_FILES[..2].iter().find(|&&needed| !listing.contains_key(needed)) {
        return Err(format!("has no GGUF files, and cannot be converted without {missing}"));
    }
    let configs = listing.keys().filter(|file| CONFIG_FILES.contains(&file.as_str())).cloned().collect();
    Ok(Plan::Convert { configs, weights })
}

/// A GGUF file, or all the parts of a split one.
struct Gguf<'a> {
    /// The path without `.gguf` and without a part number.
    stem: &'a str,
    /// `None` unless it is split.
    part_count: Option<u32>,
    size: Option<u64>,
    rank: Rank,
}

impl Gguf<'_> {
    fn files(&self, listing: &Listing) -> Result<Vec<String>, String> {
        let Some(count) = self.part_count else { return Ok(vec![format!("{}.gguf", self.stem)]) };
        (1..=count.max(1))
            .map(|number| part_file(self.stem, number, count))
            .map(|file| if listing.contains_key(&file) { Ok(file) } else { Err(format!("lacks the part {file}")) })
            .collect()
    }
}

/// The GGUFs of a repository, one for each stem. A whole file wins over a split copy of it.
fn ggufs(listing: &Listing) -> Vec<Gguf<'_>> {
    let mut sizes = BTreeMap::new();
    for (path, size) in listing.iter().filter(|(path, _)| path.ends_with(".gguf")) {
        let total = sizes.entry(stem_and_part_count(path)).or_insert(Some(0u64));
        *total = total.zip(*size).map(|(total, size)| total.saturating_add(size));
    }
    let gguf = |((stem, part_count), size)| Gguf { stem, part_count, size, rank: rank(stem) };
    let mut ggufs: Vec<Gguf> = sizes.into_iter().map(gguf).collect();
    ggufs.dedup_by_key(|gguf| gguf.stem);
    ggufs
}

/// The one GGUF that `selector` stands for. Only a file's name can select a companion.
fn choose<'a>(selector: Option<&str>, ggufs: &'a [Gguf<'a>]) -> Result<&'a Gguf<'a>, String> {
    let best_rank = ggufs.iter().map(|gguf| gguf.rank).min().filter(|&rank| rank != Rank::Companion);
    let (models, others): (Vec<&Gguf>, Vec<&Gguf>) = ggufs.iter().partition(|gguf| Some(gguf.rank) == best_rank);
    let found = match selector {
        Some(file) if file.ends_with(".gguf") => with_file_name(ggufs, file),
        Some(quant) => match with_quant(&models, quant) {
            found if found.is_empty() => with_quant(&models_by_size(&others, &models), quant),
            found => found,
        },
        None => (PREFERRED_QUANTS.into_iter().map(|quant| with_quant(&models, quant)))
            .find(|found| !found.is_empty())
            .unwrap_or_else(|| models.clone()),
    };
    let list = |heading: &str, ggufs: &[&Gguf]| match ggufs {
        [] => String::new(),
        _ => ggufs.iter().fold(heading.to_owned(), |text, gguf| text + "\n  " + gguf.stem + ".gguf"),
    };
    let others = || list("\nThese look like a model's companions, and are fetched only by their file name:", &others);
    match (&found[..], selector) {
        ([gguf], _) => Ok(gguf),
        ([], Some(selector)) => Err(format!("has no {selector}.{}{}", list(" It has:", &models), others())),
        ([], None) => Err(format!("has GGUF files, but none is a language model.{}", others())),
        _ => Err(list("has several files that fit; name one after a colon:", &found)),
    }
}

/// The GGUF at this path, or else those of this name in any folder.
fn with_file_name<'a>(ggufs: &'a [Gguf<'a>], file: &str) -> Vec<&'a Gguf<'a>> {
    let (stem, _) = stem_and_part_count(file);
    match ggufs.iter().find(|gguf| gguf.stem == stem) {
        Some(gguf) => vec![gguf],
        None => ggufs.iter().filter(|gguf| gguf.stem.rsplit('/').next() == Some(stem)).collect(),
    }
}

fn with_quant<'a>(ggufs: &[&'a Gguf<'a>], quant: &str) -> Vec<&'a Gguf<'a>> {
    let mut found: Vec<&Gguf> = ggufs.iter().copied().filter(|gguf| has_quant(gguf.stem, quant)).collect();
    // Of `x-Q4_K_M` and `x-UD-Q4_K_M`, the plain one is meant.
    let is_plain = |gguf: &&Gguf| !has_quant(gguf.stem, &format!("UD-{quant}"));
    if found.iter().any(is_plain) {
        found.retain(is_plain);
    }
    found
}

/// The files with an ambiguous name that are too large for companions: at least half the smallest of `models`.
fn models_by_size<'a>(ggufs: &[&'a Gguf<'a>], models: &[&Gguf]) -> Vec<&'a Gguf<'a>> {
    let Some(smallest) = models.iter().filter_map(|model| model.size).min() else { return Vec::new() };
    ggufs.iter().copied().filter(|gguf| gguf.rank == Rank::Ambiguous && gguf.size >= Some(smallest / 2)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan_for(selector: Option<&str>, listing: Listing) -> Result<Plan, String> {
        let name = RepoName { repo: "a/b".into(), selector: selector.map(Into::into) };
        Plan::new(&name, &listing).map_err(|error| error.to_string())
    }

    fn plan(selector: Option<&str>, files: &[&str]) -> Result<Plan, String> {
        plan_for(selector, files.iter().map(|&file| (file.into(), None)).collect())
    }

    #[track_caller]
    fn check(selector: Option<&str>, files: &[&str], expected: &[&str]) {
        assert_eq!(plan(selector, files), Ok(Plan::Gguf(expected.iter().map(|&file| file.into()).collect())));
    }

    #[test]
    fn a_quant_matches_whole_and_in_any_case() {
        let files = ["m-BF16.gguf", "m-F16.gguf", "mmproj-F16.gguf", "m-IQ4_K.gguf", "m.q4_k_m.gguf", "m-Q4_K.gguf"];
        check(Some("f16"), &files, &["m-F16.gguf"]);
        check(Some("Q4_K"), &files, &["m-Q4_K.gguf"]);
        check(None, &files, &["m.q4_k_m.gguf"]);
        check(Some("Q2_K"), &["m-Q2_K.gguf", "m-UD-Q2_K.gguf"], &["m-Q2_K.gguf"]);
        check(None, &["README.md", "only.gguf"], &["only.gguf"]);
    }

    /// Names that are never a model's.
    const COMPANIONS: [&str; 16] = [
        "eagle3-x-Q8_0.gguf",
        "EAGLE3-x-Q8_0.gguf",
        "mtp-x-Q8_0.gguf",
        "MTP_x.Q8_0.gguf",
        "dflash-x-Q8_0.gguf",
        "DFlash2-x-Q8_0.gguf",
        "dspark-x-Q8_0.gguf",
        "dflash.gguf",
        "MTP/x-Q8_0.gguf",
        "extras/eagle3-x/Q8_0.gguf",
        "Q8_0/dspark-x.gguf",
        "x.mmproj-Q8_0.gguf",
        "mmproj/Q8_0.gguf",
        "imatrix_x-Q8_0.gguf",
        "x-f16.imatrix.gguf",
        "imatrix/x.gguf",
    ];

    /// Names that are a model's only if the repository has nothing likelier.
    const DOUBTFUL: [&str; 9] = [
        "Qwen3.5-4B-MTP-Q8_0.gguf",
        "x-Q8_0-mtp.gguf",
        "x-Q8_0-imatrix.gguf",
        "x-LoRA-Q8_0.gguf",
        "x-eagle3-Q8_0.gguf",
        "x-DFlash2-Q8_0.gguf",
        "x-it-assistant-Q8_0.gguf",
        "draft/x-Q8_0.gguf",
        "Eagle-7B-Q8_0.gguf",
    ];

    #[test]
    fn a_companion_beside_a_model_is_fetched_only_by_its_file_name() {
        for companion in COMPANIONS.into_iter().chain(DOUBTFUL) {
            let files = [companion, "x-MXFP4.gguf"];
            check(None, &files, &["x-MXFP4.gguf"]);
            check(Some("Q8_0"), &[companion, "y-Q8_0.gguf"], &["y-Q8_0.gguf"]);
            assert!(plan(Some("Q8_0"), &files).unwrap_err().ends_with(&format!("file name:\n  {companion}")));
            check(Some(companion), &files, &[companion]);
            check(companion.rsplit('/').next(), &files, &[companion]);
        }
    }

    #[test]
    fn companions_alone_are_no_model() {
        for companion in COMPANIONS {
            assert!(plan(None, &[companion]).unwrap_err().contains("none is a language model"), "{companion}");
            let files = [companion, "config.json", "tokenizer.json", "model.safetensors"];
            assert!(matches!(plan(None, &files), Ok(Plan::Convert { .. })), "{companion}");
        }
    }

    #[test]
    fn a_model_may_have_a_companions_word_in_its_name() {
        for model in DOUBTFUL {
            let files = [&COMPANIONS[..], &[model]].concat();
            check(None, &files, &[model]);
            check(Some("Q8_0"), &files, &[model]);
        }
        check(None, &["x-IQ3_S-mtp.gguf", "x-DFlash-Q8_0.gguf"], &["x-IQ3_S-mtp.gguf"]);
        check(None, &["smtp-helper-Q4_0.gguf", "x-Q8_0.gguf"], &["smtp-helper-Q4_0.gguf"]);
    }

    #[test]
    fn size_tells_a_head_from_a_model_with_its_head_built_in() {
        let parts = ["x-MTP-Q4_0-00001-of-00002.gguf", "x-MTP-Q4_0-00002-of-00002.gguf"];
        let listing = |size| [("x-Q8_0.gguf", 1000), (parts[0], size), (parts[1], size)];
        let plan = |size| plan_for(Some("Q4_0"), listing(size).map(|(file, size)| (file.into(), Some(size))).into());
        assert_eq!(plan(300), Ok(Plan::Gguf(parts.map(String::from).into())));
        assert!(plan(30).unwrap_err().contains("has no Q4_0"));
    }

    #[test]
    fn split_files_come_together() {
        let parts = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"];
        for selector in ["Q8_0", "m-Q8_0.gguf", "m-Q8_0-00002-of-00002.gguf", parts[0]] {
            check(Some(selector), &[parts[1], parts[0], "m-Q4_0.gguf"], &parts);
        }
        check(None, &["m-00001-of-00002.gguf", "m-00002-of-00002.gguf", "m.gguf"], &["m.gguf"]);
        assert!(plan(None, &parts[..1]).unwrap_err().contains("lacks the part Q8_0/m-Q8_0-00002-of-00002.gguf"));
    }

    #[test]
    fn no_match_or_several_lists_the_choices() {
        let files = ["base-Q4_0.gguf", "chat-Q4_0.gguf"];
        for selector in [None, Some("Q4_0"), Some("Q9")] {
            assert!(plan(selector, &files).unwrap_err().ends_with("\n  base-Q4_0.gguf\n  chat-Q4_0.gguf"));
        }
    }

    #[test]
    fn safetensors_convert_to_q8_0_only() {
        let files = ["config.json", "tokenizer.json", "model.safetensors", "consolidated.safetensors"];
        let Ok(Plan::Convert { weights, .. }) = plan(Some("q8_0"), &files) else { panic!("not converted") };
        assert_eq!(weights, ["model.safetensors"]);
        assert!(plan(Some("Q4_0"), &files).unwrap_err().contains("Q8_0 only"));
        assert!(plan(None, &files[1..]).unwrap_err().contains("without config.json"));
    }
}
