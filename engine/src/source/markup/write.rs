//! Writes a value in a markup.

use serde_json::Value;

use super::{Delimiters, GAP, KEY, Markup, PAD, TYPE};

impl Markup {
    /// The members of `object` as a model writes them. A string that holds the delimiter which ends it cannot be read
    /// back.
    pub fn write(&self, object: &Value) -> String {
        let mut writer = Writer { markup: self.delimiters(), out: String::new() };
        let [open, close] = writer.markup.whole;
        writer.delimiter(open, "", object);
        writer.members(object);
        writer.line(close, "", object);
        writer.out
    }

    /// What stands before and after the text of a string, in an object that has it under `key` and nothing else.
    pub fn around_string(&self, key: &str) -> [String; 2] {
        let (markup, value) = (self.delimiters(), &Value::from(""));
        let [open, close] = if markup.has_json_strings() { ["\""; 2] } else { markup.string };
        let [mut before, mut after] = [(); 2].map(|()| Writer { markup, out: String::new() });
        before.delimiter(markup.whole[0], key, value);
        before.key(key, value);
        before.delimiter(open, key, value);
        after.delimiter(close, key, value);
        after.line(markup.whole[1], key, value);
        [before.out, after.out]
    }
}

struct Writer<'a> {
    markup: Delimiters<'a>,
    out: String,
}

impl Writer<'_> {
    /// Writes the members of an object, or the items of an array.
    fn members(&mut self, container: &Value) {
        let Delimiters { separator, nested, .. } = self.markup;
        for (index, (key, value)) in container.as_object().into_iter().flatten().enumerate() {
            if index > 0 {
                self.delimiter(separator, key, value);
                self.out.extend(self.markup.has_json_strings().then_some(' '));
            }
            self.key(key, value);
            self.value(key, value);
        }
        let Some(nested) = nested else { return };
        for (index, item) in container.as_array().into_iter().flatten().enumerate() {
            self.delimiter(if index > 0 { separator } else { "" }, "", item);
            self.delimiter(nested.before_item[index.min(1)], "", item);
            self.value(nested.item_key, item);
        }
    }

    fn key(&mut self, key: &str, value: &Value) {
        self.line(self.markup.before_key, key, value);
        self.out += key;
        self.line(self.markup.after_key, key, value);
    }

    fn value(&mut self, key: &str, value: &Value) {
        let raw = value.as_str().filter(|_| !self.markup.has_json_strings());
        let container = self.markup.nested.and_then(|nested| match value {
            Value::Object(_) => Some(nested.object),
            Value::Array(_) => Some(nested.array),
            _ => None,
        });
        let [open, close] = container.unwrap_or(if raw.is_some() { self.markup.string } else { self.markup.json });
        self.delimiter(open, key, value);
        match raw {
            Some(text) => self.out += text,
            None if container.is_some() => self.members(value),
            None => self.json(value),
        }
        self.delimiter(close, key, value);
    }

    /// Writes JSON with the spaces that Python puts in it. In a Python call it has Python's literals.
    fn json(&mut self, value: &Value) {
        let is_call = self.markup.has_json_strings();
        match value {
            Value::Null if is_call => self.out += "None",
            Value::Bool(value) if is_call => self.out += if *value { "True" } else { "False" },
            Value::Array(items) => {
                self.out.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.out += if index > 0 { ", " } else { "" };
                    self.json(item);
                }
                self.out.push(']');
            }
            Value::Object(members) => {
                self.out.push('{');
                for (index, (key, member)) in members.iter().enumerate() {
                    self.out.extend([if index > 0 { ", " } else { "" }, &Value::from(&**key).to_string(), ": "]);
                    self.json(member);
                }
                self.out.push('}');
            }
            _ => self.out += &value.to_string(),
        }
    }

    /// Writes a delimiter whose gaps are line breaks, if this markup puts each tag on a line of its own.
    fn line(&mut self, delimiter: &str, key: &str, value: &Value) {
        let has_lines = self.markup.separator.is_empty() && self.markup.nested.is_none();
        self.delimiter(&delimiter.replace(char::from(GAP), if has_lines { "\n" } else { "" }), key, value);
    }

    fn delimiter(&mut self, delimiter: &str, key: &str, value: &Value) {
        let types =
            [Value::is_string, Value::is_number, Value::is_boolean, Value::is_null, Value::is_object, Value::is_array];
        let kind = self.markup.types.split(' ').zip(types).find(|(_, is)| is(value)).map_or("", |named| named.0);
        for char in delimiter.chars() {
            match u8::try_from(char) {
                Ok(GAP) => {}
                Ok(PAD) => self.out.push('\n'),
                Ok(KEY) => self.out += key,
                Ok(TYPE) => self.out += kind,
                _ => self.out.push(char),
            }
        }
    }
}
