//! The schemas, regexes and grammars inside a tag. Each is compiled from its own text, so that the compiler's cache
//! serves every tag that has it, and what is said about it is moved into the tag's text.

use std::sync::Arc;

use super::fields::Field;
use super::free_text::searched;
use super::{Builder, Result};
use crate::grammar::syntax::{Expr, ExprKind};
use crate::json::syntax::ValueId;
use crate::matcher::earley::Leaf;
use crate::schema::documents::Documents;
use crate::source::CompileInput;
use crate::source::markup::{Delimiters, Writing};
use crate::{CompileErrorKind, KeyOrder, Location, Source, Spelling, Style, Whitespace};

/// What is put before a regex, as in XGrammar a dot takes a line break too.
const REGEX_FLAGS: &str = "(?s)";

impl<'a> Builder<'a> {
    /// A format that holds a source of its own.
    pub(super) fn part(&mut self, kind: &str, format: Field<'a>) -> Result<Expr> {
        let mut style = self.input.style.clone();
        let (written, source) = match kind {
            "regex" => {
                // In XGrammar `\d` is ASCII.
                style.spelling = Spelling::Plain;
                let pattern = format.needed("pattern");
                (pattern, Source::Regex([REGEX_FLAGS, pattern.string()?].concat()))
            }
            "grammar" => {
                // The first rule shows the syntax.
                format.get("syntax").map(|syntax| syntax.one_of(&["ebnf", "lark"], "syntax")).transpose()?;
                (format.needed("grammar"), Source::Grammar(format.needed("grammar").string()?.to_string()))
            }
            _ => return self.schema(format, format.needed("json_schema")),
        };
        self.compiled(written, source, style, Writing::default())
    }

    /// A `schema`, which may be given as a string, under the options of its `format`.
    pub(super) fn schema(&mut self, format: Field<'a>, schema: Field<'a>) -> Result<Expr> {
        let mut style = self.input.style.clone();
        if format.flag("any_order", false)? {
            style.key_order = KeyOrder::Any;
        }
        if let Some(max) = format.limit("max_whitespace_cnt")? {
            style.whitespace = at_most(style.whitespace, max);
        }
        let excludes = Vec::from_iter(searched(format, "excludes", Vec::new())?.iter().map(|text| text.to_string()));
        if excludes.iter().any(|text| text.contains('\\')) {
            let message = "a text with a backslash cannot be excluded, since JSON's escapes may write it";
            return Err(self.json.error(CompileErrorKind::Unenforceable, format.needed("excludes").id, message));
        }
        let names = Vec::from_iter(["json"].into_iter().chain(Delimiters::STYLES.iter().map(|markup| markup.name)));
        let index = match format.get("style") {
            Some(style) => style.one_of(&names, "style")?,
            None => {
                format.get("type").and_then(Field::as_string).is_some_and(|kind| &**kind == "qwen_xml_parameter").into()
            }
        };
        let writing = Writing { markup: names[index].parse().ok(), excludes, is_escaped: false };
        let text = schema.as_string().map_or(self.json.text(schema.id), |text| text);
        self.compiled(schema, Source::Schema(text.into()), style, writing)
    }

    fn compiled(&self, written: Field<'a>, source: Source, style: Style, writing: Writing) -> Result<Expr> {
        let input = CompileInput { source, style, documents: self.input.documents.clone(), writing };
        let part = (self.compile_part)(&Arc::new(input)).map_err(|mut error| {
            let labels = &mut error.diagnostic_mut().labels;
            labels.iter_mut().for_each(|label| adopt(self.json, written.id, &mut label.location));
            error
        })?;
        Ok(self.expr(ExprKind::Leaf(Leaf::Part(part)), written.id))
    }
}

/// The gaps of `whitespace` that have at most `max` characters.
fn at_most(whitespace: Whitespace, max: u32) -> Whitespace {
    let regex = match &whitespace {
        _ if max == 0 => return Whitespace::Compact,
        Whitespace::Any => return Whitespace::Regex(format!(r"[ \t\n\r]{{0,{max}}}")),
        Whitespace::Bounded if max < Whitespace::LONGEST_BOUNDED => Whitespace::BOUNDED,
        Whitespace::Regex(regex) => regex,
        _ => return whitespace,
    };
    Whitespace::Regex(format!(r"(?=[ \t\n\r]{{0,{max}}}$)(?:{regex})"))
}

/// Moves a location in the source that is written at `value` into the tag.
pub(super) fn adopt(json: &Documents<'_>, value: ValueId, location: &mut Location) {
    if location.document.is_some() {
        return;
    }
    let flags = if json.member_key(value) == Some("pattern") { REGEX_FLAGS.len() } else { 0 };
    let span = location.span.start.saturating_sub(flags)..location.span.end.saturating_sub(flags);
    *location = match json.string(value) {
        Some(_) => json.location_inside(value, false, span),
        None => json.location_within(value, span, location.pointer.as_deref().unwrap_or_default()),
    };
}
