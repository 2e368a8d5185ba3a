//! The machine for a regex under the exact style, held against the dense DFA of `regex-automata`.
//!
//! The two share a parser and nothing else: the reference is a subset construction over bytes, and ours takes
//! derivatives over characters. The test walks their product. In each pair of states, both must agree on whether the
//! text may end and on which of the 256 bytes can still lead to a match. So they have the same language, and ours has
//! no dead end.
//!
//! The reference has no lookaround and no Unicode `\b`. `tests/conformance` covers those.

use std::collections::{BTreeSet, VecDeque};
use std::io::{BufRead, BufReader};

use fastrand::Rng;
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::{primitives::StateID, start};
use regex_automata::{Anchored, MatchKind};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::Machine;
use crate::automata::decode::Decoder;
use crate::automata::dfa::UNBOUNDED;
use crate::automata::reader::ReaderState;
use crate::{CompileErrorKind, Constraint, Guide, Source, Style, TokenKind, Vocabulary};

/// The reference's limit on memory, which keeps the time of building it short.
const MAX_REFERENCE_BYTES: usize = 1 << 20;

/// The reference DFA, without the states from which nothing is accepted.
struct Reference {
    /// `None` if no text matches.
    start: Option<StateID>,
    /// For each state, the target of each byte.
    transitions: FxHashMap<StateID, [Option<StateID>; 256]>,
    accepting: FxHashSet<StateID>,
}

impl Reference {
    /// `None` if `regex-automata` does not support the regex, or finds it too large.
    fn new(regex: &str) -> Option<Self> {
        // The default, leftmost-first, would drop `ab` from `a|ab`.
        let config = dense::Config::new().match_kind(MatchKind::All).start_kind(StartKind::Anchored);
        let config = config.dfa_size_limit(Some(MAX_REFERENCE_BYTES)).determinize_size_limit(Some(MAX_REFERENCE_BYTES));
        let dfa = dense::Builder::new().configure(config).build(regex).ok()?;
        let start = dfa.start_state(&start::Config::new().anchored(Anchored::Yes)).unwrap();
        let (mut transitions, mut predecessors) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        let mut pending = vec![start];
        while let Some(state) = pending.pop() {
            transitions.entry(state).or_insert_with(|| {
                let row: [StateID; 256] = std::array::from_fn(|byte| dfa.next_state(state, byte as u8));
                for run in row.chunk_by(|a, b| a == b) {
                    predecessors.entry(run[0]).or_default().push(state);
                    pending.push(run[0]);
                }
                row.map(Some)
            });
        }
        // A match shows one transition late, so a state accepts if the end of input leads to a match state.
        let accepting: FxHashSet<_> =
            transitions.keys().copied().filter(|&state| dfa.is_match_state(dfa.next_eoi_state(state))).collect();
        // The DFA is not minimal, so its dead state is not the only one from which nothing is accepted.
        let (mut viable, mut pending) = (FxHashSet::default(), Vec::from_iter(accepting.iter().copied()));
        while let Some(state) = pending.pop() {
            viable.insert(state);
            pending.extend(predecessors.remove(&state).unwrap_or_default());
        }
        for target in transitions.values_mut().flatten() {
            *target = target.filter(|target| viable.contains(target));
        }
        Some(Self { start: viable.contains(&start).then_some(start), transitions, accepting })
    }
}

/// Which of the bytes in the middle of a character a walk follows. Our state holds the bits read so far, so `.` alone
/// has 17,000 states.
#[derive(Clone, Copy, PartialEq)]
enum Coverage {
    /// All of them, which proves the languages equal.
    Complete,
    /// The first and the last of each range that the reference treats alike.
    RangeEnds,
}

/// What came of comparing a regex.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    SameLanguage,
    BothEmpty,
    NoReference,
}

