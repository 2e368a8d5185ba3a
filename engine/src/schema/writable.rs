//! The strings and keys that a way of [`Writing`] has room for. A program that is compiled within them has no dead end
//! where a value would need a delimiter.

use std::rc::Rc;

use super::strings::StringSet;
use crate::automata::dfa::{Language, SetOp, UNBOUNDED, combine};
use crate::automata::pattern::BoundedLanguage;
use crate::automata::search::Search;
use crate::automata::text::TextLexeme;
use crate::json::markup::MAX_REPEATED_KEY;
use crate::json::program::{NodeId, Program};
use crate::source::markup::Writing;
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;
use crate::{CompileError, Spelling};

pub(crate) struct Writable {
    /// The strings, and the keys that are written as JSON.
    pub(super) strings: StringSet,
    /// The keys that are written in the markup: those that a schema may name, and all others.
    keys: [StringSet; 2],
    is_nested: bool,
}

impl Writable {
    /// `texts` are those that the vocabulary can write.
    pub fn new(cx: &CompileContext<'_>, writing: &Writing, texts: &Language) -> Result<Self, CompileError> {
        let set =
            |language: &Language, max| StringSet::counted(&BoundedLanguage { language: language.clone(), min: 0, max });
        let strings = Self::strings(cx, writing, texts).map_err(CompileError::too_large)?;
        let mut keys = [set(&strings, UNBOUNDED), set(&strings, UNBOUNDED)];
        if let Some(markup) = writing.delimiters() {
            // Whitespace around a key could be taken for a gap.
            let banned = format!(r#"\x00-\x1F"\\{}"#, regex_syntax::escape(markup.not_in_keys));
            let named = format!("[^ {banned}]([^{banned}]*[^ {banned}])?");
            // Where a member's end repeats its key, an ending is as long as that is, and an object with an item's key
            // would read like an array.
            let (others, max) = match markup.nested.as_ref().filter(|nested| !nested.item_key.is_empty()) {
                Some(nested) => (format!("(?!{}$){named}", nested.item_key), MAX_REPEATED_KEY),
                None => (named.clone(), UNBOUNDED),
            };
            for (keys, (regex, max)) in keys.iter_mut().zip([(named, UNBOUNDED), (others, max)]) {
                let plain = Some(TextLexeme::from_regex(cx, &regex, Spelling::Any)?.automaton().dfa.clone());
                *keys = set(&combine(cx, SetOp::And, &strings, &plain).map_err(CompileError::too_large)?, max);
            }
        }
        Ok(Self {
            strings: set(&strings, UNBOUNDED),
            keys,
            is_nested: writing.delimiters().is_some_and(|it| it.nested.is_some()),
        })
    }

    /// The language of a string that its schema says nothing of.
    pub fn strings(cx: &CompileContext<'_>, writing: &Writing, texts: &Language) -> Result<Language, TooLarge> {
        combine(cx, SetOp::And, &Search::avoiding(cx, &Vec::from_iter(writing.excluded().map(Rc::from)))?, texts)
    }

    /// The keys that an object of `node` can have: those that its schema may name, and all others.
    pub(super) fn keys(&self, node: NodeId) -> [&StringSet; 2] {
        if self.is_nested || node == Program::ROOT { self.keys.each_ref() } else { [&self.strings; 2] }
    }
}
