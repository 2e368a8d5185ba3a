//! Reads a request's constraint from the fields that OpenAI, llama-server, vLLM and SGLang have for it.

use railmask_engine::{Compiler, Source, Style, Whitespace};
use railmask_protocol::Request;
use serde_json::Value;

use super::{BadField, Fields};

/// The memory limit for turning a YAML schema into JSON here, where the request has no compiler yet.
const CONVERSION_BYTES: usize = 16 << 20;

type Reader = fn(&mut Fields, &str) -> Result<Option<Source>, BadField>;

/// The top-level constraint fields: llama-server's, then vLLM's older ones, then SGLang's.
const TOP_LEVEL: [(&str, Reader); 9] = [
    ("json_schema", schema),
    ("grammar", grammar),
    ("guided_json", schema),
    ("guided_regex", regex),
    ("guided_choice", choice),
    ("guided_grammar", grammar),
    ("regex", regex),
    ("ebnf", grammar),
    ("structural_tag", structural_tag),
];

const STRUCTURED_OUTPUTS: [(&str, Reader); 6] = [
    ("json", schema),
    ("regex", regex),
    ("choice", choice),
    ("grammar", grammar),
    ("json_object", json_object),
    ("structural_tag", structural_tag),
];

/// A constraint in the field that a protocol has for structured output.
pub(super) struct OutputFormat {
    /// The path of that field.
    pub path: String,
    pub source: Source,
    pub description: Option<String>,
}

impl OutputFormat {
    /// Takes the member `name`, which is shaped like OpenAI's `response_format`.
    pub fn take(fields: &mut Fields, name: &str) -> Result<Option<Self>, BadField> {
        let Some(text) = fields.text(name) else { return Ok(None) };
        let mut description = None;
        let schema_path = if name == "response_format" { "json_schema.schema" } else { "schema" };
        let source = response_format(&mut fields.nested(name, text)?, text, schema_path, &mut description)?;
        Ok(source.map(|source| Self { path: fields.path_of(name), source, description }))
    }
}

/// Sets the request's constraint and style, where the fields give them. `own` has already been taken from them.
pub(super) fn read(fields: &mut Fields, own: Option<OutputFormat>, request: &mut Request) -> Result<(), BadField> {
    let mut found = Vec::new();
    if fields.take("exact")? == Some(true) {
        request.style = Style::exact();
    }
    let mut description = None;
    for format in own.into_iter().chain(OutputFormat::take(fields, "response_format")?) {
        description = description.or(format.description);
        found.push((format.path, format.source));
    }
    for (name, read) in TOP_LEVEL {
        found.extend(read(fields, name)?.map(|source| (name.to_owned(), source)));
    }
    fields.text("guided_decoding_backend");
    whitespace_pattern(fields, "guided_whitespace_pattern", &mut request.style)?;
    if let Some(mut options) = fields.object("structured_outputs")? {
        for (name, read) in STRUCTURED_OUTPUTS {
            found.extend(read(&mut options, name)?.map(|source| (format!("structured_outputs.{name}"), source)));
        }
        if options.take("disable_any_whitespace")? == Some(true) {
            request.style.whitespace = Whitespace::Spaced;
        }
        whitespace_pattern(&mut options, "whitespace_pattern", &mut request.style)?;
        options.text("disable_fallback");
        if let Some(name) = options.rest().next() {
            return Err(
                options.bad(name, "is not supported; use json, regex, choice, grammar, json_object or structural_tag")
            );
        }
    }
    fields.update("whitespace", &mut request.style.whitespace)?;
    fields.update("key_order", &mut request.style.key_order)?;
    fields.update("extra_keys", &mut request.style.extra_keys)?;
    fields.update("spelling", &mut request.style.spelling)?;

    // Some clients send `json_object` beside the real schema. A schema of an object says the same and more.
    let of_object = |source: &Source| {
        let is_object = |json: &str| Fields::parse(json).is_ok_and(|schema| schema.peek("type") == Some("\"object\""));
        let converted = || Compiler::with_memory_limit(CONVERSION_BYTES).to_json(source).ok().flatten();
        matches!(source, Source::Schema(text) if is_object(text) || converted().is_some_and(|json| is_object(&json)))
    };
    if found.len() > 1 && found.iter().any(|(_, source)| of_object(source)) {
        found.retain(|(_, source)| *source != Source::JsonObject);
    }
    found.dedup_by(|(_, a), (_, b)| a == b);
    if let [(first, _), (second, _), ..] = &found[..] {
        return Err(fields.bad(second, format_args!("and {first} are both constraints; send one")));
    }
    if let Some((_, source)) = found.pop() {
        request.constraint = Some(match (source, description) {
            (Source::Schema(schema), Some(description)) => Source::Schema(with_description(schema, description)),
            (source, _) => source,
        });
        request.documents.clear();
    }
    Ok(())
}