/// Panics, with a shortest text that shows it, if our machine and the reference differ.
fn compare(regex: &str, coverage: Coverage) -> Outcome {
    let Some(reference) = Reference::new(regex) else { return Outcome::NoReference };
    let compiled = Constraint::compile(&Source::Regex(regex.into()), &Style::exact());
    let Some(start) = reference.start else {
        assert_eq!(compiled.err().map(|error| error.kind()), Some(CompileErrorKind::Unsatisfiable), "{regex}");
        return Outcome::BothEmpty;
    };
    let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
    let vocabulary = Vocabulary::new(bytes.chain([(b"</s>".to_vec(), TokenKind::End)])).unwrap();
    let guide = Guide::new(&compiled.unwrap_or_else(|error| panic!("{regex}: {error}")), &vocabulary).unwrap();
    let Machine::Text(lexeme, _) = &*guide.machine else { panic!("{regex} is not compiled to an automaton") };
    let reader = lexeme.reader();

    let mut seen = FxHashSet::from_iter([(ReaderState::default(), start)]);
    let mut pending = VecDeque::from([(ReaderState::default(), start, Vec::new())]);
    while let Some((ours, theirs, text)) = pending.pop_front() {
        let (shown, row) = (text.escape_ascii(), &reference.transitions[&theirs]);
        assert_eq!(reader.accepts(ours), reference.accepting.contains(&theirs), "{regex}: the end after \"{shown}\"");
        for (byte, &target) in (0..=255).zip(row) {
            let next = reader.step(ours, byte);
            assert_eq!(next.is_some(), target.is_some(), "{regex}: the byte {byte:#x} after \"{shown}\"");
            let Some(mut pair) = next.zip(target) else { continue };
            // The length counts on for ever. Without a greatest length, all that reach the least are the same state.
            if reader.automaton.max == UNBOUNDED {
                pair.0.at.length = pair.0.at.length.min(reader.automaton.min);
            }
            let is_inside_range = || row[usize::from(byte) - 1..][..3] == [target; 3];
            let is_skipped = coverage == Coverage::RangeEnds && pair.0.decoder != Decoder::Idle && is_inside_range();
            if !is_skipped && seen.insert(pair) {
                pending.push_back((pair.0, pair.1, [&text[..], &[byte]].concat()));
            }
        }
    }
    Outcome::SameLanguage
}

#[test]
fn chosen_regexes_have_the_language_of_the_reference_dfa() {
    let regexes = [
        // Preference between alternatives does not change a language.
        r"",
        r"a|ab|abc",
        r"a*?b??(?U:c+)",
        r"(a*)*(|b)+",
        r"(a|b)*a(a|b){6}",
        // The edges of UTF-8's lengths, and the surrogates.
        r"(?s).",
        r".\n?",
        r"[\x7F\x80\u07FF\u0800\uFFFF\x{10000}\x{10FFFF}]{2}",
        r"[\uD7FF-\uE000]+",
        r"[^\x00-\uD7FE\uE001-\x{10FFFF}]",
        r"é|è🌵|🌶é",
        // Classes and case folding.
        r"\w\W",
        r"\d+\s\D",
        r"\p{Greek}\P{L}",
        r"[\pL&&[^\p{Lu}]--a-f][a-m~~h-z][[:punct:]]",
        r"(?i)ks[ßσ]ǆ",
        r"(?i-u)k\w\d\s",
        // Counts that go into the length register, and those that cannot.
        r"[aé🌵]{8,20}",
        r"x(ab|éc){9,12}yz",
        r"(abc){8,}",
        r"a{7}b{8}",
        r"a{0,10}b{0,10}",
        r"(a{2,3}){8,9}",
        r"(a{3}){0,8}|b",
        r"(ab|c){10}",
        r"(a?){9}",
        r"[a-f0-9]{8}(-[a-f0-9]{4}){3}-[a-f0-9]{12}",
        // Assertions, which leave prefixes that can be read but not finished.
        r"a$b|ac",
        r"(^a|b)*(c$|d)*",
        r"(?m)([a\n]|^b|c$)*",
        r"(?mR)([a\r\n]|^b|c$)*",
        r"(?mR)\r$\n|\r^\n|x",
        r"([aé ]|(?-u:\b)b|c(?-u:\B))*",
        r"([aé ]|(?-u:\b{start})b|-(?-u:\b{end})|c(?-u:\b{end}))*",
        r"([a ]|(?-u:\b{start-half})[b-]|[c+](?-u:\b{end-half}))*",
        r"([a ](?-u:\b)){9,12}",
        r"(?-u:\b)[a ]{8,11}(?-u:\B)",
        r"a[^\s\S]|b",
        // What people write.
        r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?",
        r#""([^"\\\x00-\x1F]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*""#,
        r"((25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])",
        r"(?x) [a-z0-9._%+-]+ @ [a-z0-9.-]+ \. [a-z]{2,}  # an address",
    ];
    for regex in regexes {
        assert_eq!(compare(regex, Coverage::Complete), Outcome::SameLanguage, "{regex}");
    }
    for regex in [r"a^b", r"[a&&b]", r"a(?-u:\b)b", r"(a(?-u:\b)){8,}", r"(?m)a$b"] {
        assert_eq!(compare(regex, Coverage::Complete), Outcome::BothEmpty, "{regex}");
    }
}

