//! A schema as an indented list: a line for each field, with its description and what it may hold.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::summary::{ARRAY, INTEGER, NULL, NUMBER, OBJECT, Summary};
use crate::json::syntax::{Content, ValueId};
use crate::schema::keyword::{SchemaId, TYPES};
use crate::schema::schemas::Schemas;

/// How much an outline shows.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    /// The levels of the list.
    pub depth: usize,
    /// The values of one `enum`.
    pub values: usize,
}

#[derive(Default)]
pub(super) struct Outline {
    pub text: String,
    pub is_shortened: bool,
    /// The keys, descriptions and values that it takes from the schema.
    pub quoted: Vec<String>,
}

pub(super) fn read<'a>(schema: &'a str, documents: &'a BTreeMap<String, String>) -> Option<Schemas<'a>> {
    let mut schemas = Schemas::new(schema, documents).ok()?;
    // The keywords that an older draft overlooks were meant too.
    schemas.enforce(None);
    Some(schemas)
}

impl Outline {
    /// `None` if it would have more than `max_bytes`.
    pub fn of(schemas: &mut Schemas<'_>, detail: Detail, max_bytes: usize) -> Option<Self> {
        let mut writer = Writer { schemas, detail, max_bytes, outline: Self::default(), open: Vec::new() };
        writer.root()?;
        Some(writer.outline)
    }
}

/// A line of the list that is still to be written.
struct Entry {
    label: String,
    /// For a field.
    key: Option<Rc<str>>,
    summary: Summary,
    is_optional: bool,
}

struct Writer<'w, 'a> {
    schemas: &'w mut Schemas<'a>,
    detail: Detail,
    max_bytes: usize,
    outline: Outline,
    /// The objects whose fields are being listed: where those are written, and what the list calls the object.
    open: Vec<(ValueId, String)>,
}

impl Writer<'_, '_> {
    fn root(&mut self) -> Option<()> {
        let root = self.schemas.root;
        let summary = Summary::of(self.schemas, &[root]);
        // A `response_format` or a tool definition has a description beside the schema that it wraps.
        let documents = &self.schemas.documents;
        let wrapper = documents.parent(self.schemas.value(root));
        let wrapped = wrapper.and_then(|wrapper| documents.string(documents.get(wrapper, "description")?)).cloned();
        for description in wrapped.iter().chain(&summary.description) {
            let line = self.quote(description);
            self.write(0, &line)?;
        }
        let is_record = summary.may_be(OBJECT) && !summary.properties.is_empty();
        let (notes, entries) = self.examine(summary, "the whole answer", 0);
        let heading = match (is_record, notes.join(", ").as_str()) {
            (true, _) => "Answer with a JSON object with these fields:".to_owned(),
            (false, "") => "Answer with JSON.".to_owned(),
            (false, notes) => format!("Answer with JSON: {notes}{}", if entries.is_empty() { "." } else { ":" }),
        };
        self.write(0, &heading)?;
        entries.into_iter().try_for_each(|entry| self.entry(entry, 0))
    }

    fn entry(&mut self, Entry { label, key, summary, is_optional }: Entry, level: usize) -> Option<()> {
        if summary.is_impossible {
            return Some(());
        }
        // Generators make a title out of each key, which says nothing new.
        let title = summary.title.as_ref().filter(|title| !same_words(title, &label) && summary.properties.is_empty());
        let description = summary.description.as_ref().or(title).cloned().map(|text| self.quote(&text));
        let (depth, nullable) = (self.open.len(), summary.nullable);
        let (mut notes, entries) = self.examine(summary, &label, level + 1);
        notes.extend(is_optional.then(|| "optional".into()));
        let mut line = format!("- {label}");
        if !notes.is_empty() {
            line += &format!(" ({})", notes.join(", "));
        }
        line.extend(description.map(|description| format!(": {description}")));
        // Without this a small model fills the field with whatever is at hand.
        if let Some(key) = key.filter(|_| nullable) {
            line = format!("{}. If there is none, write {}: null", line.trim_end_matches('.'), string(&key));
        }
        self.write(level, &line)?;
        entries.into_iter().try_for_each(|entry| self.entry(entry, level + 1))?;
        self.open.truncate(depth);
        Some(())
    }

    /// What to say of a value on its own line, and the lines that go under it, at `level`.
    fn examine(&mut self, mut summary: Summary, name: &str, level: usize) -> (Vec<String>, Vec<Entry>) {
        let (mut notes, mut entries) = (Vec::new(), Vec::new());
        let (mut kind, nullable) = (String::new(), summary.nullable);
        // A list of lists of objects is one line, with the objects' fields under it.
        for _ in 0..self.detail.depth {
            if !(summary.may_be(ARRAY) && !summary.items.is_empty() && summary.tuple.is_empty()) {
                break;
            }
            notes.append(&mut summary.rules);
            kind += if kind.is_empty() { "list of " } else { "lists of " };
            summary = Summary::of(self.schemas, &summary.items);
            notes.extend(summary.description.clone().map(|text| format!("each: {}", self.quote(&text))));
        }
        let in_list = !kind.is_empty();
        let around = summary.properties_at.and_then(|at| self.open.iter().find(|open| open.0 == at));
        if let Some((_, outer)) = around {
            kind += &format!("{} like {outer}", if in_list { "objects" } else { "object" });
        } else if let Some(values) = summary.values.take() {
            kind += &self.values(&values, in_list, nullable);
            summary.rules.clear();
        } else {
            entries = self.entries(&summary);
            self.open.extend(summary.properties_at.map(|at| (at, name.to_owned())));
            kind += &if summary.alternatives.is_empty() { types(&summary, in_list) } else { "one of these".to_owned() };
        }
        if nullable {
            kind += if kind.is_empty() { "null" } else { " or null" };
        }
        if level >= self.detail.depth && !entries.is_empty() {
            self.outline.is_shortened = true;
            entries.clear();
        }
        notes.splice(..0, (!kind.is_empty()).then_some(kind));
        notes.extend(summary.rules.into_iter().map(|rule| if in_list { format!("each {rule}") } else { rule }));
        (notes, entries)
    }

