//! From a format to a rule: fixed texts, tokens, the combinators and tags.

use std::rc::Rc;

use super::fields::{Field, OLDER_WHOLE, STRUCTURE, WHOLE};
use super::{Builder, Result};
use crate::automata::text::TextLexeme;
use crate::grammar::syntax::{Expr, ExprKind, TokenSet};
use crate::json::syntax::ValueId;
use crate::matcher::Machine;
use crate::matcher::earley::Leaf;
use crate::util::limits::TooLarge;
use crate::util::sort::CompactSort;

/// How deep formats may nest.
const MAX_NESTING: usize = 100;
/// How often the fixed texts of alternatives are divided by their next character. Past that, each is read by itself.
const MAX_BRANCHINGS: usize = 32;

/// A format as the fixed text that it starts with, and what follows. Alternatives share the starts of their texts.
pub(super) struct Branch {
    pub lead: String,
    /// Where the fixed text is written.
    pub at: ValueId,
    pub rest: Expr,
}

/// What ends the nearest tag around a format, and so may not occur in that format's free text.
#[derive(Default)]
pub(super) struct Ends {
    pub texts: Vec<Rc<str>>,
    pub token: Option<TokenSet>,
}

impl<'a> Builder<'a> {
    /// The whole tag in either shape, or a format by itself.
    pub(super) fn structural_tag(&mut self, id: ValueId) -> Result<Branch> {
        let (whole, ends) = (Field { json: self.json, id }, &Ends::default());
        if let Some(structures) = whole.get("structures") {
            whole.check(OLDER_WHOLE)?;
            let mut tags = Vec::new();
            for structure in structures.filled_list()? {
                structure.check(STRUCTURE)?;
                let begin = self.text(structure.needed("begin"))?;
                let parts = vec![
                    self.schema(structure, structure.needed("schema"))?,
                    self.end(structure, &mut Ends::default())?,
                ];
                let rest = self.rule("tag", structure, ExprKind::Sequence(parts))?;
                tags.push((structure.needed("begin"), Branch { rest, ..begin }));
            }
            let body = self.triggered_tags(whole, tags, ends)?;
            return Ok(Branch { lead: String::new(), at: id, rest: self.rule("triggered_tags", whole, body)? });
        }
        let kind = whole.get("type").and_then(Field::as_string);
        if whole.get("format").is_none() && kind.is_some_and(|kind| &**kind != "structural_tag") {
            return self.format(whole, ends);
        }
        whole.check(WHOLE)?;
        self.format(whole.needed("format"), ends)
    }

    pub(super) fn format(&mut self, format: Field<'a>, ends: &Ends) -> Result<Branch> {
        let kind = format.kind()?;
        self.depth += 1;
        TooLarge::check(self.depth, MAX_NESTING, "levels of nesting").map_err(|it| self.too_large(format.id, it))?;
        let (mut lead, mut at) = (String::new(), format.id);
        let body = match kind {
            "const_string" | "sequence" | "tag" => {
                let mut parts = Vec::new();
                for part in self.parts_in_turn(kind, format, ends)? {
                    if parts.is_empty() {
                        (lead, at) = (part.lead, part.at);
                        parts.push(part.rest);
                    } else {
                        parts.push(self.joined(part)?);
                    }
                }
                ExprKind::Sequence(parts)
            }
            "or" => {
                let options = self.formats(format.needed("elements"), ends)?;
                ExprKind::Sequence(vec![self.any_of(options)?])
            }
            "optional" | "plus" | "star" | "repeat" => self.repeated(kind, format, ends)?,
            "tags_with_separator" => self.tags_with_separator(format)?,
            "triggered_tags" => {
                let tags = self.tags(format)?;
                self.triggered_tags(format, tags, ends)?
            }
            "token_triggered_tags" => self.token_triggered_tags(format, ends)?,
            "dispatch" | "token_dispatch" => self.dispatch(format, kind == "token_dispatch", ends)?,
            "any_text" => self.any_text(format, ends)?,
            "token" => token(format.needed("token").token()?),
            "exclude_token" => self.other_token(format, Vec::from_iter(ends.token.clone()))?.kind,
            "any_tokens" => {
                let item = self.other_token(format, Vec::from_iter(ends.token.clone()))?;
                repeat(item, 0, format.limit("max_tokens")?)
            }
            _ => ExprKind::Sequence(vec![self.part(kind, format)?]),
        };
        self.depth -= 1;
        Ok(Branch { lead, at, rest: self.rule(kind, format, body)? })
    }