fn random_regex(rng: &mut Rng, depth: u32) -> String {
    let characters = ["a", "b", "ab", " ", r"\n", "é", "🌵", "[ab]", "[a-é]", "[^a]", ".", r"\s", "(?i:k)", ""];
    let assertions = ["^", "$", "(?m:^)", "(?m:$)", r"(?-u:\b)", r"(?-u:\B)"];
    // The larger counts go into the length register where they can.
    let repeats = ["*", "+", "?", "*?", "{2}", "{1,3}", "{2,}", "{0,9}", "{8,11}", "{9}", "{8,}"];
    let part = |rng: &mut Rng| random_regex(rng, depth - 1);
    match rng.u32(if depth == 0 { 0..6 } else { 5..16 }) {
        0 => rng.choice(assertions).unwrap().into(),
        1..6 => rng.choice(characters).unwrap().into(),
        6..10 => part(rng) + &part(rng),
        10..13 => format!("(?:{}|{})", part(rng), part(rng)),
        _ => format!("(?:{}){}", part(rng), rng.choice(repeats).unwrap()),
    }
}

#[test]
fn generated_regexes_have_the_language_of_the_reference_dfa() {
    let regexes = (0..1000).map(|seed| random_regex(&mut Rng::with_seed(seed), 1 + seed as u32 % 4));
    let outcomes = Vec::from_iter(regexes.map(|regex| compare(&regex, Coverage::RangeEnds)));
    let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count();
    let (same, empty) = (count(Outcome::SameLanguage), count(Outcome::BothEmpty));
    assert!(same > 900 && empty > 10, "{same} and {empty}");
}

/// Adds the value of each `pattern` in a schema.
fn collect_patterns(schema: &Value, patterns: &mut BTreeSet<String>) {
    patterns.extend(schema["pattern"].as_str().map(String::from));
    let members = schema.as_object().into_iter().flat_map(|members| members.values());
    members.chain(schema.as_array().into_iter().flatten()).for_each(|child| collect_patterns(child, patterns));
}

#[test]
fn the_patterns_of_maskbench_have_the_language_of_the_reference_dfa() {
    let Some(path) = railmask_test_data::find("cases/maskbench.jsonl.gz") else { return };
    let lines = BufReader::new(flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())).lines();
    let mut patterns = BTreeSet::new();
    for line in lines.map(Result::unwrap).filter(|line| line.contains("\"pattern\"")) {
        collect_patterns(&serde_json::from_str::<Value>(&line).unwrap()["schema"], &mut patterns);
    }
    // A JavaScript literal that was pasted with its slashes has an error message of its own.
    patterns.retain(|regex| !regex.starts_with("/^") && !regex.contains("$/"));
    let compared = patterns.iter().filter(|regex| compare(regex, Coverage::RangeEnds) != Outcome::NoReference).count();
    assert!(compared * 10 > patterns.len() * 9 && compared > 100, "{compared} of {}", patterns.len());
}
