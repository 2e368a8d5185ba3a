//! The last resort: no one keyword fails yet, but some together leave no ending. They are found by compiling the schema
//! with keywords left out, for as long as it still refuses the same byte.

use super::partial::{Kind, PartialJson};
use super::validator::Validator;
use super::{JsonCursor, applying, message, with_algebra};
use crate::Whitespace;
use crate::explain::{Rejection, phrases};
use crate::json::Store;
use crate::json::{Gaps, JsonMachine};
use crate::schema::conflict;
use crate::schema::keyword::Rule;
use crate::util::limits;

/// The most steps of compiling that one explanation may take.
const MAX_WORK: usize = limits::MAX_SCHEMA_WORK / 8;

impl JsonCursor<'_> {
    /// Blames `uniqueItems` where an item is not finished yet, but can only become one that its array has.
    pub(super) fn blame_repeat(&mut self, text: &[u8], offset: usize) -> Option<Rejection> {
        self.machine.view().must_repeat(self.store, &self.state, *text.get(offset)?).then_some(())?;
        let partial = PartialJson::new(&text[..=offset], false);
        with_algebra(self.constraint, |algebra| {
            let validator = &mut Validator::new(algebra, &partial);
            let levels =
                applying(validator, partial.current_value()).into_iter().zip(partial.ancestry(partial.current_value()));
            let (keyword, array) = levels.rev().find_map(|(schemas, value)| {
                let node = &partial.nodes[value];
                let keywords = schemas.into_iter().flat_map(|schema| validator.keywords(schema).to_vec());
                let mut unique = keywords.filter(|keyword| matches!(keyword.rule, Rule::UniqueItems));
                Some((unique.next().filter(|_| node.kind == Kind::Array && node.children.len() > 1)?, value))
            })?;
            let is_begun =
                partial.nodes[array].children.last().is_some_and(|&item| partial.nodes[item].kind != Kind::Pending);
            let which = if is_begun { "that begins this way" } else { "that it may have" };
            let schemas = &validator.algebra.schemas;
            let name = message::named(schemas, "uniqueItems", &keyword);
            let message = format!("the array already has every item {which}; {name} asks that all differ");
            let cause = message::cause(schemas, keyword.at, Some("uniqueItems"));
            Some(Rejection { offset, path: Some(partial.pointer(array)), message, cause })
        })
    }

    /// Blames the few keywords that together refuse the last byte of `text`, which the exact machine refuses.
    pub(super) fn blame_conflict(&self, text: &[u8], offset: usize) -> Option<Rejection> {
        let gaps = Gaps::new(&self.constraint.context(), &Whitespace::Any).ok()?;
        let (last, before) = text.split_last()?;
        let still_refuses = |program| {
            let (machine, store) = (JsonMachine::new(program, gaps.clone()), &mut Store::default());
            let (json, start) = (machine.view(), machine.view().start(store));
            json.read(store, &start, before).is_some_and(|state| json.read(store, &state, &[*last]).is_none())
        };
        with_algebra(self.constraint, |algebra| {
            let schemas = &mut algebra.schemas;
            let culprits = conflict::culprits(schemas, MAX_WORK, still_refuses).ok()?;
            let shown = conflict::worth_showing(schemas, &culprits);
            let names = shown.iter().map(|keyword| message::named(schemas, schemas.keyword_name(keyword), keyword));
            let (names, found) = (phrases::distinct(names), phrases::found(text, before.len()));
            let verb = if names.len() == 1 { "leaves" } else { "together leave" };
            let message = format!("after {found}, {} {verb} no way to finish", phrases::list(&names, "and"));
            let cause = message::cause(schemas, shown.last()?.at, Some(schemas.keyword_name(shown.last()?)));
            let partial = PartialJson::new(text, false);
            Some(Rejection { offset, path: Some(partial.pointer(partial.current_value())), message, cause })
        })
    }
}
