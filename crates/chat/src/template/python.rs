//! Values that behave and print as Python's do. A model was trained on prompts in which a list reads `['a', None]`.

use std::fmt::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind, from_args};
use minijinja::{Error, ErrorKind, State, Value};

use super::quote::FENCES;

/// The deepest value that is printed. A template can put a list inside itself.
const MAX_DEPTH: usize = 256;

/// A JSON value as a template sees it.
pub(super) fn from_json(value: &serde_json::Value) -> Value {
    match value {
        serde_json::Value::Array(items) => list(items.iter().map(from_json).collect()),
        serde_json::Value::Object(members) => Value::from_object(Dict(
            members.iter().map(|(key, member)| (Value::from(key.as_str()), from_json(member))).collect(),
        )),
        scalar => Value::from_serialize(scalar),
    }
}

pub(super) fn list(items: Vec<Value>) -> Value {
    Value::from_object(List(Mutex::new(items)))
}

/// A list that can be changed in place, as templates written for llama.cpp do.
#[derive(Debug)]
struct List(Mutex<Vec<Value>>);

impl List {
    fn items(&self) -> MutexGuard<'_, Vec<Value>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.items().get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.items().len())
    }

    fn call_method(self: &Arc<Self>, _: &State, method: &str, arguments: &[Value]) -> Result<Value, Error> {
        match method {
            "append" => {
                let (item,): (Value,) = from_args(arguments)?;
                self.items().push(item);
                Ok(Value::from(()))
            }
            "pop" => {
                let (index,): (Option<i64>,) = from_args(arguments)?;
                let (mut items, index) = (self.items(), index.unwrap_or(-1));
                let index = usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok();
                let index = index.filter(|&index| index < items.len());
                index.map(|index| items.remove(index)).ok_or_else(|| invalid("pop index out of range"))
            }
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }

    fn render(self: &Arc<Self>, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&to_string(&Value::from_dyn_object(Arc::clone(self))))
    }
}

/// A map that prints as a `dict` wherever it is turned into text.
#[derive(Debug)]
struct Dict(Value);

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.0.as_object().map_or(Enumerator::Empty, |map| map.enumerate())
    }

    fn render(self: &Arc<Self>, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&to_string(&self.0))
    }
}

pub(super) fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// Python's `str`.
pub(super) fn to_string(value: &Value) -> String {
    match value.kind() {
        ValueKind::Number | ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
            Notation { is_json: false, ..Notation::json() }.write(value).unwrap_or_else(|_| "[...]".into())
        }
        _ => value.to_string(),
    }
}

/// How a value is written: by `repr`, or by `json.dumps` with these options.
pub(super) struct Notation {
    pub is_json: bool,
    pub ensure_ascii: bool,
    pub indent: Option<String>,
    pub item_separator: String,
    pub key_separator: String,
    pub sort_keys: bool,
}

impl Notation {
    /// `json.dumps` with `ensure_ascii` off.
    pub fn json() -> Self {
        let (item_separator, key_separator) = (", ".into(), ": ".into());
        Self { is_json: true, ensure_ascii: false, indent: None, item_separator, key_separator, sort_keys: false }
    }

    pub fn write(&self, value: &Value) -> Result<String, Error> {
        let mut text = String::new();
        self.value(&mut text, value, 0).map_err(|_| invalid("a value is nested too deeply"))?;
        Ok(text)
    }

    fn value(&self, out: &mut String, value: &Value, depth: usize) -> fmt::Result {
        match value.kind() {
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => self.container(out, value, depth),
            ValueKind::String => self.string(out, value.as_str().unwrap_or_default()),
            ValueKind::Number if !value.is_integer() => float(out, f64::try_from(value.clone()).unwrap_or(f64::NAN)),
            ValueKind::Bool if self.is_json => write!(out, "{}", value.is_true()),
            ValueKind::None | ValueKind::Undefined if self.is_json => out.write_str("null"),
            _ => write!(out, "{value}"),
        }
    }

