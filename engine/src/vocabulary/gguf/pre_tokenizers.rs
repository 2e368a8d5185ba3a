//! A GGUF file does not hold the patterns that cut text into words, only a name for them: `tokenizer.ggml.pre`.
//!
//! They affect which of several spellings `tokenize` picks, and never a mask.

use crate::vocabulary::tokenizer::GPT2_WORDS;

const CONTRACTION: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const LEAD: &str = r"[^\r\n\p{L}\p{N}]?";
const SPACES: &str = r"\s*[\r\n]+|\s+(?!\S)|\s+";
const DIGIT: &str = r"\p{N}";
const THREE_DIGITS: &str = r"\p{N}{1,3}";
const THOUSANDS: &str = r"\d{1,3}(?=(?:\d{3})*\b)";
const LINES: &str = r"[^\n]+|\n+";
const HAN_AND_KANA: &str = r"[\u4E00-\u9FA5\u3040-\u30FF]+";
const BLOOM_WORDS: &str = r" ?[^(\s|.,!?…。，、।۔،)]+";
const DEEPSEEK_SCRIPTS: &str = r"[\u0800-\u9FA5\uAC00-\uD7FF]+";

/// The patterns, each applied to the pieces that the one before has left. An unknown name gets Llama 3's, from which
/// most newer ones differ only in how they group digits.
pub(super) fn patterns(name: &str) -> Vec<String> {
    let list = |patterns: &[&str]| patterns.iter().map(|&pattern| pattern.to_owned()).collect();
    match name {
        "" | "default" => list(&[r"[\p{P}$+<=>^~|]+", GPT2_WORDS, r"\p{N}+", "[0-9]{3}"]),
        "falcon" => list(&[r"[\p{P}$+<=>^~|`]+", GPT2_WORDS, "[0-9]{3}"]),
        "gpt-2" | "phi-2" | "mpt" | "olmo" | "jais" | "trillion" | "granite-docling" | "exaone4" | "gigachat"
        | "a.x-4.0" | "mellum" | "modern-bert" | "roberta-bpe" | "jina-es" | "jina-de" | "jina-v1-en"
        | "jina-v2-es" | "jina-v2-de" | "jina-v2-code" => list(&[GPT2_WORDS]),
        "smollm" | "starcoder" | "refact" | "command-r" | "codeshell" | "exaone" | "minerva-7b" | "mellum2" => {
            list(&[DIGIT, GPT2_WORDS])
        }
        "chameleon" => list(&[r"[\t\n]|    |  ", DIGIT, r"[\p{P}[:punct:]]", GPT2_WORDS]),
        "bloom" | "poro-chat" | "gpt3-finnish" => list(&[BLOOM_WORDS]),
        "viking" => list(&[BLOOM_WORDS, DIGIT]),

        "qwen2" | "deepseek-r1-qwen" | "kormo" | "f2llmv2" | "megrez" | "stablelm2" | "hunyuan" | "solar-open"
        | "grok-2" | "bailingmoe" | "bailingmoe2" | "llada-moe" => list(&[&plain_words(DIGIT)]),
        "qwen35" => list(&[&words(r"[\p{L}\p{M}]+", DIGIT, r"[^\s\p{L}\p{M}\p{N}]+[\r\n]*")]),
        "seed-coder" => list(&[&words(r"\p{L}+", DIGIT, r"[^\s\p{L}\p{N}]+")]),
        "exaone-moe" => list(&[&words(r"(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+", DIGIT, r"[^\s\p{L}\p{N}]+[\r\n/]?")]),
        "ufakzeka" => list(&[&plain_words(DIGIT)[CONTRACTION.len() + 1..]]),
        "laguna" => list(&[LINES, &plain_words(DIGIT)]),
        "minicpm5" => list(&[THREE_DIGITS, &plain_words(r"\p{N}+")]),
        "jais-2" => {
            let runs = [512, 256, 128, 64, 32, 16, 8, 4].map(|length| format!(r"\s{{{length}}}(?!\S)|")).concat();
            list(&[&plain_words(THREE_DIGITS).replace(r"\s+(?!\S)|\s+", &(runs + r"\s{1,2}(?!\S)|\s"))])
        }

        "tekken" => list(&[&cased_words(false, DIGIT, "/")]),
        "gpt-4o" | "llama4" | "kanana2" | "talkie" | "minimax-m2" | "granite-embed-multi-97m" => {
            list(&[&cased_words(true, THREE_DIGITS, "/")])
        }
        "tiny_aya" | "cohere2moe" => list(&[THOUSANDS, &cased_words(true, THREE_DIGITS, "/")]),
        "kimi-k2" => {
            let others = cased_words(true, THREE_DIGITS, "").replace(r"\p{Lo}\p{M}]", r"\p{Lo}\p{M}--\p{Han}]");
            list(&[&format!(r"\p{{Han}}+|{others}")])
        }
        "youtu" => list(&[
            &format!(
                r"[\uAC00-\uD7A3\u3131-\u318E]+|[！…“”‘’—：；，\u3001-\u303F\uFE30-\uFE4F]+|[\u3105-\u312F]+|{HAN_AND_KANA}"
            ),
            &cased_words(true, DIGIT, "/"),
        ]),

        "deepseek-llm" => list(&[
            r"[\r\n]",
            r"\s?\p{LC}+",
            r"\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+",
            r"\s+$",
            DEEPSEEK_SCRIPTS,
            r"\p{N}+",
        ]),
        "deepseek-coder" => list(&[r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_SCRIPTS, DIGIT]),
        "deepseek-v3" | "hunyuan-dense" | "joyai-llm" | "hy_v4" => {
            list(&[THREE_DIGITS, HAN_AND_KANA, &deepseek_words(&format!(r"[\r\n]*|{SPACES}"))])
        }
        "spark2_5" => list(&[THREE_DIGITS, HAN_AND_KANA, &deepseek_words(r"|[\r\n]|\s+(?!\S)|\s+"), DIGIT]),
        "afmoe" => list(&[
            r"\p{N}+",
            THOUSANDS,
            r"[\p{Han}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u3040-\u30FF\uFF65-\uFF9F]+",
            &deepseek_words(&format!(r"[\r\n]*|{SPACES}")),
        ]),

        "superbpe" => list(&[r"\p{N}+", THOUSANDS]),
        "whitespace" => list(&[r"\S+"]),
        _ if marks_spaces(name) => list(&[LINES]),
        _ => list(&[&plain_words(THREE_DIGITS)]),
    }
}

