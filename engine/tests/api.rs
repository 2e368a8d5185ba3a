//! The public API, written out as a user's code relies on it. A change that stops this from compiling breaks users.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::Range;
use std::str::FromStr;
use std::sync::atomic::AtomicBool;

use railmask_engine::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

type Documents = BTreeMap<String, String>;
type Compiled = Result<Constraint, CompileError>;
type Loaded = Result<Vocabulary, VocabularyError>;
type Limited<T> = Result<T, CompileError>;
type Guided<T> = Result<T, GuideError>;
type Sampler = fn(&[u32]) -> Result<TokenId, ()>;
type Tokenizer = fn(&[u8]) -> Vec<TokenId>;

macro_rules! functions {
    ($($function:expr => $type:ty;)*) => { $(const _: $type = $function;)* };
}

macro_rules! fields {
    ($($owner:ty { $($field:ident: $type:ty),* })*) => { $($(const _: fn($owner) -> $type = |it| it.$field;)*)* };
}

macro_rules! traits {
    ($($bounds:tt for $($type:ty),*;)*) => { $(traits!(@one $bounds $($type),*);)* };
    (@one [$($bound:tt)*] $($type:ty),*) => {
        const _: () = {
            const fn has<T: $($bound)*>() {}
            $(has::<$type>();)*
        };
    };
}

