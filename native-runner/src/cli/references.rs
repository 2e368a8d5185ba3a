//! The files of a schema: the one that `--schema` names, and those that its `$ref`s mean.

use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use railmask_engine::Source;

use super::render::Named;
use super::{Failure, input};

/// The characters of a file's name that mean something else in a URI.
const RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'?').add(b':');

/// The edits by which the name of a file, its extension aside, may differ from one that is suggested for it.
const MAX_TYPOS: usize = 2;

/// What `--schema FILE` or `--schema FILE#FRAGMENT` names.
pub(super) struct SchemaFile {
    path: PathBuf,
    text: String,
    fragment: Option<String>,
}

impl SchemaFile {
    pub(super) fn read(argument: &Path) -> Result<Self, Failure> {
        let written = argument.to_str().filter(|_| !argument.exists()).unwrap_or_default();
        if written.trim_start().starts_with('{') || written.contains('\n') {
            return Err(Failure::input("--schema takes a file, not the schema itself\nhelp: pipe it to `--schema -`"));
        }
        let (path, fragment) = match written.rsplit_once('#') {
            Some((path, fragment)) if path == "-" || Path::new(path).exists() => (path.into(), Some(fragment.into())),
            _ => (argument.to_owned(), None),
        };
        Ok(Self { text: input::read_text(&path)?, path, fragment })
    }

    fn uri(&self) -> String {
        utf8_percent_encode(&self.path.file_name().unwrap_or_default().to_string_lossy(), RESERVED).to_string()
    }

    /// The constraint, and what messages call it. For a part of the file, that is a reference to the part.
    pub(super) fn source(&self) -> (String, Source) {
        let Some(fragment) = &self.fragment else {
            return (input::name(&self.path), Source::Schema(self.text.clone()));
        };
        let reference = serde_json::json!({"$ref": format!("{}#{fragment}", self.uri())});
        ("--schema".into(), Source::Schema(reference.to_string()))
    }

    /// The file by its URI, if the constraint only refers to it.
    pub(super) fn document(&self) -> Option<(String, Named)> {
        self.fragment.as_ref().map(|_| (self.uri(), Named { name: input::name(&self.path), text: self.text.clone() }))
    }

    /// The file for a document that the engine asks for. A relative URI is a path from the schema's folder. In a schema
    /// with the `$id` `https://x/a.json`, `https://x/b.json` is the file beside it too. Other absolute URIs have no
    /// file.
    pub(super) fn referenced(&self, uri: &str) -> Option<PathBuf> {
        let is_absolute = uri.split('/').next().is_some_and(|first| first.contains(':'));
        let relative = if let Some(path) = uri.strip_prefix("file://") {
            path.to_owned()
        } else if is_absolute {
            let root: serde_json::Value = serde_json::from_str(&Source::Schema(self.text.clone()).to_json()?).ok()?;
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
        Some(self.path.parent()?.join(&*percent_decode_str(&relative).decode_utf8().ok()?))
    }
}

/// Says that a referenced file is missing, and names the one in its folder that it may be a slip for.
pub(super) fn no_such_file(path: &Path) -> String {
    let wanted = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let names = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let stem = |name: &str| name.rsplit_once('.').map_or(name, |parts| parts.0).to_owned();
    let near = names.filter_map(|name| {
        let distance = strsim::osa_distance(&stem(&wanted), &stem(&name.to_str()?.to_lowercase()));
        (distance <= MAX_TYPOS && path.with_file_name(&name).is_file()).then_some((distance, name))
    });
    let meant = near.min().map(|(_, name)| format!("; did you mean {}?", path.with_file_name(name).display()));
    format!("there is no file {}{}", path.display(), meant.unwrap_or_default())
}
