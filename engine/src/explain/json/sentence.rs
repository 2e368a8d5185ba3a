//! Puts a [`Fault`] into words: what the text has, then what the keyword asks for.

use super::partial::{Kind, Node, NodeId, Partial};
use super::scalar;
use super::verdict::{Detail, Fault, Judge, Site};
use crate::explain::words::{self, count, one_of, quoted};
use crate::explain::{Cause, Rejection};
use crate::json::program::LITERALS;
use crate::json::syntax::{Content, ValueId};

use crate::automata::decode::Decoder;
use crate::automata::names::Names;
use crate::schema::keyword::{Keyword, Rule, Sized};
use crate::schema::schemas::Schemas;

/// The characters that a sentence shows from before the place where a string leaves its pattern.
const CONTEXT_CHARS: usize = 20;
const TYPE_WORDS: [&str; 7] = ["null", "a boolean", "an integer", "a number", "a string", "an array", "an object"];

/// "minLength (/properties/poem)".
pub(super) fn named(schemas: &Schemas<'_>, name: &str, keyword: &Keyword) -> String {
    let levels = match keyword.rule {
        Rule::Nothing => 0,
        Rule::DependentRequired(..) | Rule::DependentSchema(_) => 2,
        _ => 1,
    };
    let documents = &schemas.documents;
    let schema = (0..levels).fold(keyword.at, |at, _| documents.parent(at).unwrap_or(at));
    match (documents.uri(schema), words::visible(&documents.pointer(schema))) {
        (Some(uri), pointer) => format!("{name} ({uri}#{pointer})"),
        (None, pointer) if pointer.is_empty() => name.into(),
        (None, pointer) => format!("{name} ({pointer})"),
    }
}

pub(super) fn cause(schemas: &Schemas<'_>, at: ValueId, keyword: Option<&str>) -> Cause {
    Cause::Source { location: Box::new(schemas.documents.member_location(at)), keyword: keyword.map(str::to_owned) }
}