/// Whether the pieces are written as in SentencePiece, although the file's tokenizer model is BPE.
pub(super) fn marks_spaces(name: &str) -> bool {
    matches!(name, "gemma4" | "granite-embed-multi-311m" | "mmbert" | "sarvam-moe")
}

/// Whether a word that is a token is taken whole, even if no merges lead to it.
pub(super) fn takes_whole_words(name: &str) -> bool {
    #[rustfmt::skip]
    const NAMES: &[&str] = &[
        "llama3", "llama-v3", "llama-bpe", "falcon3", "falcon-h1", "pixtral", "midm-2.0", "lfm2", "jina-v5-nano",
        "minicpm5", "youtu", "glm4", "glm5", "tekken", "granite-embed-multi-97m",
    ];
    NAMES.contains(&name)
}

/// A pattern like GPT-4's, in which a run of letters takes one space or symbol before it. The arguments are the
/// patterns for a run of letters, of digits and of symbols.
fn words(letters: &str, digits: &str, symbols: &str) -> String {
    format!("{CONTRACTION}|{LEAD}{letters}|{digits}| ?{symbols}|{SPACES}")
}

fn plain_words(digits: &str) -> String {
    words(r"\p{L}+", digits, r"[^\s\p{L}\p{N}]+[\r\n]*")
}

/// A pattern like GPT-4o's, in which a capital after a small letter starts a new word.
fn cased_words(contractions: bool, digits: &str, after_symbols: &str) -> String {
    let (upper, lower) = (r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]");
    let end = if contractions { format!("{CONTRACTION}?") } else { String::new() };
    let symbols = format!(r" ?[^\s\p{{L}}\p{{N}}]+[\r\n{after_symbols}]*");
    format!("{LEAD}{upper}*{lower}+{end}|{LEAD}{upper}+{lower}*{end}|{digits}|{symbols}|{SPACES}")
}

fn deepseek_words(rest: &str) -> String {
    String::from(r"[[:punct:]][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+") + rest
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::ops::Range;

    use regex_automata::Input;
    use regex_automata::nfa::thompson::pikevm::PikeVM;
    use regex_automata::util::syntax;

    use super::patterns;
    use crate::vocabulary::tokenizer::SplitRegex;

    /// The matches by `regex-automata`, which has no lookahead. In these patterns a lookahead ends its alternative, so
    /// it can be matched as a group that is then cut off.
    fn reference_matches(pattern: &str, text: &str) -> Vec<Range<usize>> {
        let pattern = pattern.replace(r"(?!\S)", r"(?=\s|\z)").replace("(?=", "(");
        let regex = PikeVM::builder().syntax(syntax::Config::new().multi_line(true)).build(&pattern).unwrap();
        let (mut cache, mut groups, mut from) = (regex.create_cache(), regex.create_captures(), 0);
        let next = || {
            regex.search(&mut cache, &Input::new(text).range(from..), &mut groups);
            let whole = groups.get_group(0)?;
            from = groups.iter().skip(1).flatten().next().map_or(whole.end, |lookahead| lookahead.start);
            Some(whole.start..from)
        };
        std::iter::from_fn(next).collect()
    }

    /// This also shows that each compiles. One that did not would be left out in silence.
    #[test]
    fn every_pattern_matches_as_in_regex_automata() {
        let names = "default falcon gpt-2 smollm chameleon bloom viking qwen2 qwen35 seed-coder exaone-moe ufakzeka \
            laguna minicpm5 jais-2 tekken gpt-4o tiny_aya kimi-k2 youtu deepseek-llm deepseek-coder deepseek-v3 \
            spark2_5 afmoe superbpe whitespace gemma4 llama3";
        let fragments =
            " |     |\t|\n|\r\n|\u{A0}|a|HTTPServer|'s|'LL|7|1234567|٣|²|.|\": /|$`|e\u{301}|ǅ|漢字|かな|한|。|ภา|🌵";
        let pairs = fragments.split('|').flat_map(|first| fragments.split('|').flat_map(move |second| [first, second]));
        let text: String = pairs.chain(["  "]).collect();
        for pattern in BTreeSet::from_iter(names.split(' ').flat_map(patterns)) {
            let found = Vec::from_iter(SplitRegex::new(&pattern).expect(&pattern).matches(&text));
            assert!(!found.is_empty() && found == reference_matches(&pattern, &text), "{pattern}");
        }
    }
}