    /// The fields of an object, the places of a tuple, and the alternatives of a choice.
    fn entries(&mut self, summary: &Summary) -> Vec<Entry> {
        // Each line has at least this many bytes, so more entries than fit need not be read.
        let most = self.max_bytes / "- a\n".len() + 1;
        let mut entries = Vec::new();
        let mut add = |label: String, key: Option<&Rc<str>>, schemas: &[SchemaId]| {
            let is_optional = key.is_some_and(|key| !summary.required.contains(key));
            entries.push(Entry { label, key: key.cloned(), summary: Summary::of(self.schemas, schemas), is_optional });
        };
        if summary.may_be(OBJECT) {
            for (key, schemas) in summary.properties.iter().take(most) {
                self.outline.quoted.push(key.to_string());
                add(one_line(key), Some(key), schemas);
            }
        }
        for (number, &item) in (1..).zip(summary.tuple.iter().take(most)).filter(|_| summary.may_be(ARRAY)) {
            add(format!("item {number}"), None, &[item]);
        }
        for (number, &branch) in (1..).zip(summary.alternatives.iter().take(most)) {
            add(format!("option {number}"), None, &[branch]);
        }
        if summary.may_be(OBJECT) && !summary.other_values.is_empty() {
            let label = if summary.properties.is_empty() { "any key" } else { "any other key" };
            add(label.into(), None, &summary.other_values);
            entries.pop_if(|other| other.summary.types.is_none() && other.summary.description.is_none());
        }
        entries
    }

    fn values(&mut self, values: &[ValueId], in_list: bool, nullable: bool) -> String {
        let shown = &values[..values.len().min(self.detail.values).min(self.max_bytes)];
        let list = shown.iter().map(|&value| self.json(value, 0)).collect::<Vec<_>>().join(", ");
        self.outline.quoted.push(list.clone());
        self.outline.is_shortened |= shown.len() < values.len();
        match (values.len(), in_list) {
            (count, _) if count > shown.len() => format!("one of {count} listed values, such as {list}"),
            (0, _) => String::new(),
            (_, true) => format!("values from {list}"),
            (1, false) if nullable => list,
            (1, false) => format!("always {list}"),
            (_, false) => format!("one of {list}"),
        }
    }

    /// A value of the schema as JSON on one line, however it is written there.
    fn json(&self, value: ValueId, depth: usize) -> String {
        let documents = &self.schemas.documents;
        let list = |parts: Vec<String>| parts.join(", ");
        match documents.content(value) {
            Content::Null => "null".into(),
            Content::Bool(truth) => truth.to_string(),
            Content::Number => documents.text(value).into(),
            Content::String(text) => string(text),
            _ if depth > self.detail.depth => "…".into(),
            Content::Array(items) => {
                format!("[{}]", list(items.iter().map(|&item| self.json(item, depth + 1)).collect()))
            }
            Content::Object(members) => {
                let member =
                    |&member: &ValueId| format!("{}: {}", string(documents.key(member)), self.json(member, depth + 1));
                format!("{{{}}}", list(members.iter().map(member).collect()))
            }
        }
    }

    fn quote(&mut self, text: &Rc<str>) -> String {
        self.outline.quoted.push(text.to_string());
        one_line(text)
    }

    fn write(&mut self, level: usize, line: &str) -> Option<()> {
        let text = &mut self.outline.text;
        text.extend((!text.is_empty()).then_some('\n'));
        text.extend(std::iter::repeat_n("  ", level).chain([line]));
        (text.len() <= self.max_bytes).then_some(())
    }
}

/// "string", "integer or boolean"; in a list, "strings".
fn types(summary: &Summary, in_list: bool) -> String {
    let Some(types) = summary.types else {
        let kinds = if summary.properties.is_empty() { ["", "values"] } else { ["object", "objects"] };
        return kinds[usize::from(in_list)].into();
    };
    let shown = |&kind: &usize| types[kind] && kind != NULL && !(kind == INTEGER && types[NUMBER]);
    let name =
        |kind: usize| [if kind == ARRAY { "list" } else { TYPES[kind] }, if in_list { "s" } else { "" }].concat();
    (0..TYPES.len()).filter(shown).map(name).collect::<Vec<_>>().join(" or ")
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn same_words(a: &str, b: &str) -> bool {
    let letters = |text: &str| super::letters_and_digits(text).to_lowercase();
    letters(a) == letters(b)
}