/// `text` is the whole of `format`, as the client wrote it, and `schema_path` the place for a schema in its protocol.
fn response_format(
    format: &mut Fields,
    text: &str,
    schema_path: &str,
    description: &mut Option<String>,
) -> Result<Option<Source>, BadField> {
    let source = match format.require::<String>("type")?.as_str() {
        "text" => None,
        // The engine checks its fields.
        "structural_tag" => return Ok(Some(Source::StructuralTag(text.to_owned()))),
        "json_object" => Some(schema(format, "schema")?.unwrap_or(Source::JsonObject)),
        "json_schema" => {
            let mut wrapper = format.object("json_schema")?;
            let holder = wrapper.as_mut().unwrap_or(format);
            *description = holder.take("description")?;
            let source = schema(holder, "schema")?;
            Some(source.ok_or_else(|| format.bad(schema_path, "is missing"))?)
        }
        other => {
            return Err(format
                .bad("type", format_args!("must be text, json_object, json_schema or structural_tag, not {other:?}")));
        }
    };
    match format.rest().find(|name| !["name", "strict", "description"].contains(name)) {
        Some(name) => Err(format.bad(name, "does not go with this type")),
        None => Ok(source),
    }
}

/// A response format's `description` is for the model, which is shown that of the schema, so it moves there.
fn with_description(schema: String, outer: String) -> String {
    let Ok(keywords) = Fields::parse(&schema) else { return schema };
    let inner = keywords.peek("description").and_then(|inner| serde_json::from_str::<String>(inner).ok());
    let joined =
        inner.filter(|inner| *inner != outer).map_or_else(|| outer.clone(), |inner| format!("{outer}\n{inner}"));
    keywords.with_member(&schema, "description", &Value::from(joined).to_string())
}

fn whitespace_pattern(fields: &mut Fields, name: &str, style: &mut Style) -> Result<(), BadField> {
    if let Some(pattern) = fields.take(name)? {
        style.whitespace = Whitespace::Regex(pattern);
    }
    Ok(())
}

fn schema(fields: &mut Fields, name: &str) -> Result<Option<Source>, BadField> {
    Ok(fields.json_text(name)?.map(Source::Schema))
}

fn structural_tag(fields: &mut Fields, name: &str) -> Result<Option<Source>, BadField> {
    Ok(fields.json_text(name)?.map(Source::StructuralTag))
}

/// A grammar. An empty one counts as absent, because llama-server's own page sends that for none.
fn grammar(fields: &mut Fields, name: &str) -> Result<Option<Source>, BadField> {
    Ok(fields.take(name)?.filter(|text: &String| !text.is_empty()).map(Source::Grammar))
}

fn regex(fields: &mut Fields, name: &str) -> Result<Option<Source>, BadField> {
    Ok(fields.take(name)?.map(Source::Regex))
}

fn choice(fields: &mut Fields, name: &str) -> Result<Option<Source>, BadField> {
    Ok(fields.take(name)?.map(Source::Choice))
}

fn json_object(fields: &mut Fields, name: &str) -> Result<Option<Source>, BadField> {
    Ok((fields.take(name)? == Some(true)).then_some(Source::JsonObject))
}
