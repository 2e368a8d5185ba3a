//! Railmask as a contestant.

use railmask_engine::{Compiler, Constraint, ConstraintSpec, Guide, Source, Style, TokenKind, Vocabulary};

use crate::{Engine, Kind, Tokens, is_set};

/// With `WARMS`, each constraint is warmed before its first mask.
pub struct Railmask<const WARMS: bool> {
    /// For tool calls, where a host's compiler keeps each tool's schema from one request to the next.
    compiler: Compiler,
    vocabulary: Vocabulary,
    mask: Vec<u32>,
}

impl<const WARMS: bool> Engine for Railmask<WARMS> {
    type Compiled = Constraint;
    type Sequence<'a> = Guide;

    fn prepare(tokens: &Tokens) -> Self {
        let entries = (0..).zip(&tokens.bytes).map(|(id, bytes)| match bytes {
            Some(bytes) => (bytes.clone(), TokenKind::Ordinary),
            None => {
                (format!("<{id}>").into_bytes(), if id == tokens.end { TokenKind::End } else { TokenKind::Special })
            }
        });
        let vocabulary = Vocabulary::new(entries).expect("a usable vocabulary");
        vocabulary.prepare();
        Self { compiler: Compiler::default(), mask: vec![0; vocabulary.mask_words()], vocabulary }
    }

    fn compile(&self, kind: Kind, source: &str) -> Option<Constraint> {
        let source = match kind {
            Kind::Schema | Kind::StyledSchema => Source::Schema(source.into()),
            Kind::Regex => Source::Regex(source.into()),
            Kind::Grammar => Source::Grammar(source.into()),
            Kind::StructuralTag => {
                let spec = ConstraintSpec::new(Source::StructuralTag(source.into()), Style::default());
                return self.compiler.compile(&spec).ok();
            }
            Kind::Composition => return self.compiler.compile(&serde_json::from_str(source).ok()?).ok(),
        };
        Constraint::compile(&source, &if kind == Kind::StyledSchema { Style::default() } else { Style::exact() }).ok()
    }

    fn warm(&self, compiled: &Constraint) -> bool {
        if WARMS {
            compiled.warm(&self.vocabulary);
        }
        WARMS
    }

    fn start(&self, compiled: &Constraint) -> Option<Guide> {
        Guide::new(compiled, &self.vocabulary).ok()
    }

    fn step(&mut self, guide: &mut Guide, token: u32) -> bool {
        guide.fill_mask(&mut self.mask).is_ok() && is_set(&self.mask, token) && guide.advance(token).is_ok()
    }
}
