//! GLRMask in the benchmark, with its default settings.

use bench_contestant::{Engine, Kind, Tokens, is_set};
use glrmask::{Constraint, ConstraintState, Grammar, Vocab};

struct Glrmask {
    vocabulary: Vocab,
    end: u32,
    mask: Vec<u32>,
}

impl Engine for Glrmask {
    type Compiled = Constraint;
    type Sequence<'a> = ConstraintState<'a>;

    fn prepare(tokens: &Tokens) -> Self {
        let entries = (0..).zip(&tokens.bytes).filter_map(|(id, bytes)| Some((id, bytes.clone()?)));
        let engine = Self {
            vocabulary: Vocab::new(entries.collect()),
            end: tokens.end,
            mask: vec![0; tokens.bytes.len().div_ceil(32)],
        };
        // It builds its tables for a vocabulary on first use.
        engine.compile(Kind::Schema, r#"{"type": "object"}"#);
        engine
    }

    fn compile(&self, kind: Kind, source: &str) -> Option<Constraint> {
        let grammar = match kind {
            Kind::Schema | Kind::StyledSchema => Grammar::from_json_schema(source),
            Kind::Regex => Grammar::from_lark(format!("start: /{}/", source.replace('/', "\\/"))),
            Kind::Grammar => Grammar::from_lark(source),
            Kind::StructuralTag | Kind::Composition => return None,
        };
        grammar.ok()?.compile(&self.vocabulary).ok()
    }

    fn start<'a>(&self, compiled: &'a Constraint) -> Option<ConstraintState<'a>> {
        Some(compiled.start())
    }

    fn step(&mut self, sequence: &mut ConstraintState<'_>, token: u32) -> bool {
        sequence.fill_mask(&mut self.mask);
        if token == self.end {
            sequence.is_accepting()
        } else {
            is_set(&self.mask, token) && sequence.commit_token(token)
        }
    }
}

fn main() -> std::io::Result<()> {
    bench_contestant::serve::<Glrmask>()
}
