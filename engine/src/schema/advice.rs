//! Finds the habits in a valid schema that make a model's answers worse.
//!
//! Nearly every schema has a required field or an `enum`, and most are right to. So a habit is reported only where a
//! field's name or description shows that it matters. The words that show it are English.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::documents::Documents;
use super::keyword::{Entry, Rule};
use super::schemas::Schemas;
use crate::Diagnostic;
use crate::json::syntax::{Content, ValueId};
use crate::util::context::CompileContext;

/// More advice than this is not read.
const MAX_ADVICE: usize = 8;
/// The most schemas that are read for one field, through references and branches.
const MAX_PARTS: usize = 16;

/// The last words of the names of answers.
const ANSWERS: &str = "answer,result,solution,verdict,decision,conclusion,prediction,label,category,classification,\
    sentiment,intent,score,rating,grade";
/// The last words of names that always mean reasoning. Any choice, boolean or number before one is an answer too.
const REASONING: &str = "reasoning,reasoning steps,rationale,justification,explanation,thought,thoughts,thought process,\
    thinking,scratchpad";
/// The last words of the names of numbers that say which item is meant, and decide nothing.
const LOCATORS: &str = "id,index,number,step,line,page";
/// Names that mean reasoning only after one of certain answers: a recipe has steps too.
const POSSIBLE_REASONING: [(&str, &str); 2] =
    [("reason,reasons,why,analysis,evidence", ANSWERS), ("steps,work,workings,calculation", "answer,result")];

/// The last words of the names of facts that a text often lacks.
const OFTEN_ABSENT: &str = "email,e mail,email address,phone,phone number,telephone,fax,website,middle name,nickname,\
    birthday,birthdate,birth date,date of birth,due date,deadline,discount";
/// What a description says of a value that may be absent.
const ADMITS_ABSENCE: &str = "if any,if present,if mentioned,if stated,if given,if provided,if available,if known,\
    if applicable,if there is one,when present,when available,may be missing,may be absent,or null,null if";
/// What a description says where it names a string that stands for no value.
const PLACEHOLDERS: &str = "empty,blank,n a,unknown,none,otherwise";

/// The last words of the names of classes, of which a list is seldom whole.
const CLASSES: &str = "category,label,class,classification,intent,topic,department,genre,industry,sentiment,emotion,\
    language,document type,entity type,issue type,request type,ticket type";
/// The words of a value that takes whatever fits no other, or that shows the values to be a whole scale.
const WAYS_OUT: &str = "other,others,unknown,none,n a,na,no,not,non,any,unclear,unsure,uncertain,unspecified,\
    uncategorized,unclassified,unrelated,irrelevant,misc,miscellaneous,general,default,neutral,mixed,medium,false";

pub(crate) fn advice(text: &str, supplied: &BTreeMap<String, String>, cx: &CompileContext<'_>) -> Vec<Diagnostic> {
    let Ok(mut schemas) = Schemas::new(cx, text, supplied) else { return Vec::new() };
    let (root, at) = (schemas.root, schemas.value(schemas.root));
    // A model that lacks the arguments for a tool is free not to call it.
    let is_tool = matches!(schemas.documents.member_key(at), Some("parameters" | "input_schema" | "inputSchema"));
    let whole = Field::read(&mut schemas, &Entry { key: "".into(), at, schema: root }, true);
    let mut found = Vec::from_iter(whole.no_way_out(&schemas.documents));
    let (mut pending, mut visited) = (vec![root], FxHashSet::default());
    while let Some(schema) = pending.pop() {
        let Some(Ok(keywords)) = visited.insert(schema).then(|| schemas.keywords(schema)) else { continue };
        let (mut entries, mut required) = (&[][..], FxHashSet::default());
        for keyword in keywords.iter().rev() {
            match &keyword.rule {
                // These test a value, and do not describe it.
                Rule::Not(_) | Rule::If { .. } | Rule::Contains { .. } => continue,
                Rule::Properties(own) => entries = own,
                Rule::Required(keys) => required.extend(keys.iter().map(|key| &**key)),
                _ => {}
            }
            pending.extend(keyword.rule.subschemas().into_iter().rev());
        }
        let fields = entries.iter().map(|entry| Field::read(&mut schemas, entry, required.contains(&*entry.key)));
        let (fields, documents) = (Vec::from_iter(fields), &schemas.documents);
        let of_field = |field: &Field| match field.values {
            None => field.cannot_be_absent(documents, is_tool),
            Some(_) if !is_tool && ends_in(&field.name, CLASSES) => field.no_way_out(documents),
            Some(_) => None,
        };
        for advice in answer_first(&fields, documents).into_iter().chain(fields.iter().filter_map(of_field)) {
            if !found.contains(&advice) {
                found.push(advice);
            }
            if found.len() == MAX_ADVICE {
                return found;
            }
        }
    }
    found
}

/// What a property's schemas say of its value.
#[derive(Default)]
struct Field {
    /// Its schema in the source.
    at: ValueId,
    /// The [`words`] of its key.
    name: String,
    /// The [`words`] of its own description.
    description: String,
    is_required: bool,
    /// Whether any `type` names each of the [`TYPES`](super::keyword::TYPES).
    types: [bool; 7],
    /// Its `enum` or `const`.
    values: Option<ValueId>,
    has_branches: bool,
    /// Whether a keyword rules out some strings, and so perhaps the empty one.
    limits_strings: bool,
}

