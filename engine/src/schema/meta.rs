//! The meta-schema of each draft, built in, so that a reference to one needs no document.
//!
//! Each allows what the published one does, and has its members under `properties`. The published ones of 2019-09 and
//! 2020-12 are made of several documents, which cannot be referred to here.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use super::resolve::Draft::{self, *};

const ALL: RangeInclusive<Draft> = Four..=Of2020;

/// The drafts that have some keywords, those keywords, and what their values must be. `@` stands for a schema, and `%`
/// for where the definitions are.
#[rustfmt::skip]
const KEYWORDS: &[(RangeInclusive<Draft>, &str, &str)] = &[
    (Four..=Four, "$schema id", r#"{"type":"string"}"#),
    (Six..=Of2020, "$schema", r#"{"type":"string","format":"uri"}"#),
    (Six..=Seven, "$id", r#"{"type":"string","format":"uri-reference"}"#),
    (Of2019..=Of2020, "$id", r#"{"type":"string","format":"uri-reference","pattern":"^[^#]*#?$"}"#),
    (Six..=Of2020, "$ref", r#"{"type":"string","format":"uri-reference"}"#),
    (ALL, "title description", r#"{"type":"string"}"#),
    (ALL, "type", r#"{"anyOf":[%simpleTypes"},{"type":"array","items":%simpleTypes"},"minItems":1,"uniqueItems":true}]}"#),
    (ALL, "properties definitions", r#"{"type":"object","additionalProperties":@}"#),
    (Four..=Four, "patternProperties", r#"{"type":"object","additionalProperties":@}"#),
    (Six..=Of2020, "patternProperties", r#"{"type":"object","additionalProperties":@,"propertyNames":{"format":"regex"}}"#),
    (ALL, "required", r#"%stringArray"}"#),
    (Four..=Four, "additionalProperties additionalItems", r#"{"anyOf":[{"type":"boolean"},@]}"#),
    (Six..=Of2020, "additionalProperties propertyNames contains", "@"),
    (Six..=Of2019, "additionalItems", "@"),
    (Four..=Of2019, "items", r#"{"anyOf":[@,%schemaArray"}]}"#),
    (Of2020..=Of2020, "prefixItems", r#"%schemaArray"}"#),
    (Of2020..=Of2020, "items", "@"),
    (Four..=Four, "enum", r#"{"type":"array","minItems":1,"uniqueItems":true}"#),
    (Six..=Of2020, "enum", r#"{"type":"array"}"#),
    (Six..=Of2020, "const", "{}"),
    (ALL, "format", r#"{"type":"string"}"#),
    (ALL, "pattern", r#"{"type":"string","format":"regex"}"#),
    (ALL, "minLength maxLength minItems maxItems minProperties maxProperties", r#"{"type":"integer","minimum":0}"#),
    (ALL, "minimum maximum", r#"{"type":"number"}"#),
    (Four..=Four, "exclusiveMinimum exclusiveMaximum", r#"{"type":"boolean"}"#),
    (Six..=Of2020, "exclusiveMinimum exclusiveMaximum", r#"{"type":"number"}"#),
    (ALL, "multipleOf", r#"{"type":"number","exclusiveMinimum":0}"#),
    (ALL, "uniqueItems", r#"{"type":"boolean"}"#),
    (ALL, "allOf anyOf oneOf", r#"%schemaArray"}"#),
    (ALL, "not", "@"),
    (Seven..=Of2020, "if then else", "@"),
    (ALL, "dependencies", r#"{"type":"object","additionalProperties":{"anyOf":[@,%stringArray"}]}}"#),
    (Of2019..=Of2020, "dependentRequired", r#"{"type":"object","additionalProperties":%stringArray"}}"#),
    (Of2019..=Of2020, "dependentSchemas $defs", r#"{"type":"object","additionalProperties":@}"#),
    (Of2019..=Of2020, "minContains maxContains", r#"{"type":"integer","minimum":0}"#),
    (Of2019..=Of2020, "unevaluatedProperties unevaluatedItems contentSchema", "@"),
    (ALL, "default", "{}"),
    (Six..=Of2020, "examples", r#"{"type":"array"}"#),
    (Seven..=Of2020, "$comment contentMediaType contentEncoding", r#"{"type":"string"}"#),
    (Seven..=Of2020, "readOnly writeOnly", r#"{"type":"boolean"}"#),
    (Of2019..=Of2020, "deprecated", r#"{"type":"boolean"}"#),
    (Of2019..=Of2019, "$anchor", r#"{"type":"string","pattern":"^[A-Za-z][\\w.:-]*$"}"#),
    (Of2019..=Of2019, "$recursiveAnchor", r#"{"type":"boolean"}"#),
    (Of2020..=Of2020, "$anchor $dynamicAnchor $recursiveAnchor", r#"{"type":"string","pattern":"^[A-Za-z_][\\w.-]*$"}"#),
    (Of2019..=Of2020, "$recursiveRef", r#"{"type":"string","format":"uri-reference"}"#),
    (Of2020..=Of2020, "$dynamicRef", r#"{"type":"string","format":"uri-reference"}"#),
    (Of2019..=Of2020, "$vocabulary", r#"{"type":"object","propertyNames":{"format":"uri"},"additionalProperties":{"type":"boolean"}}"#),
];

/// The definitions of the meta-schemas, in the form of [`KEYWORDS`]. Other schemas refer to them by name.
#[rustfmt::skip]
const DEFINITIONS: &[(RangeInclusive<Draft>, &str, &str)] = &[
    (ALL, "simpleTypes", r#"{"enum":["object","array","string","integer","number","boolean","null"]}"#),
    (ALL, "schemaArray", r#"{"type":"array","items":@,"minItems":1}"#),
    (Four..=Four, "stringArray", r#"{"type":"array","items":{"type":"string"},"uniqueItems":true,"minItems":1}"#),
    (Six..=Of2020, "stringArray", r#"{"type":"array","items":{"type":"string"},"uniqueItems":true}"#),
    (Four..=Four, "positiveInteger positiveIntegerDefault0", r#"{"type":"integer","minimum":0}"#),
    (Six..=Seven, "nonNegativeInteger nonNegativeIntegerDefault0", r#"{"type":"integer","minimum":0}"#),
];

/// The draft whose meta-schema is at `uri`, and that schema's text.
pub(super) fn find(uri: &str) -> Option<(Draft, &'static str)> {
    static TEXTS: [OnceLock<String>; 5] = [const { OnceLock::new() }; 5];
    let draft = Draft::named(uri).filter(|_| uri.ends_with("/schema") && !uri.contains("/output/"))?;
    Some((draft, TEXTS[draft as usize].get_or_init(|| text(draft))))
}

fn text(draft: Draft) -> String {
    let members = |table: &[(RangeInclusive<Draft>, &str, &str)]| {
        let mut members = String::new();
        for (_, names, schema) in table.iter().filter(|row| row.0.contains(&draft)) {
            names.split(' ').for_each(|name| members += &format!("\n\"{name}\":{schema},"));
        }
        members
    };
    let (head, schema) = match draft {
        Four => (
            r#""type":"object","dependencies":{"exclusiveMinimum":["minimum"],"exclusiveMaximum":["maximum"]}"#,
            r##"{"$ref":"#"}"##,
        ),
        Six | Seven => (r#""type":["object","boolean"]"#, r##"{"$ref":"#"}"##),
        Of2019 => (r#""type":["object","boolean"],"$recursiveAnchor":true"#, r##"{"$recursiveRef":"#"}"##),
        _ => (r#""type":["object","boolean"],"$dynamicAnchor":"meta""#, r##"{"$dynamicRef":"#meta"}"##),
    };
    let text =
        format!("{{{head},\"properties\":{{{}}},\"definitions\":{{{}}}}}", members(KEYWORDS), members(DEFINITIONS));
    text.replace('@', schema).replace('%', r##"{"$ref":"#/definitions/"##)
}
