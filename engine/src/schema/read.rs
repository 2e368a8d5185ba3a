//! Reads the keywords of one schema, by the rules of its draft, and refuses those that are malformed.

use std::rc::Rc;

use super::documents::Documents;
use super::keyword::{Entry, Keyword, Rule, SchemaId, SizeKind, TRUE, TYPES, introduced};
use super::overlooked::DraftMode;
use super::resolve::Draft;
use super::schemas::{Schemas, Scope};
use super::sloppy::{self, Sloppy};
use super::{catalogue, suggest, uri};
use crate::automata::format;
use crate::automata::number::{Boundary, Decimal, Digits};
use crate::json::syntax::{Content, ValueId};
use crate::util::limits;
use crate::{CompileError, CompileErrorKind};

type Result<T> = std::result::Result<T, CompileError>;

const BLANK_HELP: &str = "in YAML, quote a value that begins with `#`, and indent what belongs to a key";

/// Reads the keywords of the schema at `value`.
pub(super) struct KeywordReader<'s, 'a> {
    schemas: &'s mut Schemas<'a>,
    value: ValueId,
    scope: Scope,
    draft: Draft,
    /// The last draft whose keywords count: `draft`, unless those that it overlooks are enforced.
    latest: Draft,
    mode: DraftMode,
    /// The mode of the subschemas inside the keyword that is being read.
    inner: DraftMode,
}

/// The exact value of a number in the source.
pub(super) fn decimal(documents: &Documents<'_>, value: ValueId) -> Result<Decimal> {
    let text = documents.text(value);
    let number = (text.len() as i64 <= 2 * limits::MAX_NUMBER_DIGITS).then(|| Digits::read(text.as_bytes()).value());
    number.filter(|number| number.magnitude().max(-number.exponent()) <= limits::MAX_NUMBER_DIGITS).ok_or_else(|| {
        let message = format!("written out, this number has more than {} digits", limits::MAX_NUMBER_DIGITS);
        documents
            .error(CompileErrorKind::TooLarge, value, message)
            .help("use a number nearer to 1, or leave the keyword out")
    })
}

impl<'s, 'a> KeywordReader<'s, 'a> {
    pub fn new(schemas: &'s mut Schemas<'a>, value: ValueId, scope: Scope, mode: DraftMode) -> Self {
        let draft = schemas.draft(value);
        let latest = if mode != DraftMode::Declared && schemas.enforces(value) { Draft::Of2020 } else { draft };
        Self { schemas, value, scope, draft, latest, mode, inner: mode }
    }