functions! {
    Source::Schema => fn(String) -> Source;
    Source::JsonObject => Source;
    Source::Regex => fn(String) -> Source;
    Source::Grammar => fn(String) -> Source;
    Source::StructuralTag => fn(String) -> Source;
    Source::Choice => fn(Vec<String>) -> Source;
    Source::text => fn(&Source) -> Cow<'_, str>;

    Style::exact => fn() -> Style;
    Style::widened => fn(&Style, StyleOption) -> Style;
    Style::flag => fn(&Style, StyleOption) -> String;
    |whitespace, key_order, extra_keys, spelling| Style { whitespace, key_order, extra_keys, spelling }
        => fn(Whitespace, KeyOrder, ExtraKeys, Spelling) -> Style;
    Whitespace::Regex => fn(String) -> Whitespace;

    Constraint::compile => fn(&Source, &Style) -> Compiled;
    Constraint::compile_with_documents => fn(&Source, &Style, &Documents) -> Compiled;
    Constraint::compile_until => fn(&Source, &Style, &Documents, &AtomicBool) -> Compiled;
    Constraint::warnings => fn(&Constraint) -> Vec<Diagnostic>;
    Constraint::advice => fn(&Constraint) -> Vec<Diagnostic>;
    Constraint::warm => fn(&Constraint, &Vocabulary);
    Constraint::check => fn(&Constraint, &[u8]) -> Result<(), Rejection>;
    Constraint::position => fn(&Constraint, &[u8]) -> Result<Position, Rejection>;
    Constraint::graph => fn(&Constraint, &[u8]) -> Result<Graph, Rejection>;
    Constraint::literal => fn(&str) -> Constraint;
    Constraint::special_token => fn(&str) -> Constraint;
    Constraint::marker => fn(&str) -> Constraint;
    Constraint::text => fn() -> Constraint;
    Constraint::text_until => fn(&str) -> Constraint;
    Constraint::text_without => fn(&str) -> Constraint;
    Constraint::sequence => fn(Vec<Constraint>) -> Constraint;
    Constraint::choice => fn(Vec<Constraint>) -> Compiled;
    Constraint::repeat => fn(Constraint, u32, Option<u32>) -> Compiled;
    Constraint::after_thinking => fn(Option<&str>, &str, Constraint) -> Constraint;
    Constraint::text_with_calls => fn(&str, Vec<Constraint>, &str) -> Compiled;
    Constraint::spec => fn(&Constraint) -> ConstraintSpec;
    Constraint::sources => fn(&Constraint) -> Vec<Constraint>;

    ConstraintSpec::new => fn(Source, Style) -> ConstraintSpec;
    ConstraintSpec::with_documents => fn(Source, Style, Documents) -> ConstraintSpec;
    ConstraintSpec::literal => fn(&str) -> ConstraintSpec;
    ConstraintSpec::special_token => fn(&str) -> ConstraintSpec;
    ConstraintSpec::marker => fn(&str) -> ConstraintSpec;
    ConstraintSpec::text => fn() -> ConstraintSpec;
    ConstraintSpec::text_until => fn(&str) -> ConstraintSpec;
    ConstraintSpec::text_without => fn(&str) -> ConstraintSpec;
    ConstraintSpec::sequence => fn(Vec<ConstraintSpec>) -> ConstraintSpec;
    ConstraintSpec::choice => fn(Vec<ConstraintSpec>) -> ConstraintSpec;
    ConstraintSpec::repeat => fn(ConstraintSpec, u32, Option<u32>) -> ConstraintSpec;
    ConstraintSpec::after_thinking => fn(Option<&str>, &str, ConstraintSpec) -> ConstraintSpec;
    ConstraintSpec::text_with_calls => fn(&str, Vec<ConstraintSpec>, &str) -> ConstraintSpec;
    ConstraintSpec::sources => fn(&ConstraintSpec) -> Vec<ConstraintSpec>;

    Compiler::new => fn(Limits) -> Compiler;
    Compiler::with_memory_limit => fn(usize) -> Compiler;
    Compiler::shared => fn() -> Compiler;
    Compiler::compile => fn(&Compiler, &ConstraintSpec) -> Compiled;
    Compiler::compile_until => fn(&Compiler, &ConstraintSpec, &AtomicBool) -> Compiled;
    Compiler::cached => fn(&Compiler, &ConstraintSpec) -> Option<Constraint>;
    Compiler::limits => fn(&Compiler) -> Limits;
    Compiler::memory_use => fn(&Compiler) -> MemoryUse;
    Compiler::clear => fn(&Compiler);
    Compiler::prepare => fn(&Compiler, &Vocabulary);
    Compiler::describe => fn(&Compiler, &Source, &Documents, usize) -> Limited<Option<Description>>;
    Compiler::to_json => fn(&Compiler, &Source) -> Limited<Option<String>>;
    Compiler::with_end_tokens => fn(&Compiler, &Vocabulary, &[TokenId]) -> Limited<Vocabulary>;
    MemoryUse::total => fn(&MemoryUse) -> usize;
    CompileErrorKind::OutOfMemory => CompileErrorKind;
    |error| GuideError::Memory { error } => fn(CompileError) -> GuideError;

    CompileError::source_index => fn(&CompileError) -> Option<usize>;
    CompileError::kind => fn(&CompileError) -> CompileErrorKind;
    CompileError::diagnostic => fn(&CompileError) -> &Diagnostic;
    CompileError::missing_document => fn(&CompileError) -> Option<&str>;
    Graph::to_dot => fn(&Graph) -> String;

    Vocabulary::new => fn(Vec<(Vec<u8>, TokenKind)>) -> Loaded;
    Vocabulary::from_tokenizer_json => fn(&[u8]) -> Loaded;
    Vocabulary::from_gguf => fn(&[u8]) -> Loaded;
    Vocabulary::gguf_header_len => fn(&[u8]) -> Result<usize, VocabularyError>;
    Vocabulary::with_end_tokens => fn(Vocabulary, &[TokenId]) -> Loaded;
    Vocabulary::with_usual_end_tokens => fn(Vocabulary) -> Loaded;
    Vocabulary::with_tokenizer => fn(Vocabulary, Tokenizer) -> Vocabulary;
    Vocabulary::len => fn(&Vocabulary) -> usize;
    Vocabulary::mask_words => fn(&Vocabulary) -> usize;
    Vocabulary::bytes => fn(&Vocabulary, u32) -> Option<&[u8]>;
    Vocabulary::kind => fn(&Vocabulary, TokenId) -> Option<TokenKind>;
    Vocabulary::end_tokens => fn(&Vocabulary) -> &[TokenId];
    Vocabulary::special_token => fn(&Vocabulary, &str) -> Option<TokenId>;
    Vocabulary::tokenize => fn(&Vocabulary, &[u8]) -> Result<Vec<TokenId>, VocabularyError>;
    Vocabulary::prepare => fn(&Vocabulary);
    Vocabulary::fingerprint => fn(&Vocabulary) -> u64;
    VocabularyError::kind => fn(&VocabularyError) -> VocabularyErrorKind;
    VocabularyError::needs_bytes => fn(&VocabularyError) -> Option<usize>;
    TextDecoder::new => fn() -> TextDecoder;
    TextDecoder::push => fn(&mut TextDecoder, &[u8]) -> String;
    TextDecoder::finish => fn(&mut TextDecoder) -> String;

    mask_logits => fn(&mut [f32], &[u32]);
    mask_logits_f16 => fn(&mut [u16], &[u32]);
    mask_logits_bf16 => fn(&mut [u16], &[u32]);

    Guide::new => fn(&Constraint, &Vocabulary) -> Guided<Guide>;
    Guide::fill_mask => fn(&mut Guide, &mut [u32]) -> Guided<()>;
    Guide::fill_mask_without_budget => fn(&mut Guide, &mut [u32]) -> Guided<()>;
    Guide::mask_was_narrowed => fn(&Guide) -> bool;
    Guide::set_work_limit => fn(&mut Guide, u64);
    Guide::allows => fn(&mut Guide, TokenId) -> bool;
    Guide::advance => fn(&mut Guide, TokenId) -> Guided<()>;
    Guide::advance_all => fn(&mut Guide, &[TokenId]) -> Guided<()>;
    Guide::reset => fn(&mut Guide);
    Guide::rollback => fn(&mut Guide, usize) -> Guided<()>;
    Guide::check_draft => fn(&mut Guide, &[TokenId]) -> usize;
    Guide::is_complete => fn(&Guide) -> bool;
    Guide::must_end => fn(&mut Guide) -> bool;
    Guide::has_ended => fn(&Guide) -> bool;
    Guide::tokens => fn(&Guide) -> &[TokenId];
    Guide::text => fn(&Guide) -> &[u8];
    Guide::forced_tokens => fn(&mut Guide) -> Vec<TokenId>;
    Guide::forced_bytes => fn(&mut Guide) -> Vec<u8>;
    Guide::finishing_tokens => fn(&mut Guide) -> Vec<TokenId>;
    Guide::set_budget => fn(&mut Guide, Option<usize>) -> Guided<()>;
    Guide::set_think_budget => fn(&mut Guide, Option<usize>);
    Guide::is_thinking => fn(&Guide) -> bool;
    Guide::fits => fn(&mut Guide, TokenId) -> bool;
    Guide::pick => fn(&mut Guide, &mut [u32], Sampler) -> Result<Pick, ()>;
    Guide::random_walk => fn(&mut Guide, u64) -> Guided<Vec<TokenId>>;
    Guide::why_not => fn(&Guide, TokenId) -> Option<Rejection>;
    Guide::why_not_text => fn(&Guide, &[u8]) -> Option<Rejection>;
    Guide::cut_by => fn(&mut Guide, TokenId) -> Option<Cut>;
    Guide::ends_at_bound => fn(&mut Guide) -> bool;
    Guide::position => fn(&Guide) -> Position;
    Guide::graph => fn(&Guide) -> Graph;

    [TokenKind::Ordinary, TokenKind::Special, TokenKind::End, TokenKind::Unused] => [TokenKind; 4];
    {
        use VocabularyErrorKind::*;
        [Malformed, Incomplete, Unsupported, TooLarge, UnknownToken, Unspellable]
    } => [VocabularyErrorKind; 6];
    |token, size, text| [
        GuideError::NotAllowed { token },
        GuideError::UnknownToken { token, len: size },
        GuideError::RollbackTooFar { asked: size, taken: size },
        GuideError::MaskTooSmall { found: size, needed: size },
        GuideError::BudgetTooSmall { budget: size, needed: size },
        GuideError::Unspellable { reason: text.into() },
        GuideError::DeadEnd { text: text.into() },
    ] => fn(TokenId, usize, &str) -> [GuideError; 7];
}

