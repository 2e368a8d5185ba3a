//! The engine has a small tokenizer of its own. These tests hold it equal to Hugging Face's `tokenizers`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

use flate2::read::GzDecoder;
use railmask_engine::{TokenKind, Vocabulary};
use railmask_test_data::find as data;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The texts of MaskBench: every tenth, or all under `RAILMASK_ALL_TEXTS=1`.
static MASKBENCH: LazyLock<Vec<String>> = LazyLock::new(|| {
    let Some(path) = data("cases/maskbench.jsonl.gz") else { return Vec::new() };
    let mut texts = Vec::new();
    for line in BufReader::new(GzDecoder::new(fs::File::open(path).unwrap())).lines() {
        let case: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let listed = ["accept", "reject"].iter().filter_map(|key| case[key].as_array()).flatten();
        texts.extend(listed.map(|text| text.as_str().unwrap().to_owned()));
    }
    let stride = if std::env::var_os("RAILMASK_ALL_TEXTS").is_some() { 1 } else { 10 };
    texts.into_iter().step_by(stride).collect()
});

/// Seeded jumbles of fragments at which pre-tokenizers and merges have edges.
fn awkward_texts() -> Vec<String> {
    #[rustfmt::skip]
    const FRAGMENTS: &[&str] = &[
        " ", " ", "  ", "        ", "\t", "\n", "\r\n", "\n\n", "\u{A0}", "\u{85}", "\u{2028}", "\u{3000}", "\u{200B}",
        "\u{FEFF}", "\0", "\u{1F}", "\u{7F}", "a", "the", "The", "HTTPServer", "camelCase", "'s", "'LL", "'ſ", "n't", "’",
        "0", "12", "1234567", "٣٤٥", "²", "Ⅷ", "½", ".", "...", "\"", "\": \"", "\",", "{\"", "}", "/", "//", "_", "-", "$",
        "`", "\\", "é", "e\u{301}", "\u{301}", "ß", "İ", "ǅ", "ʰ", "Ġ", "Привет", "漢字", "かな", "カナー", "한글", "。", "ภาษา",
        "हिन्दी", "مرحبا", "🌵", "👩‍👩‍👧", "🇳🇴", "𝔘", "\u{FFFD}", "\u{10FFFF}", "aaaaaaa", "====", "<s>", "</s>", "<0x41>",
        "<|eot_id|>", "<think>", "<thinking>", "<think", "</think>",
    ];
    let mut state = 0x2545_F491_4F6C_DD1D_u64;
    let mut below = move |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    let jumbles = (0..4000).map(|_| (0..=below(9)).map(|_| FRAGMENTS[below(FRAGMENTS.len())]).collect());
    jumbles.chain([" ", "a", "7", "\n", "漢"].map(|unit| unit.repeat(3000))).collect()
}

/// `tokenizers`, less the steps that change the text.
fn reference(file: &Value) -> Tokenizer {
    fn keep_text(step: &mut Value) {
        for key in ["normalizers", "pretokenizers"] {
            if let Some(steps) = step.get_mut(key).and_then(Value::as_array_mut) {
                steps.retain(|step| step["type"] != "Prepend" && step["type"] != "WhitespaceSplit");
                steps.iter_mut().for_each(keep_text);
            }
        }
        match step["type"].as_str() {
            Some("Precompiled" | "NFC") => *step = json!({"type": "Sequence", "normalizers": []}),
            Some("Metaspace") => {
                let split = step["split"] != false;
                *step = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never", "split": split});
            }
            _ => {}
        }
    }
    let mut file = file.clone();
    keep_text(&mut file["normalizer"]);
    keep_text(&mut file["pre_tokenizer"]);
    let mut tokenizer = Tokenizer::from_bytes(file.to_string()).unwrap();
    tokenizer.set_encode_special_tokens(true);
    tokenizer
}

fn check(name: &str, vocabulary: &Vocabulary, reference: &Tokenizer, texts: &[String]) {
    let mut compared = 0;
    for text in texts {
        let encoding = reference.encode_fast(text.as_str(), false).unwrap();
        let expected = encoding.get_ids();
        let spelling: Vec<u8> = expected.iter().flat_map(|&token| vocabulary.bytes(token).unwrap()).copied().collect();
        let is_text = expected.iter().all(|&token| vocabulary.kind(token) == Some(TokenKind::Ordinary));
        // The reference drops what a vocabulary cannot spell, or writes an unknown token for it.
        if is_text && spelling == text.as_bytes() {
            assert_eq!(vocabulary.tokenize(text.as_bytes()).unwrap(), expected, "{name}: {text:?}");
            compared += 1;
        }
    }
    eprintln!("{name}: equal on {compared} of {} texts", texts.len());
    assert!(compared * 2 > texts.len(), "{name}: the reference spells only {compared} texts");
}

fn check_file(name: &str, file: &Value, texts: &[String]) {
    check(name, &Vocabulary::from_tokenizer_json(file.to_string().as_bytes()).unwrap(), &reference(file), texts);
}

