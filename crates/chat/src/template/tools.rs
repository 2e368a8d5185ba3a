//! Tools as the values that a chat template expects, and as plain text for one that does not show them.

use railmask_engine::Source;
use railmask_protocol::Tool;
use serde_json::{Map, Value, json};

use super::jinja::spaced_json;
use super::system::paragraphs;

/// How far tools and calls are changed to suit a template. Many fail on a schema that lacks a keyword, or has one of a
/// type that their author did not think of. Each level is tried only if the template fails on the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Repair {
    None,
    /// What is optional, but taken for granted by templates, is filled in.
    Completed,
    /// Schemas keep only the keywords that all templates can show.
    Simplified,
}

/// JSON text as a value, or as a string if it is not JSON.
pub(super) fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| json.into())
}

/// A tool with its grammar, if it has one, at the end of its description. No template has a place for a grammar.
pub(super) fn with_grammar_shown(tool: &Tool) -> Tool {
    let Some(grammar) = &tool.grammar else { return tool.clone() };
    let kind = if matches!(grammar, Source::Regex(_)) { "regular expression" } else { "grammar" };
    let rule = format!("The {} must match this {kind}:\n{}", Tool::INPUT, grammar.text());
    Tool { description: Some(paragraphs([tool.description.as_deref().unwrap_or_default(), &rule])), ..tool.clone() }
}

pub(super) fn value(tool: &Tool, repair: Repair) -> Value {
    let layout = tool.layout.as_deref().map(parsed).filter(|layout| layout["function"].is_object());
    let has_parameters = layout.as_ref().is_none_or(|layout| layout["function"].get("parameters").is_some());
    let mut whole = layout.unwrap_or_else(|| json!({"type": "function", "function": {}}));
    let (function, mut parameters) = (&mut whole["function"], parsed(&tool.parameters));
    function["name"] = tool.name.as_str().into();
    if let Some(description) = tool.description.as_deref().or((repair > Repair::None).then_some("")) {
        function["description"] = description.into();
    }
    if repair == Repair::Simplified {
        parameters = simplified(&parameters);
    }
    if let Some(keywords) = parameters.as_object_mut().filter(|_| repair > Repair::None) {
        complete(keywords);
    }
    if has_parameters || repair > Repair::None {
        function["parameters"] = parameters;
    }
    whole
}

/// Gives the schema of an object `properties` and `required` of the usual types, and each property one type.
fn complete(keywords: &mut Map<String, Value>) {
    let properties = keywords.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    for (_, property) in properties.filter(|(_, property)| property["type"].is_array()) {
        if property["type"].as_array().is_some_and(|types| types.contains(&"null".into())) {
            property["nullable"] = true.into();
        }
        property["type"] = main_type(property).into();
    }
    if !keywords.get("properties").is_some_and(Value::is_object) {
        keywords.insert("properties".into(), json!({}));
    }
    if !keywords.get("required").is_some_and(Value::is_array) {
        keywords.insert("required".into(), json!([]));
    }
}

/// The first type other than null that a schema or one of its branches names. Without one it is a string, since every
/// template can show that.
fn main_type(schema: &Value) -> &str {
    let branches = ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    let types = [schema].into_iter().chain(branches).map(|schema| &schema["type"]);
    let names = types.flat_map(|types| types.as_array().map_or(std::slice::from_ref(types), Vec::as_slice));
    let implied = if schema["properties"].is_object() { "object" } else { "string" };
    names.filter_map(Value::as_str).find(|&name| name != "null").unwrap_or(implied)
}

/// A schema with one `type` and a `description` at every level, and no keyword but those of its structure.
fn simplified(schema: &Value) -> Value {
    let name = main_type(schema);
    let mut simple = json!({"type": name, "description": schema["description"].as_str().unwrap_or_default()});
    if schema["enum"].as_array().is_some_and(|values| values.iter().all(Value::is_string)) {
        simple["enum"] = schema["enum"].clone();
    }
    if name == "array" {
        simple["items"] = simplified(&schema["items"]);
    } else if name == "object" {
        let properties = schema["properties"].as_object().into_iter().flatten();
        simple["properties"] = properties.map(|(key, property)| (key.clone(), simplified(property))).collect();
        simple["required"] = schema["required"].as_array().cloned().unwrap_or_default().into();
    }
    simple
}

/// The system text that lists `tools`, for a template that cannot show them itself. `example` is a call. With no
/// tools it only shows that.
pub(super) fn describe(tools: &[Tool], example: &str) -> String {
    if tools.is_empty() {
        return format!("To call a function, write:\n{example}");
    }
    let list = Vec::from_iter(tools.iter().map(|tool| spaced_json(&value(tool, Repair::None)["function"])));
    format!("You can call these functions:\n{}\n\nTo call one, write:\n{example}", list.join("\n"))
}
