//! A schema as an indented list: a line for each field, with its description and what it may hold.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::summary::{ARRAY, INTEGER, NULL, NUMBER, OBJECT, Summary};
use crate::json::syntax::{Content, ValueId};
use crate::schema::keyword::{SchemaId, TYPES};
use crate::schema::schemas::Schemas;
use crate::util::context::CompileContext;

/// How much an outline shows.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    /// The levels of the list.
    pub depth: usize,
    /// The values of one `enum`.
    pub values: usize,
    /// The characters of one description.
    pub characters: usize,
}

#[derive(Default)]
pub(super) struct Outline {
    pub text: String,
    pub is_shortened: bool,
    /// The keys that it lists and that the schema defines.
    pub keys: Vec<String>,
    /// The descriptions and values that it takes from the schema.
    pub quoted: Vec<String>,
}

pub(super) fn read<'a>(
    cx: &'a CompileContext<'a>,
    schema: &'a str,
    documents: &'a BTreeMap<String, String>,
) -> Option<Schemas<'a>> {
    let mut schemas = Schemas::new(cx, schema, documents).ok()?;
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
    /// The values that are being described: the [structure](Summary::structure) of each, and what the list calls it.
    open: Vec<(BTreeSet<ValueId>, String)>,
}

impl Writer<'_, '_> {
    fn root(&mut self) -> Option<()> {
        let root = self.schemas.root;
        let summary = Summary::of(self.schemas, &[root]);
        // A `response_format` or a tool definition has a description beside the schema that it wraps.
        let documents = &self.schemas.documents;
        let wrapper = documents.parent(self.schemas.value(root));
        let wrapped = wrapper.and_then(|wrapper| documents.string(documents.get(wrapper, "description")?)).cloned();
        for description in wrapped.iter().chain(&summary.descriptions) {
            let line = self.quote(description);
            self.write(0, &line)?;
        }
        let is_record = summary.may_be(OBJECT) && !summary.properties.is_empty();
        let or_null = if summary.nullable { "null, or with " } else { "" };
        let (notes, entries) = self.examine(summary, "the whole answer", 0);
        let heading = match (is_record, notes.join(", ").as_str()) {
            (true, _) => format!("Answer with {or_null}a JSON object with these fields:"),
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
        let texts = if summary.descriptions.is_empty() {
            title.cloned().into_iter().collect()
        } else {
            summary.descriptions.clone()
        };
        let description = texts.iter().map(|text| self.quote(text)).reduce(|first, next| sentences(&first, &next));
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
            line = sentences(&line, &format!("If there is none, write {}: null", string(&key)));
        }
        self.write(level, &line)?;
        entries.into_iter().try_for_each(|entry| self.entry(entry, level + 1))?;
        self.open.truncate(depth);
        Some(())
    }