    fn formats(&mut self, list: Field<'a>, ends: &Ends) -> Result<Vec<Branch>> {
        let mut formats = Vec::new();
        for format in list.filled_list()? {
            formats.push(self.format(format, ends)?);
        }
        Ok(formats)
    }

    /// The parts of a fixed text, a sequence or a tag.
    fn parts_in_turn(&mut self, kind: &str, format: Field<'a>, ends: &Ends) -> Result<Vec<Branch>> {
        match kind {
            "const_string" => Ok(vec![self.text(format.needed("value"))?]),
            "sequence" => self.formats(format.needed("elements"), ends),
            _ => {
                let begin = format.needed("begin");
                let first = match begin.as_string() {
                    Some(_) => self.text(begin)?,
                    None => self.unled(token(delimiter(begin)?), begin.id),
                };
                Ok(vec![first, self.after_begin(format)?])
            }
        }
    }

    /// A tag's content and its end.
    pub(super) fn after_begin(&mut self, tag: Field<'a>) -> Result<Branch> {
        let mut ends = Ends::default();
        let end = self.end(tag, &mut ends)?;
        let content = self.format(tag.needed("content"), &ends)?;
        Ok(Branch { rest: self.rule("tag", tag, ExprKind::Sequence(vec![content.rest, end]))?, ..content })
    }

    /// A tag's end, which is also added to `ends`.
    fn end(&mut self, tag: Field<'a>, ends: &mut Ends) -> Result<Expr> {
        let (end, mut options) = (tag.needed("end"), Vec::new());
        if !end.is_list() && end.as_string().is_none() {
            return Ok(self.expr(token(ends.token.insert(delimiter(end)?).clone()), end.id));
        }
        for end in if end.is_list() { end.filled_list()? } else { vec![end] } {
            options.push(self.text(end)?);
            ends.texts.extend(end.searched());
        }
        self.any_of(options)
    }

