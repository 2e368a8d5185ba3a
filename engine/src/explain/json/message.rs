//! Puts a [`Violation`] into words: what the text has, then what the keyword asks for.

use super::partial::{Kind, Node, NodeId, PartialJson};
use super::scalar;
use super::validator::{Detail, KeywordId, Validator, Violation};
use crate::explain::phrases::{self, count, one_of, quoted};
use crate::explain::{Cause, Rejection};
use crate::json::program::LITERALS;
use crate::json::syntax::{Content, ValueId};

use crate::automata::decode::Decoder;
use crate::automata::names::Names;
use crate::schema::keyword::{Keyword, Rule, SizeKind};
use crate::schema::schemas::Schemas;

/// The characters that a sentence shows from before the place where a string leaves its pattern.
const MAX_CONTEXT_CHARS: usize = 20;
const TYPE_WORDS: [&str; 7] = ["null", "a boolean", "an integer", "a number", "a string", "an array", "an object"];

/// A keyword's name with its schema's pointer, as in "minLength (/properties/poem)".
pub(super) fn named(schemas: &Schemas<'_>, name: &str, keyword: &Keyword) -> String {
    let levels = match keyword.rule {
        Rule::Nothing => 0,
        Rule::DependentRequired(..) | Rule::DependentSchema(_) => 2,
        _ => 1,
    };
    let documents = &schemas.documents;
    let schema = (0..levels).fold(keyword.at, |at, _| documents.parent(at).unwrap_or(at));
    match (documents.uri(schema), phrases::visible(&documents.pointer(schema))) {
        (Some(uri), pointer) => format!("{name} ({uri}#{pointer})"),
        (None, pointer) if pointer.is_empty() => name.into(),
        (None, pointer) => format!("{name} ({pointer})"),
    }
}

pub(super) fn cause(schemas: &Schemas<'_>, at: ValueId, keyword: Option<&str>) -> Cause {
    Cause::Source { location: Box::new(schemas.documents.member_location(at)), keyword: keyword.map(str::to_owned) }
}

/// A value or a key in words, as far as it is written: `the string "abc"`, `a number that begins with 7`.
pub(super) fn subject(partial: &PartialJson<'_>, value: NodeId) -> String {
    let node = &partial.nodes[value];
    let noun = if partial.is_key(value) { "key" } else { "string" };
    match node.kind {
        Kind::Pending => "a value".into(),
        Kind::Literal(word) => String::from_utf8_lossy(LITERALS[word]).into(),
        Kind::Number if node.content == "-" => "a negative number".into(),
        Kind::Number if node.end.is_none() => format!("a number that begins with {}", phrases::excerpt(&node.content)),
        Kind::Number => format!("the number {}", phrases::excerpt(&node.content)),
        Kind::String if node.end.is_some() => format!("the {noun} {}", quoted(&node.content)),
        Kind::String if partial.decoder != Decoder::Idle && node.content.is_empty() => {
            format!("a {noun} that begins with this character")
        }
        Kind::String if partial.decoder != Decoder::Idle => {
            format!("a {noun} that begins with {} and this character", quoted(&node.content))
        }
        Kind::String if node.content.is_empty() => format!("a {noun}"),
        Kind::String => format!("a {noun} that begins with {}", quoted(&node.content)),
        Kind::Array => "an array".into(),
        Kind::Object => "an object".into(),
    }
}

/// The subject of a violation. Where no value of its kind would do, how an open one begins is beside the point.
fn violation_subject(partial: &PartialJson<'_>, Violation { value, failed_at, .. }: Violation) -> String {
    match &partial.nodes[value] {
        Node { kind: Kind::Number, end: None, start, .. } if failed_at == *start => "a number".into(),
        Node { kind: Kind::String, end: None, start, .. } if failed_at == *start && !partial.is_key(value) => {
            "a string".into()
        }
        _ => subject(partial, value),
    }
}

/// Builds the message for one violation.
pub(super) struct MessageBuilder<'w, 'j, 'a> {
    pub validator: &'w mut Validator<'j, 'a>,
    /// What the validator saw, and perhaps the rest of the last string, so that a sentence can quote it whole.
    pub shown: &'w PartialJson<'w>,
}