fn all_texts() -> Vec<String> {
    [awkward_texts(), MASKBENCH.clone()].concat()
}

#[test]
fn every_real_vocabulary_tokenises_as_its_tokenizer_does() {
    let Some(folder) = data("vocab") else { return };
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| path.to_string_lossy().ends_with(".tokenizer.json")).collect();
    assert!(!paths.is_empty());
    for path in paths {
        check_file(&path.to_string_lossy(), &read_json(&path), &all_texts());
    }
}

#[test]
fn a_gguf_vocabulary_agrees_with_its_tokenizer_json() {
    let (Some(gguf), Some(json)) = (data("vocab/mistral.vocab.gguf"), data("vocab/mistral.tokenizer.json")) else {
        return;
    };
    let vocabulary = Vocabulary::from_gguf(&fs::read(gguf).unwrap()).unwrap();
    assert_eq!(
        vocabulary.fingerprint(),
        Vocabulary::from_tokenizer_json(&fs::read(&json).unwrap()).unwrap().fingerprint()
    );
    // The files disagree about runs of spaces: their tokens all have one score, but their merges are ranked.
    let texts: Vec<_> = all_texts().into_iter().filter(|text| !text.contains("   ")).collect();
    check("mistral.vocab.gguf", &vocabulary, &reference(&read_json(&json)), &texts);
}

/// Llama 3's first tokens, under the pre-tokenizers of other models.
#[test]
fn other_pre_tokenizers_cut_at_the_same_places() {
    const KEPT: u64 = 20_000;
    let Some(path) = data("vocab/llama3.tokenizer.json") else { return };
    let mut file = read_json(&path);
    let mut pieces = file["model"]["vocab"].as_object().unwrap().clone();
    pieces.retain(|_, id| id.as_u64().unwrap() < KEPT);
    file["model"]["merges"].as_array_mut().unwrap().retain(|merge| {
        let (left, right) = (merge[0].as_str().unwrap(), merge[1].as_str().unwrap());
        [left, right, &format!("{left}{right}")].iter().all(|piece| pieces.contains_key(*piece))
    });
    file["model"]["vocab"] = pieces.into();
    file["model"]["ignore_merges"] = false.into();
    let added = ["<think>", "</think>", "<thinking>", "<think"].into_iter().zip(KEPT..).map(|(content, id)| {
        json!({"id": id, "content": content, "special": false, "normalized": false,
               "single_word": false, "lstrip": false, "rstrip": false})
    });
    file["added_tokens"] = added.collect();

    let bytes = |use_regex| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": use_regex});
    let split = |regex: &str, behavior: &str| json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": false});
    let isolate = |regex: &str| split(regex, "Isolated");
    let cased = concat!(
        r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
        r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
        r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    );
    let possessive =
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+";
    let pipelines = [
        ("GPT-2", vec![bytes(true)]),
        ("single digits", vec![json!({"type": "Digits", "individual_digits": true}), bytes(true)]),
        ("runs of digits", vec![json!({"type": "Digits", "individual_digits": false}), bytes(false)]),
        ("punctuation", vec![json!({"type": "Punctuation", "behavior": "Contiguous"}), bytes(true)]),
        ("cased words", vec![isolate(cased), bytes(false)]),
        ("possessive repeats", vec![isolate(possessive), bytes(false)]),
        ("thousands", vec![isolate(r"[0-9]{1,3}(?=(?:[0-9]{3})*\b)"), bytes(false)]),
        ("empty matches", vec![isolate(r"(?=([0-9]{3})+(?![0-9]))"), bytes(false)]),
        ("scripts", vec![isolate(r"[一-龥぀-ゟ゠-ヿ]+"), isolate(r"\s?\p{L}+?e|(?:\p{L}\p{M}*)+"), bytes(false)]),
        ("joined to the next", vec![split(r"\s", "MergedWithNext"), bytes(false)]),
        ("joined to the previous", vec![split(r"[e\s]", "MergedWithPrevious"), bytes(false)]),
    ];
    let mut texts = awkward_texts();
    texts.retain(|text| text.len() < 1000);
    for (name, steps) in pipelines {
        file["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": steps});
        check_file(name, &file, &texts);
    }
}

/// Mistral's pieces, scored by their ids.
#[test]
fn unigram_finds_the_same_best_spelling() {
    let Some(path) = data("vocab/mistral.tokenizer.json") else { return };
    let mut file = read_json(&path);
    let mut pieces: Vec<_> = file["model"]["vocab"].as_object().unwrap().iter().collect();
    pieces.sort_by_key(|(_, id)| id.as_u64());
    let scored: Value = pieces.iter().map(|(piece, id)| json!([piece, -(id.as_f64().unwrap() + 2.0).ln()])).collect();
    file["model"] = json!({"type": "Unigram", "unk_id": 0, "byte_fallback": true, "vocab": scored});
    file["normalizer"] = Value::Null;
    for split in [true, false] {
        file["pre_tokenizer"] =
            json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": split});
        check_file("Unigram", &file, &all_texts());
    }
}