    fn container(&self, out: &mut String, value: &Value, depth: usize) -> fmt::Result {
        if depth == MAX_DEPTH {
            return Err(fmt::Error);
        }
        let is_map = value.kind() == ValueKind::Map;
        let mut items = Vec::from_iter(value.try_iter().into_iter().flatten());
        if is_map && self.sort_keys {
            items.sort();
        }
        let new_line = |out: &mut String, depth| {
            self.indent.iter().for_each(|indent| out.extend(["\n", &indent.repeat(depth)]));
        };
        out.push(if is_map { '{' } else { '[' });
        for (index, item) in items.iter().enumerate() {
            out.push_str(if index > 0 { &self.item_separator } else { "" });
            new_line(out, depth + 1);
            if is_map && self.is_json {
                self.string(out, &item.to_string())?;
            } else {
                self.value(out, item, depth + 1)?;
            }
            if is_map {
                out.push_str(&self.key_separator);
                self.value(out, &value.get_item(item).unwrap_or_default(), depth + 1)?;
            }
        }
        if !items.is_empty() {
            new_line(out, depth);
        }
        out.write_char(if is_map { '}' } else { ']' })
    }

    /// Writes a quoted string. Fences are never escaped, since they are to be found again in the prompt.
    fn string(&self, out: &mut String, text: &str) -> fmt::Result {
        let quote = if self.is_json || text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
        out.push(quote);
        for char in text.chars() {
            match char {
                '\n' => out.push_str("\\n"),
                '\r' => out.push_str("\\r"),
                '\t' => out.push_str("\\t"),
                '\u{8}' if self.is_json => out.push_str("\\b"),
                '\u{C}' if self.is_json => out.push_str("\\f"),
                _ if char == quote || char == '\\' => out.extend(['\\', char]),
                _ if FENCES.contains(&char) => out.push(char),
                _ if self.is_json && (char < ' ' || self.ensure_ascii && char > '~') => {
                    char.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
                }
                '\0'..='\u{1F}' | '\u{7F}'..='\u{A0}' | '\u{AD}' if !self.is_json => {
                    write!(out, "\\x{:02x}", u32::from(char))?;
                }
                '\u{2000}'..='\u{200F}' | '\u{2028}'..='\u{202F}' | '\u{3000}' | '\u{FEFF}' if !self.is_json => {
                    write!(out, "\\u{:04x}", u32::from(char))?;
                }
                _ => out.push(char),
            }
        }
        out.write_char(quote)
    }
}

/// Rust switches to an exponent at the same sizes as Python, but writes it without a sign or a leading zero.
fn float(out: &mut String, number: f64) -> fmt::Result {
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => write!(out, "{digits}e{exponent:+03}"),
        None => out.write_str(&text),
    }
}

/// The methods of Python's types, where `minijinja-contrib` lacks them, and then those that it has.
pub(super) fn call_method(state: &State, value: &Value, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    Ok(match (value.as_str(), method) {
        (Some(text), "removeprefix") => text.strip_prefix(from_args::<(&str,)>(arguments)?.0).unwrap_or(text).into(),
        (Some(text), "removesuffix") => text.strip_suffix(from_args::<(&str,)>(arguments)?.0).unwrap_or(text).into(),
        (Some(text), "partition" | "rpartition") => {
            let (separator,): (&str,) = from_args(arguments)?;
            let (found, missing) = match method {
                "partition" => (text.split_once(separator), [text, "", ""]),
                _ => (text.rsplit_once(separator), ["", "", text]),
            };
            list(found.map_or(missing, |(before, after)| [before, separator, after]).map(Value::from).into())
        }
        (Some(text), "rsplit") => {
            let (separator, splits): (&str, Option<usize>) = from_args(arguments)?;
            let parts = text.rsplitn(splits.unwrap_or(usize::MAX).saturating_add(1), separator);
            list(Vec::from_iter(parts).into_iter().rev().map(Value::from).collect())
        }
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments)?,
    })
}