impl MessageBuilder<'_, '_, '_> {
    pub fn rejection(&mut self, violation: Violation, offset: usize) -> Rejection {
        let (message, keyword_id, at) = self.alternatives(violation).unwrap_or_else(|| {
            let (message, keyword_id, at) = self.sentence(violation);
            (message + &self.context(violation), keyword_id, at)
        });
        let keyword = self.keyword(keyword_id);
        let schemas = &self.validator.algebra.schemas;
        let is_sibling = at != keyword.at && schemas.documents.parent(at) == schemas.documents.parent(keyword.at);
        let name = if is_sibling { schemas.documents.key(at) } else { schemas.keyword_name(&keyword) };
        Rejection {
            offset,
            path: Some(self.shown.pointer(violation.value)),
            message,
            cause: cause(schemas, at, Some(name)),
        }
    }

    fn keyword(&mut self, keyword_id: KeywordId) -> Keyword {
        self.validator.keywords(keyword_id.0)[keyword_id.1].clone()
    }

    fn name(&mut self, keyword_id: KeywordId) -> String {
        let (keyword, schemas) = (self.keyword(keyword_id), &self.validator.algebra.schemas);
        named(schemas, schemas.keyword_name(&keyword), &keyword)
    }

    /// A value of the source, on one line.
    fn source_text(&self, value: ValueId) -> String {
        let documents = &self.validator.algebra.schemas.documents;
        match documents.content(value) {
            Content::String(string) => quoted(string),
            _ => phrases::excerpt(&documents.text(value).split_whitespace().take(48).collect::<Vec<_>>().join(" ")),
        }
    }

    /// What a `type`, `enum` or `const` lists.
    fn listed(&self, rule: &Rule) -> Option<Vec<String>> {
        match rule {
            Rule::Type { allowed, .. } => {
                Some(TYPE_WORDS.iter().zip(allowed).filter(|word| *word.1).map(|word| (*word.0).into()).collect())
            }
            Rule::Values(values) => Some(values.iter().map(|&value| self.source_text(value)).collect()),
            _ => None,
        }
    }

    /// What a keyword asks of a scalar, after its name.
    fn expectation(&self, keyword: &Keyword) -> String {
        let wanted = match &keyword.rule {
            Rule::Minimum(boundary) => scalar::bound(boundary, false),
            Rule::Maximum(boundary) => scalar::bound(boundary, true),
            Rule::MultipleOf(step) => format!("a multiple of {}", scalar::decimal(step)),
            Rule::AtLeast(_, min) => format!("at least {}", count((*min).into(), "characters")),
            Rule::AtMost(_, max) => format!("at most {}", count((*max).into(), "characters")),
            Rule::Pattern(source) => format!("a match of `{}`", phrases::excerpt(source)),
            Rule::Format(_) => self.source_text(keyword.at),
            Rule::Not(_) => return format!("forbids {}", self.source_text(keyword.at)),
            Rule::OneOf(_) => "exactly one of its alternatives".into(),
            Rule::AnyOf(_) => "one of its alternatives".into(),
            Rule::If { .. } => "the branch that its condition picks".into(),
            rule => match self.listed(rule) {
                Some(listed) => one_of(&listed),
                None => return "adds more rules".into(),
            },
        };
        format!("asks for {wanted}")
    }

    /// The message for a choice whose alternatives all fail on the same value, and each list what they allow. It joins
    /// those lists.
    fn alternatives(&mut self, violation: Violation) -> Option<(String, KeywordId, ValueId)> {
        let (choice, _) = violation.context?;
        let (mut pending, mut wanted) = (vec![violation], Vec::new());
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(next) = pending.pop() {
            let rule = next.context.map(|(keyword_id, value)| (self.keyword(keyword_id).rule, value));
            if let Some((Rule::AnyOf(branches) | Rule::OneOf(branches), value)) = rule {
                if seen.insert(next.context) {
                    let violations =
                        branches.iter().rev().filter_map(|&branch| self.validator.verdict(branch, value).violation());
                    pending.extend(
                        violations
                            .filter(|other| other.failed_at == violation.failed_at || other.value == violation.value),
                    );
                }
                continue;
            }
            let rule = self.keyword(next.keyword_id).rule;
            (next.value == violation.value && next.detail == Detail::None && !seen.is_empty()).then_some(())?;
            wanted.extend(self.listed(&rule)?);
        }
        let (subject, wanted) = (violation_subject(self.shown, violation), one_of(&phrases::distinct(wanted)));
        let message = format!("{subject} fits no alternative; {} asks for {wanted}", self.name(choice));
        Some((message, choice, self.keyword(choice).at))
    }

    /// The clause that ends a message: why the keyword applies, or that the other alternatives fail too.
    fn context(&mut self, violation: Violation) -> String {
        let Some((keyword_id, value)) = violation.context else { return String::new() };
        let name = self.name(keyword_id);
        match self.keyword(keyword_id).rule {
            Rule::If { condition, .. } if self.validator.verdict(condition, value).is_yes() => {
                format!(", since the condition under {name} holds")
            }
            Rule::If { .. } => format!(", since the condition under {name} does not hold"),
            Rule::DependentSchema(entry) => format!(", since the object has the key {}", quoted(&entry.key)),
            _ => format!("; no other alternative of {name} fits either"),
        }
    }

    /// The sentence, the keyword that it blames, and the value in the schema to point at.
    fn sentence(
        &mut self,
        violation @ Violation { keyword_id, value, detail, .. }: Violation,
    ) -> (String, KeywordId, ValueId) {
        if detail == Detail::Together {
            return self.together(keyword_id, value);
        }
        let (keyword, name, shown) = (self.keyword(keyword_id), self.name(keyword_id), self.shown);
        let (node, subject, mut at) = (&shown.nodes[value], violation_subject(shown, violation), keyword.at);
        let (noun, units, size) = match node.kind {
            Kind::Array => ("array", "items", node.children.len()),
            Kind::Object => ("object", "keys", node.children.len()),
            _ => (if shown.is_key(value) { "key" } else { "string" }, "characters", node.content.chars().count()),
        };
        let missing = |keys: &[std::rc::Rc<str>]| {
            let keys =
                phrases::distinct(keys.iter().filter(|key| shown.member(value, key).is_none()).map(|key| quoted(key)));
            let (noun, pronoun) = if keys.len() == 1 { ("key", "it") } else { ("keys", "them") };
            format!("the object lacks the {noun} {}; {name} asks for {pronoun}", phrases::list(&keys, "and"))
        };
        let message = match (&keyword.rule, detail) {
            (rule, Detail::Child(child)) => {
                let key = &shown.key(child).content;
                if let Rule::Properties(entries) = rule {
                    at = entries.iter().find(|entry| *entry.key == **key).map_or(at, |entry| entry.at);
                }
                self.forbidden_child(keyword_id, rule, value, child)
            }
            (Rule::Nothing, _) => format!("no value is allowed here: the schema is {name}"),
            (Rule::AtLeast(_, min), _) => {
                format!("the {noun} has {}; {name} asks for {min}", count(size as u64, units))
            }
            (Rule::AtMost(_, max), _) if node.end.is_some() => {
                format!("the {noun} has {}; {name} allows {max}", count(size as u64, units))
            }
            (Rule::AtMost(_, max), _) => {
                format!("the {noun} would have more than {}; {name} allows {max}", count((*max).into(), units))
            }
            (Rule::Required(keys), _) => missing(keys),
            (Rule::DependentRequired(key, others), _) => format!("{} beside {}", missing(others), quoted(key)),
            (Rule::UniqueItems, Detail::Pair(first, second)) => {
                format!("item {second} equals item {first}, counting from 0; {name} asks that all differ")
            }
            (Rule::Contains { min, max, .. }, Detail::Matches(matches)) => {
                let (limit, demand) = match max {
                    Some(max) if matches > *max as usize => ("maxContains", format!("allows {max}")),
                    _ => ("minContains", format!("asks for {min}")),
                };
                let schemas = &self.validator.algebra.schemas;
                at = schemas.documents.get(schemas.value(keyword_id.0), limit).unwrap_or(at);
                let (name, wanted) =
                    (named(schemas, schemas.documents.key(at), &keyword), self.source_text(keyword.at));
                format!("the array has {} matching {wanted}; {name} {demand}", count(matches as u64, "items"))
            }
            (Rule::OneOf(_), Detail::Pair(first, second)) => format!(
                "{} fits both alternative {first} and alternative {second}, counting from 0; {name} allows only one",
                definite(&subject)
            ),
            (Rule::Not(inner), _) => match (&self.validator.keywords(*inner)[..], node.kind) {
                ([Keyword { rule: Rule::Required(keys), .. }], Kind::Object) if !keys.is_empty() => {
                    let keys: Vec<_> = keys.iter().map(|key| quoted(key)).collect();
                    format!("the object has {}; {name} forbids that", phrases::list(&keys, "and"))
                }
                (_, Kind::Pending) => format!("no value is allowed here; {name} forbids them all"),
                _ if self.source_text(at).ends_with('…') => {
                    format!("{} matches the schema under {name}, which forbids that", definite(&subject))
                }
                _ => format!("{} matches {}; {name} forbids that", definite(&subject), self.source_text(at)),
            },
            (Rule::Pattern(_) | Rule::Format(_), _) => {
                format!(
                    "{}; {name} {}{}",
                    self.mismatch(keyword_id, value),
                    self.expectation(&keyword),
                    self.next_chars(keyword_id, value)
                )
            }
            (Rule::Type { by_spelling: true, allowed }, _) if allowed[2] && node.kind == Kind::Number => {
                format!(
                    "{subject} is not allowed; {name} asks for an integer, which in draft 4 has no point or exponent"
                )
            }
            (rule, _) => {
                let verdict = match rule {
                    Rule::Minimum(_) => "too small",
                    Rule::Maximum(_) => "too large",
                    _ => "not allowed",
                };
                let is_listed = matches!(rule, Rule::Values(_)) && matches!(node.kind, Kind::Array | Kind::Object);
                let subject = if is_listed { format!("this {noun}") } else { subject };
                format!("{subject} is {verdict}; {name} {}", self.expectation(&keyword))
            }
        };
        (message, keyword_id, at)
    }

    /// The sentence for a member or an item that its container's keyword does not allow at all.
    fn forbidden_child(&mut self, keyword_id: KeywordId, rule: &Rule, parent: NodeId, child: NodeId) -> String {
        let (name, shown) = (self.name(keyword_id), self.shown);
        if shown.nodes[parent].kind == Kind::Array {
            let index = shown.nodes[parent].children.binary_search(&child).unwrap_or_default();
            return match rule {
                Rule::UnevaluatedItems(_) => {
                    format!(
                        "item {index}, counting from 0, is not allowed; {name} is false, and no other keyword covers it"
                    )
                }
                _ if index == 0 => format!("the array would have an item; {name} allows none"),
                _ => format!("the array would have more than {}; {name} allows no more", count(index as u64, "items")),
            };
        }
        let key = shown.nodes[child].key.unwrap_or(child);
        let is_unwritten = shown.nodes[key].content.is_empty() && shown.nodes[key].end.is_none();
        let subject =
            if is_unwritten && shown.decoder == Decoder::Idle { "another key".into() } else { subject(shown, key) };
        if !matches!(rule, Rule::AdditionalProperties(_) | Rule::UnevaluatedProperties(_)) {
            return format!("{subject} is not allowed; {name} forbids it");
        }
        let (mut unused, mut has_any) = (Vec::new(), false);
        for other in self.validator.with_verdicts(|validator| validator.covering_keywords(keyword_id, parent)) {
            let (entries, is_pattern) = match self.keyword(other).rule {
                Rule::Properties(entries) => (entries, false),
                Rule::PatternProperties(entries) => (entries, true),
                _ => continue,
            };
            has_any |= !entries.is_empty();
            unused.extend(entries.iter().filter_map(|entry| match is_pattern {
                true => Some(format!("a match of `{}`", phrases::excerpt(&entry.key))),
                false => shown.member(parent, &entry.key).is_none().then(|| quoted(&entry.key)),
            }));
        }
        let left = match &phrases::distinct(unused)[..] {
            [] if has_any => "and every key that is allowed has been written".into(),
            [] => "and the schema names no key".into(),
            unused => format!("so the key has to be {}", one_of(unused)),
        };
        format!("{subject} is not allowed; {name} is false, {left}")
    }

    /// The first half of the sentence for a string that does not fit a pattern or a format.
    fn mismatch(&mut self, keyword_id: KeywordId, value: NodeId) -> String {
        let (node, subject) = (&self.shown.nodes[value], subject(self.shown, value));
        let value_set = self.validator.value_set(keyword_id);
        match value_set
            .is_some_and(|value_set| value_set.scalars.possible().contains(&node.content) && node.end.is_some())
        {
            true => format!("{subject} is outside the part of this format that can be enforced"),
            false if node.end.is_some() => format!("{subject} does not fit"),
            false => format!("{subject} cannot fit"),
        }
    }

    /// How a pattern or a format would go on from where the string leaves it.
    fn next_chars(&mut self, keyword_id: KeywordId, value: NodeId) -> String {
        let automata = self
            .validator
            .value_set(keyword_id)
            .and_then(|value_set| value_set.scalars.strings.automata(self.validator.algebra.cx, &Names::new(&[])).ok());
        let Some([automaton]) = automata.as_deref() else { return String::new() };
        let content = &self.shown.nodes[value].content;
        let at = scalar::follow(automaton, content);
        let next = phrases::class(phrases::next_ranges(automaton, at, Decoder::Idle));
        let skipped = (at.length as usize).saturating_sub(MAX_CONTEXT_CHARS);
        let before = content.chars().take(at.length as usize).skip(skipped);
        let before = quoted(&(skipped > 0).then_some('…').into_iter().chain(before).collect::<String>());
        let or_ends = if automaton.accepts(at) { "ends or " } else { "" };
        match next {
            Some(class) if class == phrases::ANY_CHARACTER => String::new(),
            Some(class) if at.length == 0 => format!(", which begins with {class}"),
            Some(class) => format!(", which after {before} {or_ends}goes on with {class}"),
            None => format!(", which ends after {before}"),
        }
    }

    /// Like [`Self::sentence`], for keywords that no value can meet together although each alone can be met.
    fn together(&mut self, KeywordId(schema, _): KeywordId, value: NodeId) -> (String, KeywordId, ValueId) {
        let kind = self.shown.nodes[value].kind;
        let (mut keyword_ids, mut schemas, mut next) = (Vec::new(), vec![schema], 0);
        while let Some(&schema) = schemas.get(next) {
            next += 1;
            for (index, keyword) in self.validator.keywords(schema).iter().enumerate() {
                let matters = match &keyword.rule {
                    Rule::AllOf(parts) => {
                        parts.iter().for_each(|part| schemas.extend((!schemas.contains(part)).then_some(part)));
                        false
                    }
                    Rule::Type { allowed, .. } => kind == Kind::Pending || (kind == Kind::Number && !allowed[3]),
                    Rule::Minimum(_) | Rule::Maximum(_) | Rule::MultipleOf(_) => kind != Kind::String,
                    Rule::AtLeast(SizeKind::String, _) | Rule::AtMost(SizeKind::String, _) => kind != Kind::Number,
                    Rule::Pattern(_) | Rule::Format(_) => kind != Kind::Number,
                    Rule::Values(_) | Rule::AnyOf(_) | Rule::OneOf(_) | Rule::Not(_) | Rule::If { .. } => true,
                    _ => false,
                };
                keyword_ids.extend(matters.then_some(KeywordId(schema, index)));
            }
        }
        keyword_ids.extend(keyword_ids.is_empty().then_some(KeywordId(schema, 0)));
        let expectations: Vec<_> =
            keyword_ids.iter().map(|&keyword_id| (self.keyword(keyword_id), self.name(keyword_id))).collect();
        let expectations: Vec<_> =
            expectations.iter().map(|(keyword, name)| format!("{name} {}", self.expectation(keyword))).collect();
        let subject = match kind {
            Kind::Pending if self.shown.nodes[value].key.is_some() => {
                format!("no value for the key {} can", quoted(&self.shown.key(value).content))
            }
            Kind::Pending => "no value here can".into(),
            _ => format!("{} cannot", subject(self.shown, value)),
        };
        let (keyword_id, all) =
            (keyword_ids[keyword_ids.len() - 1], if keyword_ids.len() == 1 { "this" } else { "all of these" });
        (
            format!("{subject} meet {all}: {}", phrases::list(&expectations, "and")),
            keyword_id,
            self.keyword(keyword_id).at,
        )
    }
}

/// The subject with the definite article: "the object" for "an object".
fn definite(subject: &str) -> String {
    subject.strip_prefix("an ").map_or(subject.into(), |noun| format!("the {noun}"))
}