    /// What to say of a value on its own line, and the lines that go under it, at `level`.
    fn examine(&mut self, mut summary: Summary, name: &str, level: usize) -> (Vec<String>, Vec<Entry>) {
        let (mut notes, mut entries) = (Vec::new(), Vec::new());
        let (mut kind, nullable, mut in_list) = (String::new(), summary.nullable, false);
        // A list of lists of objects is one line, with the objects' fields under it.
        for _ in 0..self.detail.depth {
            if !(summary.may_be(ARRAY) && !summary.items.is_empty() && summary.tuple.is_empty())
                || self.enclosing(&summary).is_some()
            {
                break;
            }
            if let Some(types) = &mut summary.types {
                types[ARRAY] = false;
                kind.extend(
                    Some(type_names(&summary, in_list))
                        .filter(|others| !others.is_empty())
                        .map(|others| others + " or "),
                );
            }
            kind += if in_list { "lists of " } else { "list of " };
            notes.append(&mut summary.rules);
            self.open.push((std::mem::take(&mut summary.structure), name.to_owned()));
            (summary, in_list) = (Summary::of(self.schemas, &summary.items), true);
            notes.extend(summary.descriptions.iter().map(|text| format!("each: {}", self.quote(text))));
        }
        if let Some(outer) = self.enclosing(&summary) {
            let nouns = if summary.properties.is_empty() { ["value", "values"] } else { ["object", "objects"] };
            kind += &format!("{} like {outer}", nouns[usize::from(in_list)]);
        } else if let Some(values) = summary.values.take() {
            kind += &self.values(&values, in_list, nullable);
            summary.rules.clear();
        } else {
            entries = self.entries(&summary);
            kind += &match summary.alternatives.is_empty() || !summary.properties.is_empty() {
                true => type_names(&summary, in_list),
                false => "one of these".to_owned(),
            };
            self.open.push((std::mem::take(&mut summary.structure), name.to_owned()));
        }
        if in_list && summary.nullable {
            kind += " or nulls";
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

    /// What the list calls the value around this one that has the same schema, if the schema contains itself.
    fn enclosing(&self, summary: &Summary) -> Option<&str> {
        let outer = self.open.iter().find(|open| !summary.structure.is_empty() && open.0 == summary.structure);
        outer.map(|open| open.1.as_str())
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
                self.outline.keys.extend((!schemas.is_empty()).then(|| key.to_string()));
                add(one_line(key), Some(key), schemas);
            }
            for (pattern, schema) in summary.patterns.iter().take(most) {
                add(format!("any key matching {}", one_line(pattern)), None, &[*schema]);
            }
        }
        for (number, &item) in (1..).zip(summary.tuple.iter().take(most)).filter(|_| summary.may_be(ARRAY)) {
            add(format!("item {number}"), None, &[item]);
        }
        for (number, &branch) in (1..).zip(summary.alternatives.iter().take(most)) {
            let label = if summary.properties.is_empty() { "option" } else { "with the fields of option" };
            add(format!("{label} {number}"), None, &[branch]);
        }
        if summary.may_be(OBJECT) && !summary.other_values.is_empty() {
            let label = if summary.properties.is_empty() { "any key" } else { "any other key" };
            add(label.into(), None, &summary.other_values);
            entries.pop_if(|other| {
                other.summary.types.is_none()
                    && other.summary.descriptions.is_empty()
                    && other.summary.structure.is_empty()
            });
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
        let line = one_line(text);
        let end = line.char_indices().nth(self.detail.characters).map(|(end, _)| end);
        self.outline.is_shortened |= end.is_some();
        end.map_or_else(|| line.clone(), |end| format!("{}…", &line[..end]))
    }

    fn write(&mut self, level: usize, line: &str) -> Option<()> {
        let text = &mut self.outline.text;
        text.extend((!text.is_empty()).then_some('\n'));
        text.extend(std::iter::repeat_n("  ", level).chain([line]));
        (text.len() <= self.max_bytes).then_some(())
    }
}

/// "string", "integer or boolean"; in a list, "strings".
fn type_names(summary: &Summary, in_list: bool) -> String {
    let Some(types) = summary.types else {
        let kinds = if summary.properties.is_empty() { ["", "values"] } else { ["object", "objects"] };
        return kinds[usize::from(in_list)].into();
    };
    let shown = |&kind: &usize| types[kind] && kind != NULL && !(kind == INTEGER && types[NUMBER]);
    let name =
        |kind: usize| [if kind == ARRAY { "list" } else { TYPES[kind] }, if in_list { "s" } else { "" }].concat();
    (0..TYPES.len()).filter(shown).map(name).collect::<Vec<_>>().join(" or ")
}

/// One sentence after another, with a full stop between them unless the first has its own mark.
fn sentences(first: &str, next: &str) -> String {
    format!("{first}{} {next}", if first.ends_with(['.', '?', '!', '…', '。']) { "" } else { "." })
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn same_words(a: &str, b: &str) -> bool {
    let letters = |text: &str| text.to_lowercase().replace(|char: char| !char.is_alphanumeric(), "");
    letters(a) == letters(b)
}
