//! A writer and a reader for each style of arguments that is not JSON. They share nothing with the engine's tables.

use serde_json::Value;

pub const STYLES: [&str; 9] = [
    "qwen_xml",
    "minimax_xml",
    "minimax_m3_xml",
    "deepseek_xml",
    "deepseek_v4_1_xml",
    "glm_xml",
    "cohere_xml",
    "kimi_k3_xml",
    "gemma",
];

const MINIMAX: &str = "]<]minimax[>[";
const GEMMA_QUOTE: &str = "<|\"|>";
/// A text with more readings than this is not judged.
const MAX_READINGS: usize = 4096;

/// The members of `object` as a model writes them.
pub fn write(style: &str, object: &Value) -> String {
    match style {
        "gemma" => write_gemma(object),
        _ => object.as_object().unwrap().iter().map(|(key, value)| element(style, Some(key), value)).collect(),
    }
}

fn write_gemma(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{GEMMA_QUOTE}{text}{GEMMA_QUOTE}"),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(write_gemma)).join(",")),
        Value::Object(members) => {
            let members = members.iter().map(|(key, value)| format!("{key}:{}", write_gemma(value)));
            format!("{{{}}}", Vec::from_iter(members).join(","))
        }
        other => other.to_string(),
    }
}

/// A member or, with no key, an item.
fn element(style: &str, key: Option<&str>, value: &Value) -> String {
    let is_nested = ["cohere_xml", "minimax_m3_xml"].contains(&style);
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Object(_) if is_nested => write(style, value),
        Value::Array(items) if is_nested => items.iter().map(|item| element(style, None, item)).collect(),
        other => other.to_string(),
    };
    let (kimi, cohere) = match value {
        Value::Null => ("null", "json"),
        Value::Bool(_) => ("boolean", "json"),
        Value::Number(_) => ("number", "json"),
        Value::String(_) => ("string", "raw"),
        Value::Array(_) => ("array", "list"),
        Value::Object(_) => ("object", "dict"),
    };
    let (name, is_string) = (key.unwrap_or("item"), value.is_string());
    match style {
        "qwen_xml" => format!("<parameter={name}>\n{text}\n</parameter>\n"),
        "minimax_xml" => format!("<parameter name=\"{name}\">{text}</parameter>\n"),
        "minimax_m3_xml" => format!("{MINIMAX}<{name}>{text}{MINIMAX}</{name}>"),
        "deepseek_xml" => {
            format!("<｜DSML｜parameter name=\"{name}\" string=\"{is_string}\">{text}</｜DSML｜parameter>\n")
        }
        "deepseek_v4_1_xml" => {
            format!("<｜DSML｜ parameter name=\"{name}\" string=\"{is_string}\">{text}</｜DSML｜ parameter>\n")
        }
        "glm_xml" => format!("<arg_key>{name}</arg_key><arg_value>{text}</arg_value>"),
        "cohere_xml" if key.is_none() => format!("<cofl:value type=\"{cohere}\">{text}</cofl:value>"),
        "cohere_xml" => format!("<cofl:value name=\"{name}\" type=\"{cohere}\">{text}</cofl:value>"),
        _ => format!("<|open|>argument key=\"{name}\" type=\"{kimi}\"<|sep|>{text}<|close|>argument<|sep|>"),
    }
}

/// The JSON texts that `text` can stand for: several where the style does not show a value's type. `None` if they are
/// too many. Panics if the text is not in the style.
pub fn read(style: &str, text: &str) -> Option<Vec<String>> {
    let mut reader = Reader { style, rest: text };
    let readings = if style == "gemma" { vec![reader.gemma()] } else { reader.elements(Some("dict"))? };
    assert_eq!(reader.rest.trim_start(), "", "in {text:?}");
    Some(readings)
}

struct Reader<'a> {
    style: &'a str,
    rest: &'a str,
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

