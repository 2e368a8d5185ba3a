//! Jinja as Hugging Face's `transformers` runs it, which is what chat templates are written for.

use std::io;

use minijinja::value::Kwargs;
use minijinja::{Environment, Error, ErrorKind, Value};
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};

const NAME: &str = "chat template";

/// The most instructions of one rendering. A template comes with a model, from anyone, and may loop; a real one takes a
/// few hundred for each message.
const FUEL: u64 = 200_000_000;

/// A parsed template.
pub(super) struct Jinja(Environment<'static>);

impl Jinja {
    pub fn new(source: &str) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", tojson);
        // In Python's Jinja an undefined value has no items, as the `properties` of a tool that takes any object.
        environment.add_filter("items", |value: &Value| {
            if value.is_undefined() { Ok(Value::from(Vec::<Value>::new())) } else { minijinja::filters::items(value) }
        });
        // Templates ask this of `tools` before they count them, and Python's `None` is not iterable.
        environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
        environment.add_function("raise_exception", |message: String| -> Result<(), Error> {
            Err(Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_function("strftime_now", |format: &str| {
            let now = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC);
            jiff::fmt::strtime::format(format, &now)
                .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))
        });
        // Python's Jinja reads every kind of line end as LF.
        let source = source.replace("\r\n", "\n").replace('\r', "\n");
        environment.add_template_owned(NAME, without_generation_tags(source))?;
        Ok(Self(environment))
    }

    pub fn render(&self, variables: &impl Serialize) -> Result<String, Error> {
        self.0.get_template(NAME)?.render(variables)
    }
}

/// Replaces `{% generation %}` blocks, which only mark the assistant's text for training, with `{% if true %}`.
fn without_generation_tags(mut source: String) -> String {
    for open in ["{% ", "{%- "] {
        for close in [" %}", " -%}"] {
            for (tag, stand_in) in [("generation", "if true"), ("endgeneration", "endif")] {
                source = source.replace(&[open, tag, close].concat(), &[open, stand_in, close].concat());
            }
        }
    }
    source
}

/// Python's `json.dumps` with `ensure_ascii` off. Jinja's own filter escapes HTML, which no model saw in training.
fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = options.get("indent")?;
    let separators: Option<Vec<String>> = options.get("separators")?;
    let written = match (indent, separators) {
        (Some(indent), _) => write(value, PrettyFormatter::with_indent(&vec![b' '; indent.min(64)])),
        (None, Some(separators)) if separators == [",", ":"] => serde_json::to_string(value),
        (None, _) => write(value, Spaced),
    };
    written.map_err(|error| Error::new(ErrorKind::BadSerialization, error.to_string()))
}

/// JSON with a space after each comma and colon, as Python writes it.
pub(super) fn spaced_json(value: &serde_json::Value) -> String {
    write(value, Spaced).unwrap_or_default()
}

fn write(value: &impl Serialize, formatter: impl Formatter) -> serde_json::Result<String> {
    let mut bytes = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        writer.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(writer, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(b": ")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Jinja;

    fn render(source: &str) -> Result<String, String> {
        let variables = json!({"x": {"z": "<é>", "a": [1, null]}, "text": " a</think>b "});
        Jinja::new(source).and_then(|jinja| jinja.render(&variables)).map_err(|error| error.to_string())
    }

    #[test]
    fn templates_run_as_in_python() {
        let cases = [
            ("{{ x | tojson }}", r#"{"z": "<é>", "a": [1, null]}"#),
            ("{{ x | tojson(ensure_ascii=False, separators=(',', ':')) }}", r#"{"z":"<é>","a":[1,null]}"#),
            ("{{ x.a | tojson(indent=1) }}", "[\n 1,\n null\n]"),
            ("{{ text.split('</think>')[-1].strip() }}{{ text.startswith(' a') and 1 }}", "b1"),
            ("{% for key, _ in x.items() %}\n  {% if key == 'a' %}{% break %}{% endif %}\n{{ key }}{% endfor %}", "z"),
            ("{% set ns = namespace(n=0) %}{% for i in x.a[::-1] %}{% set ns.n = i %}{% endfor %}{{ ns.n }}", "1"),
            ("{% for v in [none, 1, x, text] %}{{ 'y' if v is iterable else 'n' }}{% endfor %}", "nnyy"),
            ("a\r\n{% if true %}\r\nb\r{{ 'c\r\n' }}{% endif %}\r\n", "a\nb\nc\n"),
            ("{%- generation %}a{% endgeneration -%} b", "ab"),
            ("{% for k, v in x.absent | items %}?{% endfor %}{% for k, v in x | items %}{{ k }}{% endfor %}", "za"),
            ("{{ strftime_now('%Y') | length }}", "4"),
        ];
        for (source, expected) in cases {
            assert_eq!(render(source).as_deref(), Ok(expected), "{source}");
        }
    }

    #[test]
    fn a_template_can_refuse_with_its_own_words() {
        assert!(render("{{ raise_exception('roles must alternate') }}").unwrap_err().contains("roles must alternate"));
    }
}