impl Field {
    fn read(schemas: &mut Schemas<'_>, &Entry { ref key, at, schema }: &Entry, is_required: bool) -> Self {
        let documents = &schemas.documents;
        let description = documents.get(at, "description").and_then(|text| documents.string(text));
        let description = words(description.map_or("", |text| text));
        let mut field = Self { at, name: words(key), description, is_required, ..Self::default() };
        let mut parts = vec![schema];
        for index in 0..MAX_PARTS {
            let Some(&part) = parts.get(index) else { break };
            for keyword in schemas.keywords(part).unwrap_or_default().iter() {
                match &keyword.rule {
                    Rule::Type { allowed, .. } => field.types = std::array::from_fn(|it| field.types[it] | allowed[it]),
                    Rule::Values(_) => field.values = Some(keyword.at),
                    Rule::Pattern(_) | Rule::Format(_) | Rule::AtLeast(_, 1..) => field.limits_strings = true,
                    Rule::AllOf(inner) | Rule::AnyOf(inner) | Rule::OneOf(inner) => {
                        field.has_branches |= !matches!(keyword.rule, Rule::AllOf(_));
                        parts.extend(inner.iter().take(MAX_PARTS));
                    }
                    _ => {}
                }
            }
        }
        field
    }

    fn options<'d>(&self, documents: &'d Documents<'_>) -> &'d [ValueId] {
        match self.values.map(|values| documents.content(values)) {
            Some(Content::Array(options)) => options,
            _ => &[],
        }
    }

    /// Whether the model can think in it.
    fn is_prose(&self) -> bool {
        let [.., string, array, _] = self.types;
        (string || array) && self.values.is_none()
    }

    /// Whether it is a choice, a boolean or a number.
    fn is_decision(&self, documents: &Documents<'_>) -> bool {
        let [_, boolean, integer, number, ..] = self.types;
        let is_scalar = self.values.is_none() && (boolean || integer || number) && !ends_in(&self.name, LOCATORS);
        is_scalar || self.options(documents).len() > 1
    }

    fn cannot_be_absent(&self, documents: &Documents<'_>, is_tool: bool) -> Option<Diagnostic> {
        let [null, _, integer, number, string, ..] = self.types;
        let has_placeholder = string && !self.limits_strings && holds(&self.description, PLACEHOLDERS);
        if !self.is_required || null || self.has_branches || has_placeholder || !(integer || number || string) {
            return None;
        }
        let sign = if holds(&self.description, ADMITS_ABSENCE) {
            "its description says that there may be none"
        } else if !is_tool && ends_in(&self.name, OFTEN_ABSENT) {
            "a text often has none"
        } else {
            return None;
        };
        let key = documents.key(self.at);
        let message = format!("{key:?} is required and cannot be null, so where it is absent the model makes one up");
        let help = "allow null, as in \"type\": [\"string\", \"null\"], or take it out of \"required\"";
        let help =
            if string { help.to_owned() } else { help.replace("string", if number { "number" } else { "integer" }) };
        Some(Diagnostic::new(message).at(documents.key_location(self.at), sign).help(help))
    }

    fn no_way_out(&self, documents: &Documents<'_>) -> Option<Diagnostic> {
        let is_class = |&option: &ValueId| {
            let name = documents.string(option).filter(|name| name.contains(char::is_alphabetic));
            name.is_some_and(|name| !holds(&words(name), WAYS_OUT))
        };
        let options = self.options(documents);
        let is_closed = self.is_required && !self.has_branches && options.len() > 1 && options.iter().all(is_class);
        let message = "this enum has no way out, so an input that fits none of its values still gets one of them";
        let help = "add a value such as \"other\" or \"unknown\"";
        self.values
            .filter(|_| is_closed)
            .map(|at| Diagnostic::new(message).at(documents.key_location(at), "").help(help))
    }
}

/// The advice for an object whose first reasoning comes after an answer.
fn answer_first(fields: &[Field], documents: &Documents<'_>) -> Option<Diagnostic> {
    let (index, answers) = fields.iter().enumerate().filter(|it| it.1.is_prose()).find_map(|(index, field)| {
        let mut kinds = [(REASONING, ANSWERS)].into_iter().chain(POSSIBLE_REASONING);
        Some((index, kinds.find(|kind| ends_in(&field.name, kind.0))?.1))
    })?;
    let (before, reasoning) = (&fields[..index], &fields[index]);
    let decision = before.iter().find(|field| ends_in(&reasoning.name, REASONING) && field.is_decision(documents));
    let answer = before.iter().find(|field| ends_in(&field.name, answers)).or(decision)?;
    let [first, second] = [answer, reasoning].map(|field| documents.key(field.at));
    let message = format!("{first:?} comes before {second:?}, so the model answers before it has reasoned");
    let and = if reasoning.is_required { "" } else { ", and add it to \"required\"" };
    let diagnostic = Diagnostic::new(message).at(documents.key_location(answer.at), "written first");
    Some(diagnostic.help(format!("put {second:?} before {first:?} in \"properties\"{and}")))
}

/// A text in lower case, with one space before and after each word. A capital after a small letter starts a word.
fn words(text: &str) -> String {
    let (mut words, mut follows_small) = (String::from(" "), false);
    for char in text.chars().chain([' ']) {
        let is_in_word = char.is_ascii_alphanumeric() || !char.is_ascii();
        if (!is_in_word || (follows_small && char.is_ascii_uppercase())) && !words.ends_with(' ') {
            words.push(' ');
        }
        words.extend(is_in_word.then_some(char.to_ascii_lowercase()));
        follows_small = char.is_ascii_lowercase();
    }
    words
}

/// Whether these [`words`] hold one of the `phrases`, which have commas between them.
fn holds(words: &str, phrases: &str) -> bool {
    phrases.split(',').any(|phrase| words.contains(&[" ", phrase, " "].concat()))
}

/// Whether these [`words`] end in one of the `phrases`.
fn ends_in(words: &str, phrases: &str) -> bool {
    phrases.split(',').any(|phrase| words.ends_with(&[" ", phrase, " "].concat()))
}
