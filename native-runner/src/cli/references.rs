//! Which file a schema's `$ref` means.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

/// The file for a document that the engine asks for. A relative URI is a path from the schema's folder. In a schema
/// with the `$id` `https://x/a.json`, `https://x/b.json` is the file beside it too. Other absolute URIs have no file.
pub(super) fn referenced_file(schema: &Path, schema_text: &str, uri: &str) -> Option<PathBuf> {
    let is_absolute = uri.split('/').next().is_some_and(|first| first.contains(':'));
    let relative = if let Some(path) = uri.strip_prefix("file://") {
        path.to_owned()
    } else if is_absolute {
        let root: serde_json::Value = serde_json::from_str(schema_text).ok()?;
        let (mut base, _) = root["$id"].as_str().or(root["id"].as_str())?.rsplit_once('/')?;
        let mut up = String::new();
        loop {
            // Above the host there is nothing to be relative to.
            if base.matches('/').count() < 2 {
                return None;
            }
            if let Some(rest) = uri.strip_prefix(base).and_then(|rest| rest.strip_prefix('/')) {
                break up + rest;
            }
            (base, _) = base.rsplit_once('/')?;
            up.push_str("../");
        }
    } else {
        uri.to_owned()
    };
    Some(schema.parent()?.join(&*percent_decode_str(&relative).decode_utf8().ok()?))
}