impl<'a> Reader<'a> {
    /// Reads `word` if it comes next, after any whitespace.
    fn eat(&mut self, word: &str) -> bool {
        self.rest.trim_start().strip_prefix(word).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, word: &str) -> &'a str {
        let before;
        (before, self.rest) = self.rest.split_once(word).unwrap_or_else(|| panic!("no {word} in {:?}", self.rest));
        before
    }

    fn gemma(&mut self) -> String {
        if self.eat(GEMMA_QUOTE) {
            return quoted(self.until(GEMMA_QUOTE));
        }
        for (open, close) in [("{", "}"), ("[", "]")] {
            if self.eat(open) {
                let mut parts = Vec::new();
                while !self.eat(close) {
                    assert!(parts.is_empty() || self.eat(","));
                    let key = (open == "{").then(|| quoted(self.until(":").trim_ascii()) + ":");
                    parts.push(key.unwrap_or_default() + &self.gemma());
                }
                return format!("{open}{}{close}", parts.join(","));
            }
        }
        let scalar;
        (scalar, self.rest) = self.rest.split_at(self.rest.find([',', '}', ']']).unwrap());
        scalar.into()
    }

    /// The readings of the elements that come next: as a `dict`, as a `list`, or as either.
    fn elements(&mut self, kind: Option<&str>) -> Option<Vec<String>> {
        let (mut members, mut items) = (vec![String::new()], vec![String::new()]);
        while let Some((key, values)) = self.element() {
            let (values, comma) = (values?, if members[0].is_empty() { "" } else { "," });
            (members.len() * values.len() <= MAX_READINGS).then_some(())?;
            let extended = |all: &[String], key: &str| {
                Vec::from_iter(
                    all.iter().flat_map(|it| values.iter().map(move |value| format!("{it}{comma}{key}{value}"))),
                )
            };
            members = extended(&members, &(quoted(key) + ":"));
            items = if key == "item" { extended(&items, "") } else { Vec::new() };
        }
        let objects = members.iter().filter(|_| kind != Some("list")).map(|it| format!("{{{it}}}"));
        Some(objects.chain(items.iter().filter(|_| kind != Some("dict")).map(|it| format!("[{it}]"))).collect())
    }

    /// The key of the next element, if there is one, and the readings of its value.
    fn element(&mut self) -> Option<(&'a str, Option<Vec<String>>)> {
        let (open, after_key, after_type, close) = match self.style {
            "qwen_xml" => ("<parameter=", ">", "", "</parameter>"),
            "minimax_xml" => ("<parameter name=\"", "\">", "", "</parameter>"),
            "deepseek_xml" => ("<｜DSML｜parameter name=\"", "\" string=\"", "\">", "</｜DSML｜parameter>"),
            "deepseek_v4_1_xml" => ("<｜DSML｜ parameter name=\"", "\" string=\"", "\">", "</｜DSML｜ parameter>"),
            "glm_xml" => ("<arg_key>", "</arg_key>", "", "</arg_value>"),
            "cohere_xml" => ("<cofl:value ", "type=\"", "\">", "</cofl:value>"),
            "kimi_k3_xml" => ("<|open|>argument key=\"", "\" type=\"", "\"<|sep|>", "<|close|>argument<|sep|>"),
            _ => return self.minimax_element(),
        };
        self.eat(open).then_some(())?;
        let key = match self.style {
            "cohere_xml" => {
                let key = if self.eat("name=\"") { self.until("\"") } else { "item" };
                assert!(self.eat(after_key));
                key
            }
            _ => self.until(after_key),
        };
        assert!(self.style != "glm_xml" || self.eat("<arg_value>"));
        let kind = self.until(after_type);
        if ["dict", "list"].contains(&kind) {
            let values = self.elements(Some(kind));
            assert!(values.is_none() || self.eat(close));
            return Some((key, values));
        }
        let mut text = self.until(close);
        if self.style == "qwen_xml" {
            text = text.strip_prefix('\n').unwrap_or(text);
            text = text.strip_suffix('\n').unwrap_or(text);
        }
        Some((key, Some(readings(text, kind))))
    }

    fn minimax_element(&mut self) -> Option<(&'a str, Option<Vec<String>>)> {
        let opens = |text: &str| text.trim_start().strip_prefix(MINIMAX).is_some_and(|rest| !rest.starts_with("</"));
        (opens(self.rest) && self.eat(MINIMAX) && self.eat("<")).then_some(())?;
        let key = self.until(">");
        let close = format!("{MINIMAX}</{key}>");
        if opens(self.rest) {
            let values = self.elements(None);
            assert!(values.is_none() || self.eat(&close));
            return Some((key, values));
        }
        let values = match self.until(&close) {
            "" => ["\"\"", "[]", "{}"].map(String::from).into(),
            text => readings(text, ""),
        };
        Some((key, Some(values)))
    }
}

/// What a value's text can stand for, given the name of its type or none.
fn readings(text: &str, kind: &str) -> Vec<String> {
    let is_raw = ["true", "raw", "string"].contains(&kind);
    let is_json = serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok_and(|it| !it.get().starts_with('"'));
    let json = (!is_raw && is_json).then(|| text.to_owned());
    json.into_iter().chain((is_raw || kind.is_empty()).then(|| quoted(text))).collect()
}
