//! The schemas that a document defines by name: to list them when the document is not a schema itself, and to name the
//! nearest when a reference leads nowhere.

use super::documents::Documents;
use super::keyword::{introduced, is_keyword};
use crate::json::syntax::ValueId;
use crate::{CompileError, CompileErrorKind, Diagnostic};

/// The most schemas that an error lists by name.
const MAX_LISTED: usize = 30;

/// The members of every `$defs`, `definitions` and OpenAPI `components/schemas` in `root`, outermost first.
pub(super) fn definitions(documents: &Documents<'_>, root: ValueId) -> Vec<ValueId> {
    let (mut found, mut next) = (vec![root], 0);
    while let Some(&schema) = found.get(next) {
        let components = documents.get(schema, "components").and_then(|all| documents.get(all, "schemas"));
        for folder in [components, documents.get(schema, "$defs"), documents.get(schema, "definitions")] {
            found.extend(folder.map_or(&[][..], |folder| documents.members(folder)));
        }
        next += 1;
    }
    found.split_off(1)
}

/// Refuses a whole document that is plainly something else, and that as a schema would allow every value.
pub(super) fn check_is_schema(documents: &Documents<'_>, root: ValueId) -> Result<(), CompileError> {
    let members = documents.members(root);
    if members.iter().any(|&member| introduced(documents.key(member)).is_some()) {
        return Ok(());
    }
    let unknown = || members.iter().copied().find(|&member| !is_keyword(documents.key(member)));
    let (at, message) = match api_marker(documents, root) {
        Some(at) => (at, "this is a whole API description, not one schema".to_owned()),
        // A sentence of prose with a colon in it parses as YAML too, so unknown keys in YAML are suspect.
        None => match unknown().filter(|_| documents.is_yaml(root)) {
            Some(at) => {
                (at, format!("read as YAML, this asserts nothing, and {:?} is not a keyword", documents.key(at)))
            }
            None => return Ok(()),
        },
    };
    let defined = definitions(documents, root);
    let help = match defined.first() {
        Some(&first) => {
            let names: Vec<&str> = defined.iter().take(MAX_LISTED).map(|&schema| &**documents.key(schema)).collect();
            let more = if defined.len() > MAX_LISTED {
                format!(" and {} more", defined.len() - MAX_LISTED)
            } else {
                String::new()
            };
            let pointer = documents.pointer(first);
            format!(
                "pick one of its schemas, as with `--schema 'FILE#{pointer}'`, or with \"$ref\": \"#{pointer}\" at its top level. It has {}{more}",
                names.join(", ")
            )
        }
        None => "give the schema by itself, or pick it with `--schema 'FILE#/json/pointer'`".to_owned(),
    };
    let diagnostic = Diagnostic::new(message).at(documents.key_location(at), "").help(help);
    Err(CompileError::new(CompileErrorKind::Malformed, diagnostic))
}

/// The member that shows `root` to be an OpenAPI, Swagger or AsyncAPI document.
pub(super) fn api_marker(documents: &Documents<'_>, root: ValueId) -> Option<ValueId> {
    let components = || documents.get(root, "components").filter(|&all| documents.get(all, "schemas").is_some());
    ["openapi", "swagger", "asyncapi"].into_iter().find_map(|key| documents.get(root, key)).or_else(components)
}
