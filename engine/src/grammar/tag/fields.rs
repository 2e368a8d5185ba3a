//! Reads the objects of a tag: which kind each is, and its fields. A kind or a field that is not known is refused.

use std::rc::Rc;

use super::Result;
use crate::grammar::syntax::TokenSet;
use crate::json::syntax::{Content, ValueId};
use crate::schema::documents::Documents;
use crate::schema::suggest;
use crate::{CompileError, CompileErrorKind, Diagnostic};

/// Each kind of format on a line: its name, the fields that it needs, and after a `?` those that it may have.
const KINDS: &str = "\
const_string value ?
json_schema json_schema ? style any_order max_whitespace_cnt excludes
qwen_xml_parameter json_schema ?
regex pattern ?
grammar grammar ? syntax
any_text ? excludes max_tokens max_chars
sequence elements ?
or elements ?
optional content ?
plus content ?
star content ?
repeat min max content ?
tag begin content end ?
triggered_tags triggers tags ? at_least_one stop_after_first excludes
tags_with_separator tags separator ? at_least_one stop_after_first
dispatch rules ? loop excludes
token token ?
exclude_token ? exclude_tokens
any_tokens ? exclude_tokens max_tokens
token_triggered_tags trigger_tokens tags ? exclude_tokens at_least_one stop_after_first
token_dispatch rules ? loop exclude_tokens";

/// The whole tag, its older shape, and an entry of that shape's `structures`, each like a line of [`KINDS`].
pub(super) const WHOLE: &str = "structural_tag format ?";
pub(super) const OLDER_WHOLE: &str = "structural_tag structures triggers ? at_least_one";
pub(super) const STRUCTURE: &str = "structure begin schema end ?";

/// A value in a tag.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub json: &'a Documents<'a>,
    pub id: ValueId,
}

fn name(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}

impl<'a> Field<'a> {
    /// The member of this name, unless it is absent or null.
    pub fn get(self, key: &str) -> Option<Self> {
        let id = self.json.get(self.id, key).filter(|&id| !matches!(self.json.content(id), Content::Null))?;
        Some(Self { id, ..self })
    }

    /// A member that the object's kind needs, and that [`Self::check`] has therefore found.
    pub fn needed(self, key: &str) -> Self {
        self.get(key).unwrap_or(self)
    }

    pub fn error(self, message: impl Into<String>) -> CompileError {
        self.json.error(CompileErrorKind::Malformed, self.id, message)
    }

    fn expected(self, what: &str) -> CompileError {
        match self.json.member_key(self.id) {
            Some(key) => self.error(format!("{key:?} must be {what}")),
            None => self.error(format!("this must be {what}")),
        }
    }

    /// The kind of this format, whose fields are all known. With no `type`, it is the first kind that has just these.
    pub fn kind(self) -> Result<&'static str> {
        let line = match self.get("type") {
            Some(kind) => {
                let index = kind.one_of(&Vec::from_iter(KINDS.lines().map(name)), "kind of format")?;
                KINDS.lines().nth(index)
            }
            None if self.json.members(self.id).is_empty() => None,
            None => KINDS.lines().find(|line| self.unknown(line).is_none() && self.missing(line).is_none()),
        };
        let line = line.ok_or_else(|| self.expected(r#"a format: an object with a "type", such as "any_text""#))?;
        self.check(line).map(|()| name(line))
    }

    /// Checks that this is an object with the fields of a line like those of [`KINDS`].
    pub fn check(self, line: &str) -> Result<()> {
        let kind = name(line);
        if !matches!(self.json.content(self.id), Content::Object(_)) {
            return Err(self.expected("an object"));
        }
        if let Some(other) = self.get("type").filter(|it| self.json.string(it.id).is_none_or(|it| **it != *kind)) {
            return Err(other.expected(&format!("{kind:?} here")));
        }
        if let Some(member) = self.unknown(line) {
            let (key, known) = (self.json.key(member), Vec::from_iter(line.split(' ').skip(1).filter(|it| *it != "?")));
            let diagnostic = Diagnostic::new(format!("{kind:?} has no field {key:?}"));
            let diagnostic = diagnostic.at(self.json.key_location(member), "").help(advice(key, &known));
            return Err(CompileError::new(CompileErrorKind::Malformed, diagnostic));
        }
        self.missing(line).map_or(Ok(()), |key| Err(self.error(format!("{kind:?} needs the field {key:?}"))))
    }

    fn unknown(self, line: &str) -> Option<ValueId> {
        let is_known = |key: &str| key == "type" || (key != "?" && line.split(' ').skip(1).any(|known| known == key));
        self.json.members(self.id).iter().copied().find(|&member| !is_known(self.json.key(member)))
    }

    fn missing(self, line: &str) -> Option<&str> {
        line.split(' ').skip(1).take_while(|key| *key != "?").find(|key| self.get(key).is_none())
    }

    /// The index of this string among the `known` ones, each of which is a `what`.
    pub fn one_of(self, known: &[&str], what: &str) -> Result<usize> {
        let word = self.string()?;
        let found = known.iter().position(|known| **known == **word);
        found.ok_or_else(|| self.error(format!("{word:?} is not a {what}")).help(advice(word, known)))
    }

    pub fn as_string(self) -> Option<&'a Rc<str>> {
        self.json.string(self.id)
    }

    pub fn string(self) -> Result<&'a Rc<str>> {
        self.as_string().ok_or_else(|| self.expected("a string"))
    }

    /// A string that is searched for in free text.
    pub fn searched(self) -> Result<Rc<str>> {
        Some(self.string()?.clone()).filter(|it| !it.is_empty()).ok_or_else(|| self.expected("a string with some text"))
    }

    pub fn is_list(self) -> bool {
        matches!(self.json.content(self.id), Content::Array(_))
    }

    pub fn list(self) -> Result<Vec<Self>> {
        let Content::Array(items) = self.json.content(self.id) else { return Err(self.expected("a list")) };
        Ok(items.iter().map(|&id| Self { id, ..self }).collect())
    }

    pub fn filled_list(self) -> Result<Vec<Self>> {
        Some(self.list()?)
            .filter(|list| !list.is_empty())
            .ok_or_else(|| self.expected("a list with at least one entry"))
    }

    /// The entries of a list that may be absent.
    pub fn entries(self, key: &str) -> Result<Vec<Self>> {
        self.get(key).map_or(Ok(Vec::new()), Self::list)
    }

    pub fn flag(self, key: &str, default: bool) -> Result<bool> {
        let Some(flag) = self.get(key) else { return Ok(default) };
        if let Content::Bool(value) = self.json.content(flag.id) {
            Ok(*value)
        } else {
            Err(flag.expected("true or false"))
        }
    }

    pub fn count(self) -> Result<u32> {
        let count = self.json.text(self.id).parse().ok().filter(|&count| count <= i32::MAX as u32);
        count.ok_or_else(|| self.expected("a whole number from 0 to 2147483647"))
    }

    /// A count that may be absent.
    pub fn limit(self, key: &str) -> Result<Option<u32>> {
        self.get(key).map(Self::count).transpose()
    }

    /// A token, by its text or by its id.
    pub fn token(self) -> Result<TokenSet> {
        match self.as_string() {
            Some(_) => Ok(TokenSet::Named(self.searched()?.to_string())),
            None => {
                self.count().map(|id| TokenSet::Ids(vec![id..=id])).map_err(|_| self.expected("a token's text or id"))
            }
        }
    }
}

fn advice(word: &str, known: &[&str]) -> String {
    match suggest::nearest(word, known.iter().map(|&name| (name, name))) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None => format!("use one of: {}", known.join(", ")),
    }
}