/// "the string "abc"", or as much of it as there is.
pub(super) fn subject(partial: &Partial<'_>, value: NodeId) -> String {
    let node = &partial.nodes[value];
    let noun = if partial.is_key(value) { "key" } else { "string" };
    match node.kind {
        Kind::Pending => "a value".into(),
        Kind::Literal(word) => String::from_utf8_lossy(LITERALS[word]).into(),
        Kind::Number if node.content == "-" => "a negative number".into(),
        Kind::Number if node.end.is_none() => format!("a number that begins with {}", words::excerpt(&node.content)),
        Kind::Number => format!("the number {}", words::excerpt(&node.content)),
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

/// The subject of a fault. Where no value of its kind would do, how an open one begins is beside the point.
fn culprit(partial: &Partial<'_>, Fault { value, time, .. }: Fault) -> String {
    match &partial.nodes[value] {
        Node { kind: Kind::Number, end: None, start, .. } if time == *start => "a number".into(),
        Node { kind: Kind::String, end: None, start, .. } if time == *start && !partial.is_key(value) => {
            "a string".into()
        }
        _ => subject(partial, value),
    }
}

/// The words for one fault.
pub(super) struct Wording<'w, 'j, 'a> {
    pub judge: &'w mut Judge<'j, 'a>,
    /// What the judge saw, and perhaps the rest of the last string, so that a sentence can quote it whole.
    pub shown: &'w Partial<'w>,
}

impl Wording<'_, '_, '_> {
    pub fn rejection(&mut self, fault: Fault, offset: usize) -> Rejection {
        let (message, site, at) = self.alternatives(fault).unwrap_or_else(|| {
            let (message, site, at) = self.sentence(fault);
            (message + &self.context(fault), site, at)
        });
        let keyword = self.keyword(site);
        let schemas = &self.judge.algebra.schemas;
        let is_sibling = at != keyword.at && schemas.documents.parent(at) == schemas.documents.parent(keyword.at);
        let name = if is_sibling { schemas.documents.key(at) } else { schemas.keyword_name(&keyword) };
        Rejection {
            offset,
            path: Some(self.shown.pointer(fault.value)),
            message,
            cause: cause(schemas, at, Some(name)),
        }
    }

    fn keyword(&mut self, site: Site) -> Keyword {
        self.judge.keywords(site.0)[site.1].clone()
    }

    fn name(&mut self, site: Site) -> String {
        let (keyword, schemas) = (self.keyword(site), &self.judge.algebra.schemas);
        named(schemas, schemas.keyword_name(&keyword), &keyword)
    }

    /// A value of the source, on one line.
    fn written(&self, value: ValueId) -> String {
        let documents = &self.judge.algebra.schemas.documents;
        match documents.content(value) {
            Content::String(string) => quoted(string),
            _ => words::excerpt(&documents.text(value).split_whitespace().take(48).collect::<Vec<_>>().join(" ")),
        }
    }

    /// What a `type`, `enum` or `const` lists.
    fn listed(&self, rule: &Rule) -> Option<Vec<String>> {
        match rule {
            Rule::Type { allowed, .. } => {
                Some(TYPE_WORDS.iter().zip(allowed).filter(|word| *word.1).map(|word| (*word.0).into()).collect())
            }
            Rule::Values(values) => Some(values.iter().map(|&value| self.written(value)).collect()),
            _ => None,
        }
    }

    /// What a keyword asks of a scalar, after its name.
    fn demand(&self, keyword: &Keyword) -> String {
        let wanted = match &keyword.rule {
            Rule::Minimum(cut) => scalar::bound(cut, false),
            Rule::Maximum(cut) => scalar::bound(cut, true),
            Rule::MultipleOf(step) => format!("a multiple of {}", scalar::decimal(step)),
            Rule::AtLeast(_, min) => format!("at least {}", count((*min).into(), "characters")),
            Rule::AtMost(_, max) => format!("at most {}", count((*max).into(), "characters")),
            Rule::Pattern(source) => format!("a match of `{}`", words::excerpt(source)),
            Rule::Format(_) => self.written(keyword.at),
            Rule::Not(_) => return format!("forbids {}", self.written(keyword.at)),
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

    /// Where the alternatives of a choice all stumble over the same value, and each lists what it wants: all those.
    fn alternatives(&mut self, fault: Fault) -> Option<(String, Site, ValueId)> {
        let (choice, _) = fault.context?;
        let (mut pending, mut wanted) = (vec![fault], Vec::new());
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(next) = pending.pop() {
            let rule = next.context.map(|(site, value)| (self.keyword(site).rule, value));
            if let Some((Rule::AnyOf(branches) | Rule::OneOf(branches), value)) = rule {
                if seen.insert(next.context) {
                    let faults = branches.iter().rev().filter_map(|&branch| self.judge.verdict(branch, value).fault());
                    pending.extend(faults.filter(|other| other.time == fault.time || other.value == fault.value));
                }
                continue;
            }
            let rule = self.keyword(next.site).rule;
            (next.value == fault.value && next.detail == Detail::None && !seen.is_empty()).then_some(())?;
            wanted.extend(self.listed(&rule)?);
        }
        let (subject, wanted) = (culprit(self.shown, fault), one_of(&words::distinct(wanted)));
        let message = format!("{subject} fits no alternative; {} asks for {wanted}", self.name(choice));
        Some((message, choice, self.keyword(choice).at))
    }

    /// Why the keyword applies, or that others fail too.
    fn context(&mut self, fault: Fault) -> String {
        let Some((site, value)) = fault.context else { return String::new() };
        let name = self.name(site);
        match self.keyword(site).rule {
            Rule::If { condition, .. } if self.judge.verdict(condition, value).is_yes() => {
                format!(", since the condition under {name} holds")
            }
            Rule::If { .. } => format!(", since the condition under {name} does not hold"),
            Rule::DependentSchema(entry) => format!(", since the object has the key {}", quoted(&entry.key)),
            _ => format!("; no other alternative of {name} fits either"),
        }
    }

    /// The sentence, the keyword that it blames, and the place to show.
    fn sentence(&mut self, fault @ Fault { site, value, detail, .. }: Fault) -> (String, Site, ValueId) {
        if detail == Detail::Together {
            return self.together(site, value);
        }
        let (keyword, name, shown) = (self.keyword(site), self.name(site), self.shown);
        let (node, subject, mut at) = (&shown.nodes[value], culprit(shown, fault), keyword.at);
        let (noun, units, size) = match node.kind {
            Kind::Array => ("array", "items", node.children.len()),
            Kind::Object => ("object", "keys", node.children.len()),
            _ => (if shown.is_key(value) { "key" } else { "string" }, "characters", node.content.chars().count()),
        };
        let missing = |keys: &[std::rc::Rc<str>]| {
            let keys =
                words::distinct(keys.iter().filter(|key| shown.member(value, key).is_none()).map(|key| quoted(key)));
            let (noun, pronoun) = if keys.len() == 1 { ("key", "it") } else { ("keys", "them") };
            format!("the object lacks the {noun} {}; {name} asks for {pronoun}", words::list(&keys, "and"))
        };
        let message = match (&keyword.rule, detail) {
            (rule, Detail::Child(child)) => {
                let key = &shown.key(child).content;
                if let Rule::Properties(entries) = rule {
                    at = entries.iter().find(|entry| *entry.key == **key).map_or(at, |entry| entry.at);
                }
                self.forbidden_child(site, rule, value, child)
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
                let schemas = &self.judge.algebra.schemas;
                at = schemas.documents.get(schemas.value(site.0), limit).unwrap_or(at);
                let (name, wanted) = (named(schemas, schemas.documents.key(at), &keyword), self.written(keyword.at));
                format!("the array has {} matching {wanted}; {name} {demand}", count(matches as u64, "items"))
            }
            (Rule::OneOf(_), Detail::Pair(first, second)) => format!(
                "{} fits both alternative {first} and alternative {second}, counting from 0; {name} allows only one",
                definite(&subject)
            ),
            (Rule::Not(inner), _) => match (&self.judge.keywords(*inner)[..], node.kind) {
                ([Keyword { rule: Rule::Required(keys), .. }], Kind::Object) if !keys.is_empty() => {
                    let keys: Vec<_> = keys.iter().map(|key| quoted(key)).collect();
                    format!("the object has {}; {name} forbids that", words::list(&keys, "and"))
                }
                (_, Kind::Pending) => format!("no value is allowed here; {name} forbids them all"),
                _ if self.written(at).ends_with('…') => {
                    format!("{} matches the schema under {name}, which forbids that", definite(&subject))
                }
                _ => format!("{} matches {}; {name} forbids that", definite(&subject), self.written(at)),
            },
            (Rule::Pattern(_) | Rule::Format(_), _) => {
                format!(
                    "{}; {name} {}{}",
                    self.mismatch(site, value),
                    self.demand(&keyword),
                    self.next_chars(site, value)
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
                format!("{subject} is {verdict}; {name} {}", self.demand(&keyword))
            }
        };
        (message, site, at)
    }

    fn forbidden_child(&mut self, site: Site, rule: &Rule, parent: NodeId, child: NodeId) -> String {
        let (name, shown) = (self.name(site), self.shown);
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
        for other in self.judge.settled(|judge| judge.others(site, parent)) {
            let (entries, is_pattern) = match self.keyword(other).rule {
                Rule::Properties(entries) => (entries, false),
                Rule::PatternProperties(entries) => (entries, true),
                _ => continue,
            };
            has_any |= !entries.is_empty();
            unused.extend(entries.iter().filter_map(|entry| match is_pattern {
                true => Some(format!("a match of `{}`", words::excerpt(&entry.key))),
                false => shown.member(parent, &entry.key).is_none().then(|| quoted(&entry.key)),
            }));
        }
        let left = match &words::distinct(unused)[..] {
            [] if has_any => "and every key that is allowed has been written".into(),
            [] => "and the schema names no key".into(),
            unused => format!("so the key has to be {}", one_of(unused)),
        };
        format!("{subject} is not allowed; {name} is false, {left}")
    }

    fn mismatch(&mut self, site: Site, value: NodeId) -> String {
        let (node, subject) = (&self.shown.nodes[value], subject(self.shown, value));
        let meaning = self.judge.meaning(site);
        match meaning.is_some_and(|meaning| meaning.scalars.possible().contains(&node.content) && node.end.is_some()) {
            true => format!("{subject} is outside the part of this format that can be enforced"),
            false if node.end.is_some() => format!("{subject} does not fit"),
            false => format!("{subject} cannot fit"),
        }
    }

    /// How a pattern or a format would go on from where the string leaves it.
    fn next_chars(&mut self, site: Site, value: NodeId) -> String {
        let automata =
            self.judge.meaning(site).and_then(|meaning| meaning.scalars.strings.automata(&Names::new(&[])).ok());
        let Some([automaton]) = automata.as_deref() else { return String::new() };
        let content = &self.shown.nodes[value].content;
        let at = scalar::follow(automaton, content);
        let next = words::class(words::next_ranges(automaton, at, Decoder::Idle));
        let skipped = (at.length as usize).saturating_sub(CONTEXT_CHARS);
        let before = content.chars().take(at.length as usize).skip(skipped);
        let before = quoted(&(skipped > 0).then_some('…').into_iter().chain(before).collect::<String>());
        let or_ends = if automaton.accepts(at) { "ends or " } else { "" };
        match next {
            Some(class) if class == words::ANY_CHARACTER => String::new(),
            Some(class) if at.length == 0 => format!(", which begins with {class}"),
            Some(class) => format!(", which after {before} {or_ends}goes on with {class}"),
            None => format!(", which ends after {before}"),
        }
    }

    fn together(&mut self, Site(schema, _): Site, value: NodeId) -> (String, Site, ValueId) {
        let kind = self.shown.nodes[value].kind;
        let (mut sites, mut schemas, mut next) = (Vec::new(), vec![schema], 0);
        while let Some(&schema) = schemas.get(next) {
            next += 1;
            for (index, keyword) in self.judge.keywords(schema).iter().enumerate() {
                let matters = match &keyword.rule {
                    Rule::AllOf(parts) => {
                        parts.iter().for_each(|part| schemas.extend((!schemas.contains(part)).then_some(part)));
                        false
                    }
                    Rule::Type { allowed, .. } => kind == Kind::Pending || (kind == Kind::Number && !allowed[3]),
                    Rule::Minimum(_) | Rule::Maximum(_) | Rule::MultipleOf(_) => kind != Kind::String,
                    Rule::AtLeast(Sized::String, _) | Rule::AtMost(Sized::String, _) => kind != Kind::Number,
                    Rule::Pattern(_) | Rule::Format(_) => kind != Kind::Number,
                    Rule::Values(_) | Rule::AnyOf(_) | Rule::OneOf(_) | Rule::Not(_) | Rule::If { .. } => true,
                    _ => false,
                };
                sites.extend(matters.then_some(Site(schema, index)));
            }
        }
        sites.extend(sites.is_empty().then_some(Site(schema, 0)));
        let demands: Vec<_> = sites.iter().map(|&site| (self.keyword(site), self.name(site))).collect();
        let demands: Vec<_> =
            demands.iter().map(|(keyword, name)| format!("{name} {}", self.demand(keyword))).collect();
        let subject = match kind {
            Kind::Pending if self.shown.nodes[value].key.is_some() => {
                format!("no value for the key {} can", quoted(&self.shown.key(value).content))
            }
            Kind::Pending => "no value here can".into(),
            _ => format!("{} cannot", subject(self.shown, value)),
        };
        let (site, all) = (sites[sites.len() - 1], if sites.len() == 1 { "this" } else { "all of these" });
        (format!("{subject} meet {all}: {}", words::list(&demands, "and")), site, self.keyword(site).at)
    }
}

/// "the object" for "an object".
fn definite(subject: &str) -> String {
    subject.strip_prefix("an ").map_or(subject.into(), |noun| format!("the {noun}"))
}