fields! {
    Limits { memory: usize, is_memory_strict: bool, cached_constraints: usize, source_bytes: usize }
    Limits { automaton_states: usize, pattern_steps: usize, schema_steps: usize }
    MemoryUse { constraints: usize, masks: usize, cached_constraints: usize }
    Cut { pointer: String, keyword: String }
    Pick { token: TokenId, steered: bool, closes_thought: bool }
    Location { document: Option<String>, span: Range<usize>, line: usize, column: usize, pointer: Option<String> }
    Label { location: Location, note: String }
    Diagnostic { message: String, labels: Vec<Label>, help: Option<String> }
    Rejection { offset: usize, path: Option<String>, message: String, cause: Cause }
    Position { path: Option<String>, active: Vec<Location>, counters: Vec<Counter>, expected: Vec<String>, complete: bool }
    Counter { name: String, value: u64, min: u64, max: Option<u64> }
    Graph { nodes: Vec<GraphNode>, edges: Vec<GraphEdge>, truncated: bool }
    GraphNode { label: String, accepting: bool, current: bool }
    GraphEdge { from: usize, to: usize, label: String, taken: bool }
}

traits! {
    [Clone + Debug + Send + Sync + 'static] for Constraint, Vocabulary, Guide, TextDecoder, Pick;
    [Clone + Debug + Send + Sync + 'static] for Compiler, ConstraintSpec;
    [Error + Clone + Eq + Send + Sync + 'static] for CompileError, GuideError, VocabularyError, Rejection, UnknownStyleValue;
    [Clone + Debug + Eq + Hash + Serialize + DeserializeOwned] for Source, Style, StyleOption, ConstraintSpec;
    [Clone + Debug + Eq + Serialize + DeserializeOwned] for CompileError, Diagnostic, Rejection, Position, Graph;
    [Default + Display + FromStr<Err = UnknownStyleValue>] for Whitespace, KeyOrder, ExtraKeys, Spelling;
    [Copy + Debug + Eq] for TokenKind, CompileErrorKind, VocabularyErrorKind, Pick, Limits, MemoryUse;
    [Display] for Diagnostic, Location;
    [Default] for Style, TextDecoder, Compiler, Limits;
}

#[test]
fn names_are_written_as_they_always_were() {
    use CompileErrorKind::*;
    let text = || "a".to_owned();
    let location = Box::default();
    let written = json!([
        [Source::Schema(text()), Source::JsonObject, Source::Regex(text()), Source::Grammar(text())],
        Source::Choice(vec![text()]),
        [Whitespace::Bounded, Whitespace::Compact, Whitespace::Spaced, Whitespace::Any, Whitespace::Regex(text())],
        [KeyOrder::Declared, KeyOrder::Any, ExtraKeys::Auto, ExtraKeys::Allow, Spelling::Plain, Spelling::Any],
        [StyleOption::Whitespace, StyleOption::KeyOrder, StyleOption::ExtraKeys, StyleOption::Spelling],
        Style::default(),
        [Malformed, Unsatisfiable, Unenforceable, TooLarge, Stopped],
        Cause::Source { location, keyword: Some(text()) },
        [Cause::Style { option: StyleOption::Spelling }, Cause::Composition, Cause::Vocabulary],
    ]);
    let place = json!({"document": null, "span": {"start": 0, "end": 0}, "line": 0, "column": 0, "pointer": null});
    let expected = json!([
        [{"schema": "a"}, "json_object", {"regex": "a"}, {"grammar": "a"}],
        {"choice": ["a"]},
        ["bounded", "compact", "spaced", "any", "regex:a"],
        ["declared", "any", "auto", "allow", "plain", "any"],
        ["whitespace", "key_order", "extra_keys", "spelling"],
        {"whitespace": "bounded", "key_order": "declared", "extra_keys": "auto", "spelling": "plain"},
        ["malformed", "unsatisfiable", "unenforceable", "too_large", "stopped"],
        {"kind": "source", "location": place, "keyword": "a"},
        [{"kind": "style", "option": "spelling"}, {"kind": "composition"}, {"kind": "vocabulary"}],
    ]);
    assert_eq!(written, expected);
}
