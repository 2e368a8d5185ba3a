//! The page's inputs in forms that work elsewhere: as code that makes the same request, and as a case file.

mod cases;
mod command;
mod http;

pub use cases::case_file;
use railmask_engine::{Style, StyleOption};
use railmask_protocol::{Launch, Request, Settings};
use serde::Serialize;
use serde_json::Value;

use crate::settings::to_value;

/// The forms that a request can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Curl,
    Python,
    CommandLine,
}

/// The runner that the code talks to.
pub struct Server<'a> {
    /// Without a slash at the end.
    pub address: &'a str,
    /// Whether it needs a key. The code takes that from the environment.
    pub keyed: bool,
    /// What its flags add to a request.
    pub launch: &'a Launch,
}

/// Code that makes this request.
pub fn snippet(language: Language, request: &Request, server: &Server) -> String {
    let code = match language {
        Language::Curl => http::curl(request, server),
        Language::Python => http::python(request, server),
        Language::CommandLine => return command::generate(request, &server.launch.flags),
    };
    match request.documents.is_empty() {
        true => code,
        false => format!("# The schema refers to other files, which only the command line can include.\n{code}"),
    }
}

/// One word for a POSIX shell, whatever the text holds.
fn quoted(text: &str) -> String {
    match !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// The style options that differ from ours or from a server's `defaults`, each as its flag and its value.
fn style_options(style: &Style, defaults: &Style) -> Vec<(String, String)> {
    let options = [StyleOption::Whitespace, StyleOption::KeyOrder, StyleOption::ExtraKeys, StyleOption::Spelling];
    let changed = options
        .into_iter()
        .filter(|&option| [defaults, &Style::default()].iter().any(|it| it.flag(option) != style.flag(option)));
    changed
        .filter_map(|option| style.flag(option).split_once(' ').map(|(flag, value)| (flag.into(), value.into())))
        .collect()
}

/// The settings that differ from the default, by their names in an HTTP body, with their values as JSON.
fn changed_settings(settings: &Settings) -> Vec<(String, String)> {
    let (all, defaults) = (to_value(settings), to_value(&Settings::default()));
    let changed = all.as_object().into_iter().flatten().filter(|(name, value)| defaults[name] != **value);
    let field = |(name, value): (&String, &Value)| match name.as_str() {
        "stop_tokens" => ("stop_token_ids".into(), value.to_string()),
        "logit_bias" => {
            let biases =
                Vec::from_iter(settings.logit_bias.iter().map(|(token, bias)| (token.to_string(), json(bias))));
            (name.clone(), json_object(&biases))
        }
        _ => (name.clone(), value.to_string()),
    };
    changed.map(field).collect()
}

fn json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn json_array(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

/// A JSON object from values that are JSON text already, so that a schema's numbers pass through unrounded.
fn json_object<K: AsRef<str>>(fields: &[(K, String)]) -> String {
    let fields: Vec<_> = fields.iter().map(|(key, value)| format!("{}:{value}", json(key.as_ref()))).collect();
    format!("{{{}}}", fields.join(","))
}