    fn documents(&self) -> &Documents<'a> {
        &self.schemas.documents
    }

    fn malformed(&self, at: ValueId, expected: &str) -> CompileError {
        if self.documents().is_blank(at) {
            let message = format!("expected {expected}, but nothing is written");
            return self.documents().error(CompileErrorKind::Malformed, at, message).help(BLANK_HELP);
        }
        let found = match self.documents().content(at) {
            Content::Array(_) => "an array",
            Content::Object(_) => "an object",
            _ => Some(self.documents().text(at)).filter(|text| text.len() < 40).unwrap_or("this"),
        };
        let error =
            self.documents().error(CompileErrorKind::Malformed, at, format!("expected {expected}, not {found}"));
        error.help(format!("write {expected} here, or remove the keyword"))
    }

    /// A keyword beside the one being read, if this draft knows it.
    fn sibling(&self, name: &str) -> Option<ValueId> {
        let at = self.documents().get(self.value, name)?;
        let counts = !self.schemas.ignored.contains(&at) && Sloppy::of(self.documents(), at).is_none();
        (introduced(name)? <= self.latest && counts).then_some(at)
    }

    pub fn keywords(mut self) -> Result<Vec<Keyword>> {
        let members = match self.documents().content(self.value) {
            Content::Bool(holds) if *holds || self.schemas.ignored.contains(&self.value) => return Ok(Vec::new()),
            Content::Bool(_) => return Ok(vec![Keyword { at: self.value, rule: Rule::Nothing }]),
            Content::Object(members) => members.clone(),
            _ if sloppy::is_empty_schema(self.documents(), self.value) => return Ok(Vec::new()),
            _ if self.documents().is_blank(self.value) => return Err(self.malformed(self.value, "a schema")),
            Content::String(name) if TYPES.contains(&&**name) => {
                return Err(self.malformed(self.value, "a schema").help(format!("write {{\"type\": \"{name}\"}}")));
            }
            _ => {
                return Err(self
                    .malformed(self.value, "a schema")
                    .help("a schema is an object, such as {\"type\": \"string\"}, or a boolean"));
            }
        };
        if self.documents().parent(self.value).is_none() {
            catalogue::check_is_schema(self.documents(), self.value)?;
        }
        if let Some(at) = self.widening_keyword() {
            let readings =
                [DraftMode::Latest, DraftMode::Declared].map(|one| self.schemas.at(self.value, self.scope, one));
            return Ok(vec![Keyword { at, rule: Rule::AllOf(readings.into()) }]);
        }
        let mut keywords = Vec::with_capacity(members.len());
        for at in members {
            let name = self.documents().key(at).clone();
            // Ignored properties still name their keys, or `additionalProperties` would forbid more than it did.
            let is_ignored =
                self.schemas.ignored.contains(&at) && !matches!(&*name, "properties" | "patternProperties");
            let is_overlooked = self.schemas.is_overlooked(self.value, at);
            self.schemas.has_overlooked |= is_overlooked;
            let counts = introduced(&name).is_some() && !is_ignored && (!is_overlooked || self.latest > self.draft);
            if !counts || Sloppy::of(self.documents(), at).is_some() {
                continue;
            }
            self.inner = if is_overlooked { DraftMode::Latest } else { self.mode };
            if matches!(&*name, "dependencies" | "dependentRequired" | "dependentSchemas") {
                for at in self.object(at)? {
                    let rule = self.dependency(&name, at)?;
                    keywords.extend((!self.schemas.ignored.contains(&at)).then_some(Keyword { at, rule }));
                }
            } else if let Some(rule) = self.rule(&name, at)? {
                keywords.push(Keyword { at, rule });
            }
            if &*name == "properties" {
                keywords.extend(self.documents().members(at).iter().filter_map(|&at| self.required_property(at)));
            }
        }
        Ok(keywords)
    }

    /// Under [`DraftMode::Both`]: a keyword by which one reading may allow what the other does not, because it negates
    /// a schema, or leaves to a sibling what it would otherwise forbid. Every other keyword only narrows when its
    /// schemas do.
    fn widening_keyword(&self) -> Option<ValueId> {
        (self.mode == DraftMode::Both).then_some(())?;
        let negating = ["not", "if"].into_iter().filter_map(|name| self.sibling(name));
        let sharing = [("items", "prefixItems"), ("contains", "minContains"), ("contains", "maxContains")];
        negating
            .filter(|&at| self.schemas.diverges(at))
            .chain(sharing.into_iter().filter_map(|(one, other)| self.sibling(one).and(self.sibling(other))))
            .chain(["unevaluatedItems", "unevaluatedProperties"].into_iter().filter_map(|name| self.sibling(name)))
            .next()
    }

    /// The `required` keyword that `"required": true` in the schema of a property stands for in its object.
    fn required_property(&self, property: ValueId) -> Option<Keyword> {
        let at = self.documents().get(property, "required").filter(|&at| self.documents().is_true(at))?;
        let is_enforced = || self.inner != DraftMode::Declared && self.schemas.enforces(property);
        let counts =
            !self.schemas.ignored.contains(&at) && (!self.schemas.is_overlooked(property, at) || is_enforced());
        counts.then(|| Keyword { at, rule: Rule::Required(vec![self.documents().key(property).clone()]) })
    }

    fn rule(&mut self, name: &str, at: ValueId) -> Result<Option<Rule>> {
        let is_boolean = matches!(self.documents().content(at), Content::Bool(_));
        let is_array = matches!(self.documents().content(at), Content::Array(_));
        Ok(Some(match name {
            "type" => self.types(at)?,
            "enum" => self.values(self.array(at, "an array of the allowed values")?)?,
            "const" => self.values(vec![at])?,
            "minimum" => Rule::Minimum(Boundary { value: self.number(at)?, above: self.flag("exclusiveMinimum") }),
            "maximum" => Rule::Maximum(Boundary { value: self.number(at)?, above: !self.flag("exclusiveMaximum") }),
            "exclusiveMinimum" if !is_boolean => Rule::Minimum(Boundary::above(self.number(at)?)),
            "exclusiveMaximum" if !is_boolean => Rule::Maximum(Boundary::below(self.number(at)?)),
            "multipleOf" => match self.number(at)? {
                step if step > Decimal::ZERO => Rule::MultipleOf(step),
                _ => return Err(self.malformed(at, "a number above zero")),
            },
            "minLength" => Rule::AtLeast(SizeKind::String, self.count(at)?),
            "maxLength" => Rule::AtMost(SizeKind::String, self.count(at)?),
            "minItems" => Rule::AtLeast(SizeKind::Array, self.count(at)?),
            "maxItems" => Rule::AtMost(SizeKind::Array, self.count(at)?),
            "minProperties" => Rule::AtLeast(SizeKind::Object, self.count(at)?),
            "maxProperties" => Rule::AtMost(SizeKind::Object, self.count(at)?),
            "pattern" => Rule::Pattern(self.string(at)?),
            "format" if self.draft < Draft::Seven && &*self.string(at)? == "hostname" => {
                Rule::Format(format::old_hostname())
            }
            "format" => return Ok(format::find(&self.string(at)?).map(Rule::Format)),
            "$ref" | "$dynamicRef" | "$recursiveRef" => Rule::AllOf(vec![self.reference(name, at)?]),
            "allOf" => Rule::AllOf(self.schema_list(at)?),
            "anyOf" => Rule::AnyOf(self.schema_list(at)?),
            "oneOf" => Rule::OneOf(self.schema_list(at)?),
            "not" => Rule::Not(self.schema(at)),
            "if" => {
                let [then, otherwise] =
                    ["then", "else"].map(|name| self.sibling(name).map_or(TRUE, |at| self.schema(at)));
                Rule::If { condition: self.schema(at), then, otherwise }
            }
            "properties" => Rule::Properties(self.entries(at)?),
            "patternProperties" => Rule::PatternProperties(self.entries(at)?),
            "additionalProperties" => Rule::AdditionalProperties(self.schema(at)),
            "unevaluatedProperties" => Rule::UnevaluatedProperties(self.schema(at)),
            "propertyNames" => Rule::PropertyNames(self.schema(at)),
            "required" if is_boolean => {
                let help = "list the property's name in the \"required\" array of the object that has it";
                return Err(self.malformed(at, "an array of key names").help(help));
            }
            "required" => Rule::Required(self.names(at)?),
            "prefixItems" => Rule::PrefixItems(self.schema_list(at)?),
            "items" if is_array => Rule::PrefixItems(self.schema_list(at)?),
            "items" => Rule::Items(self.tuple_length("prefixItems").unwrap_or(0), self.schema(at)),
            "additionalItems" => {
                return Ok(self.tuple_length("items").map(|length| Rule::Items(length, self.schema(at))));
            }
            "contains" => {
                let [min, max] =
                    ["minContains", "maxContains"].map(|name| self.sibling(name).map(|at| self.count(at)).transpose());
                Rule::Contains {
                    schema: self.schema(at),
                    min: min?.unwrap_or(1),
                    max: max?,
                    evaluates: self.latest >= Draft::Of2020,
                }
            }
            "uniqueItems" if !is_boolean => return Err(self.malformed(at, "true or false")),
            "uniqueItems" if self.documents().is_true(at) => Rule::UniqueItems,
            "unevaluatedItems" => Rule::UnevaluatedItems(self.schema(at)),
            _ => return Ok(None),
        }))
    }

    fn values(&self, values: Vec<ValueId>) -> Result<Rule> {
        match values.iter().find(|&&value| self.documents().is_blank(value)) {
            Some(&blank) => Err(self.malformed(blank, "a value")),
            None => Ok(Rule::Values(values)),
        }
    }

    fn types(&self, at: ValueId) -> Result<Rule> {
        let mut allowed = [false; 7];
        let names = if let Content::Array(names) = self.documents().content(at) { &names[..] } else { &[at] };
        for &name in names {
            let written = match self.documents().content(name) {
                Content::Null if self.documents().is_blank(name) => {
                    return Err(self.malformed(name, "the name of a JSON type"));
                }
                Content::Null if name == at => {
                    let help = "write \"null\" in quotes to allow only null, or remove the keyword to allow any type";
                    return Err(self.malformed(name, "the name of a JSON type").help(help));
                }
                Content::Null => "null".into(),
                _ => self.string(name)?,
            };
            let Some(index) = TYPES.iter().position(|known| *known == &*written) else {
                let others = [
                    ("str", 4),
                    ("text", 4),
                    ("int", 2),
                    ("float", 3),
                    ("double", 3),
                    ("bool", 1),
                    ("list", 5),
                    ("dict", 6),
                    ("none", 0),
                ];
                let help = match suggest::nearest(&written, TYPES.into_iter().zip(0..).chain(others)) {
                    Some(index) => format!("did you mean \"{}\"?", TYPES[index]),
                    None => format!("the types are {}", TYPES.join(", ")),
                };
                return Err(self.malformed(name, "the name of a JSON type").help(help));
            };
            allowed[index] = true;
        }
        // OpenAPI 3.0 adds null to the type in this way.
        let nullable = self.documents().get(self.value, "nullable").is_some_and(|at| self.documents().is_true(at));
        allowed[0] |= nullable && self.draft == Draft::Unstated;
        Ok(Rule::Type { allowed, by_spelling: self.draft == Draft::Four })
    }

    fn reference(&mut self, name: &str, at: ValueId) -> Result<SchemaId> {
        let anchor = uri::split_fragment(&self.string(at)?).1;
        let Schemas { resolver, documents, .. } = &mut *self.schemas;
        let mut target = resolver.resolve(documents, at)?;
        // A dynamic reference moves to the outermost anchor of its name, but only if it first lands on such an anchor.
        let anchors = &resolver.resource(resolver.resource_of(documents, target)).dynamic_anchors;
        if name != "$ref" && anchors.iter().any(|(known, value)| **known == *anchor && *value == target) {
            target = self.schemas.dynamic_anchor(self.scope, &anchor).unwrap_or(target);
        }
        Ok(self.schema(target))
    }

    fn dependency(&mut self, keyword: &str, at: ValueId) -> Result<Rule> {
        let is_list = matches!(self.documents().content(at), Content::Array(_));
        let is_null = matches!(self.documents().content(at), Content::Null);
        if keyword == "dependentRequired" || (keyword == "dependencies" && (is_list || is_null)) {
            let names = if sloppy::is_empty_list(self.documents(), at) { Vec::new() } else { self.names(at)? };
            return Ok(Rule::DependentRequired(self.documents().key(at).clone(), names));
        }
        Ok(Rule::DependentSchema(self.entry(at)))
    }

    /// Whether the sibling keyword `name` is `true`, as draft 4's exclusive bounds are.
    fn flag(&self, name: &str) -> bool {
        self.sibling(name).is_some_and(|at| self.documents().is_true(at))
    }

    /// The length of the array under `name`, even while that keyword is ignored: it still says where the rest begins.
    fn tuple_length(&self, name: &str) -> Option<u32> {
        let at = self.documents().get(self.value, name).filter(|_| introduced(name) <= Some(self.latest))?;
        if let Content::Array(items) = self.documents().content(at) { Some(items.len() as u32) } else { None }
    }

    fn schema(&mut self, at: ValueId) -> SchemaId {
        self.schemas.at(at, self.scope, self.inner)
    }

    fn schema_list(&mut self, at: ValueId) -> Result<Vec<SchemaId>> {
        Ok(self.array(at, "an array of schemas")?.into_iter().map(|item| self.schema(item)).collect())
    }

    fn entry(&mut self, at: ValueId) -> Entry {
        Entry { key: self.documents().key(at).clone(), at, schema: self.schema(at) }
    }

    fn entries(&mut self, at: ValueId) -> Result<Vec<Entry>> {
        let mut entries: Vec<_> = self.object(at)?.into_iter().map(|member| self.entry(member)).collect();
        if self.schemas.ignored.contains(&at) {
            entries.iter_mut().for_each(|entry| entry.schema = TRUE);
        }
        Ok(entries)
    }

    fn object(&self, at: ValueId) -> Result<Vec<ValueId>> {
        if let Content::Object(members) = self.documents().content(at) {
            Ok(members.clone())
        } else {
            Err(self.malformed(at, "an object"))
        }
    }

    fn array(&self, at: ValueId, expected: &str) -> Result<Vec<ValueId>> {
        if let Content::Array(items) = self.documents().content(at) {
            Ok(items.clone())
        } else {
            Err(self.malformed(at, expected))
        }
    }

    fn names(&self, at: ValueId) -> Result<Vec<Rc<str>>> {
        self.array(at, "an array of key names")?.into_iter().map(|name| self.string(name)).collect()
    }

    fn string(&self, at: ValueId) -> Result<Rc<str>> {
        self.documents().string(at).cloned().ok_or_else(|| self.malformed(at, "a string"))
    }

    fn number(&self, at: ValueId) -> Result<Decimal> {
        if let Content::Number = self.documents().content(at) {
            decimal(self.documents(), at)
        } else {
            Err(self.malformed(at, "a number"))
        }
    }

    fn count(&self, at: ValueId) -> Result<u32> {
        self.number(at)
            .ok()
            .and_then(|number| number.to_count())
            .ok_or_else(|| self.malformed(at, "a whole number, zero or more"))
    }
}
