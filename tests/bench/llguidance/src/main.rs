//! llguidance in the benchmark, with its token slices, and its default settings but for one limit.

use std::sync::Arc;

use bench_contestant::{Engine, Kind, Tokens};
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};

struct Llguidance(ParserFactory);

impl Engine for Llguidance {
    type Compiled = Matcher;
    type Sequence<'a> = Matcher;

    fn prepare(tokens: &Tokens) -> Self {
        let special = |id: usize| [&[TokTrie::SPECIAL_TOKEN_MARKER], format!("<{id}>").as_bytes()].concat();
        let words: Vec<_> =
            tokens.bytes.iter().enumerate().map(|(id, bytes)| bytes.clone().unwrap_or_else(|| special(id))).collect();
        let trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, tokens.end), &words);
        let environment: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&environment).expect("a usable vocabulary");
        factory.quiet();
        // At the default of 50,000 it gives up on every program in C and JavaScript.
        factory.limits_mut().step_max_items = 50_000_000;
        Self(factory)
    }

    fn compile(&self, kind: Kind, source: &str) -> Option<Matcher> {
        let grammar = match kind {
            Kind::Schema | Kind::StyledSchema => TopLevelGrammar::from_json_schema(serde_json::from_str(source).ok()?),
            Kind::Regex => TopLevelGrammar::from_regex(source),
            Kind::Grammar => TopLevelGrammar::from_lark(source.to_owned()),
            Kind::StructuralTag | Kind::Composition => return None,
        };
        Some(Matcher::new(self.0.create_parser(grammar))).filter(|matcher| !matcher.is_error())
    }

    /// A clone shares the lexer's states, so later texts of a case profit from the earlier ones.
    fn start(&self, compiled: &Matcher) -> Option<Matcher> {
        Some(compiled.clone())
    }

    fn step(&mut self, sequence: &mut Matcher, token: u32) -> bool {
        let is_end = token == self.0.tok_env().eos_token();
        sequence.compute_mask_or_eos().is_ok_and(|mask| mask.is_allowed(token))
            && (is_end || sequence.consume_token(token).is_ok())
    }
}

fn main() -> std::io::Result<()> {
    bench_contestant::serve::<Llguidance>()
}