    /// The entries of a format's `tags`.
    pub(super) fn tag_fields(format: Field<'a>) -> Result<Vec<Field<'a>>> {
        let tags = format.needed("tags").filled_list()?;
        for tag in &tags {
            tag.check("tag begin content end ?")?;
        }
        Ok(tags)
    }

    /// A format's `tags`, each with its `begin`.
    fn tags(&mut self, format: Field<'a>) -> Result<Vec<(Field<'a>, Branch)>> {
        let mut tags = Vec::new();
        for tag in Self::tag_fields(format)? {
            tags.push((tag.needed("begin"), self.format(tag, &Ends::default())?));
        }
        Ok(tags)
    }

    fn repeated(&mut self, kind: &str, format: Field<'a>, ends: &Ends) -> Result<ExprKind> {
        let (min, max) = match kind {
            "optional" => (0, Some(1)),
            "plus" => (1, None),
            "star" => (0, None),
            _ if self.json.text(format.needed("max").id) == "-1" => (format.needed("min").count()?, None),
            _ => (format.needed("min").count()?, format.limit("max")?),
        };
        if max.is_some_and(|max| max < min) {
            return Err(format.needed("max").error(r#""max" is less than "min""#).help("write -1 for no bound"));
        }
        let content = self.format(format.needed("content"), ends)?;
        Ok(repeat(self.joined(content)?, min, max))
    }

    fn tags_with_separator(&mut self, format: Field<'a>) -> Result<ExprKind> {
        let tags = self.tags(format)?.into_iter().map(|tag| tag.1).collect();
        let (any, separator) = (self.any_of(tags)?, self.text(format.needed("separator"))?);
        let any = self.rule("tags_with_separator", format, ExprKind::Sequence(vec![any]))?;
        let again = self.joined(Branch { rest: reuse(&any), ..separator })?;
        let more = repeat(again, 0, format.flag("stop_after_first", false)?.then_some(0));
        let all = ExprKind::Sequence(vec![any, self.expr(more, format.id)]);
        Ok(repeat(self.expr(all, format.id), format.flag("at_least_one", false)?.into(), Some(1)))
    }

    /// One token that is not among the format's `exclude_tokens` or the `others`.
    pub(super) fn other_token(&self, format: Field<'a>, mut others: Vec<TokenSet>) -> Result<Expr> {
        for excluded in format.entries("exclude_tokens")? {
            others.push(excluded.token()?);
        }
        Ok(self.expr(ExprKind::Token { set: TokenSet::Several(others), negated: true }, format.id))
    }

    /// Adds a rule, and gives a reference to it.
    pub(super) fn rule(&mut self, kind: &str, format: Field<'a>, body: ExprKind) -> Result<Expr> {
        let id = self.add_rule(kind, format.id, self.expr(body, format.id))?;
        Ok(self.expr(ExprKind::Rule(id), format.id))
    }

    /// The fixed text of a string.
    pub(super) fn text(&self, string: Field<'a>) -> Result<Branch> {
        self.meter.add(4 * string.string()?.len()).map_err(|limit| self.too_large(string.id, limit))?;
        Ok(Branch { lead: string.string()?.to_string(), ..self.unled(ExprKind::Sequence(Vec::new()), string.id) })
    }

    fn unled(&self, kind: ExprKind, at: ValueId) -> Branch {
        Branch { lead: String::new(), at, rest: self.expr(kind, at) }
    }

    /// A branch as one expression.
    pub(super) fn joined(&self, Branch { lead, at, rest }: Branch) -> Result<Expr> {
        if lead.is_empty() {
            return Ok(rest);
        }
        let lexemes = TextLexeme::literal(self.meter.cx, &lead).map_err(|limit| self.too_large(at, limit))?;
        let leaf = |lexeme| self.expr(ExprKind::Leaf(Leaf::FixedText(Machine::text(lexeme))), at);
        let is_empty = matches!(&rest.kind, ExprKind::Sequence(parts) if parts.is_empty());
        let mut parts: Vec<_> = lexemes.into_iter().map(leaf).chain((!is_empty).then_some(rest)).collect();
        Ok(if parts.len() == 1 { parts.remove(0) } else { self.expr(ExprKind::Sequence(parts), at) })
    }

    /// Any one of the branches, of which there is at least one. Their fixed texts become a trie, so that a step
    /// costs the same for one tool as for hundreds.
    pub(super) fn any_of(&self, mut branches: Vec<Branch>) -> Result<Expr> {
        branches.compact_sort_by_key(|branch| branch.lead.clone());
        self.trie(branches, MAX_BRANCHINGS)
    }

    fn trie(&self, mut sorted: Vec<Branch>, depth_left: usize) -> Result<Expr> {
        let (at, mut options) = (sorted[0].at, Vec::new());
        while let Some(last) = sorted.last() {
            let char = last.lead.chars().next().filter(|_| depth_left > 0);
            let alike = sorted.iter().rev().take_while(|it| char.is_some_and(|char| it.lead.starts_with(char))).count();
            let mut group = sorted.split_off(sorted.len() - alike.max(1));
            let option = match &group[..] {
                [first, .., last] => {
                    let shared = first.lead.bytes().zip(last.lead.bytes()).take_while(|(a, b)| a == b).count();
                    let (lead, at) = (first.lead[..first.lead.floor_char_boundary(shared)].to_owned(), first.at);
                    group.iter_mut().for_each(|branch| branch.lead = branch.lead.split_off(lead.len()));
                    Branch { lead, at, rest: self.trie(group, depth_left - 1)? }
                }
                _ => group.remove(0),
            };
            options.push(self.joined(option)?);
        }
        Ok(if options.len() == 1 { options.remove(0) } else { self.expr(ExprKind::Choice(options), at) })
    }
}

/// The token of a `begin` or an `end` that is not text.
pub(super) fn delimiter(format: Field<'_>) -> Result<TokenSet> {
    let help = r#"write a string, or {"type": "token", "token": …}"#;
    format.check("token token ?").map_err(|error| error.help(help))?;
    format.needed("token").token()
}

pub(super) fn token(token: TokenSet) -> ExprKind {
    ExprKind::Token { set: TokenSet::Several(vec![token]), negated: false }
}

pub(super) fn repeat(item: Expr, min: u32, max: Option<u32>) -> ExprKind {
    ExprKind::Repeat { item: item.into(), min, max }
}

/// Another reference to the rule that `reference` names.
pub(super) fn reuse(reference: &Expr) -> Expr {
    let kind = if let ExprKind::Rule(id) = reference.kind { ExprKind::Rule(id) } else { ExprKind::Choice(Vec::new()) };
    Expr::new(kind, reference.span.clone())
}
