//! Jinja as Hugging Face's `transformers` runs it, which is what chat templates are written for.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, Value};

use super::python::{self, Notation, invalid};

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
        environment.set_unknown_method_callback(python::call_method);
        environment.set_formatter(|out, _, value| Ok(out.write_str(&python::to_string(value))?));
        environment.add_filter("string", |value: &Value| python::to_string(value));
        environment.add_filter("tojson", tojson);
        environment.add_filter("from_json", |text: &str| {
            serde_json::from_str(text).map(|value| python::from_json(&value)).map_err(invalid)
        });
        // In Python's Jinja an undefined value is empty, as the `properties` of a tool that takes any object.
        environment.add_filter("items", |value: &Value| {
            if value.is_undefined() { Ok(python::list(Vec::new())) } else { minijinja::filters::items(value) }
        });
        for name in ["length", "count"] {
            environment.add_filter(
                name,
                |value: &Value| {
                    if value.is_undefined() { Ok(0) } else { minijinja::filters::length(value) }
                },
            );
        }
        // Templates ask this of `tools` before they count them, and Python's `None` is not iterable.
        environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
        environment.add_test("sequence", |value: &Value| value.is_undefined() || value.len().is_some());
        environment.add_test("number", |value: &Value| matches!(value.kind(), ValueKind::Number | ValueKind::Bool));
        environment.add_function("mutable_list", || python::list(Vec::new()));
        environment.add_function("raise_exception", |message: String| Err::<(), _>(invalid(message)));
        environment.add_function("strftime_now", |format: &str| {
            jiff::fmt::strtime::format(format, &jiff::Zoned::now()).map_err(invalid)
        });
        // Python's Jinja reads every kind of line end as LF.
        let source = source.replace("\r\n", "\n").replace('\r', "\n");
        environment.add_template_owned(NAME, with_mutable_lists(without_generation_tags(source)))?;
        Ok(Self(environment))
    }

    pub fn render(&self, variables: &serde_json::Value) -> Result<String, Error> {
        self.0.get_template(NAME)?.render(python::from_json(variables))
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

/// Makes the empty lists that a template assigns ones that it can `append` to. MiniJinja's literals are immutable.
fn with_mutable_lists(source: String) -> String {
    if !source.contains(".append(") {
        return source;
    }
    let rewrite = |piece: &str| match piece.split_once("%}") {
        Some((tag, rest)) if tag.trim_start_matches(['-', '+']).trim_start().starts_with("set ") => {
            [&tag.replace("= []", "= mutable_list()").replace("=[]", "=mutable_list()"), "%}", rest].concat()
        }
        _ => piece.to_owned(),
    };
    Vec::from_iter(source.split("{%").map(rewrite)).join("{%")
}

/// Python's `json.dumps` with `ensure_ascii` off. Jinja's own filter escapes HTML, which no model saw in training.
fn tojson(value: &Value, ensure_ascii: Option<Value>, options: Kwargs) -> Result<String, Error> {
    let mut notation = Notation::json();
    notation.ensure_ascii = ensure_ascii.or(options.get("ensure_ascii")?).is_some_and(|flag| flag.is_true());
    notation.sort_keys = options.get::<Option<bool>>("sort_keys")?.unwrap_or(false);
    if let Some(indent) = options.get::<Option<Value>>("indent")?.filter(|indent| !indent.is_none()) {
        notation.indent = Some(indent.as_usize().map_or_else(|| indent.to_string(), |width| " ".repeat(width.min(64))));
        notation.item_separator = ",".into();
    }
    if let Some(Ok([item, key])) = options.get::<Option<Vec<String>>>("separators")?.map(<[String; 2]>::try_from) {
        (notation.item_separator, notation.key_separator) = (item, key);
    }
    notation.write(value)
}

/// JSON with a space after each comma and colon, as Python writes it.
pub(super) fn spaced_json(value: &serde_json::Value) -> String {
    Notation::json().write(&python::from_json(value)).unwrap_or_default()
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
            ("{{ x }} {{ x.a | string | upper }} {{ '' ~ x.a }}", "{'z': '<é>', 'a': [1, None]} [1, NONE] [1, None]"),
            (r#"{{ [true, "it's", 'a\n"'] }}"#, r#"[True, "it's", 'a\n"']"#),
            ("{{ [1.0, 0.00001, 1e16, 0.5] | tojson }} {{ 0.0000001 }}", "[1.0, 1e-05, 1e+16, 0.5] 1e-07"),
            ("{{ x | tojson(ensure_ascii=true, sort_keys=true) }}", r#"{"a": [1, null], "z": "<\u00e9>"}"#),
            ("{% for v in [none, 1, x, text, x.a] %}{{ 'y' if v is sequence else 'n' }}{% endfor %}", "nnyyy"),
            ("{{ x.absent | length }}{{ ('{\"a\": 2}' | from_json).a }}", "02"),
            ("{% set n = namespace(l=[]) %}{% set _ = n.l.append(3) %}{{ n.l.pop(0) }}{{ n.l }}", "3[]"),
            ("{% set l = [] %}{% set _ = l.append(l) %}{{ l }}{{ l.pop() | length }}", "[...]0"),
            ("{{ 'a.b.c'.rsplit('.', 1) }}{{ 'a.b'.partition('.')[2] }}{{ 'ab'.removeprefix('a') }}", "['a.b', 'c']bb"),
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
