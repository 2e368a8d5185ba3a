//! The page's inputs in forms that work elsewhere: as code that makes the same request, and as a case file.

mod cases;
mod command;
mod http;

pub use cases::case_file;
use railmask_engine::{Style, StyleOption};
use railmask_protocol::{Request, Settings};
use serde::Serialize;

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
}

/// Code that makes this request.
pub fn snippet(language: Language, request: &Request, server: &Server) -> String {
    let code = match language {
        Language::Curl => http::curl(request, server),
        Language::Python => http::python(request, server),
        Language::CommandLine => command::generate(request),
    };
    match request.documents.is_empty() {
        true => code,
        false => format!("# The schema refers to other files, which this does not include.\n{code}"),
    }
}

/// One word for a POSIX shell, whatever the text holds.
fn quoted(text: &str) -> String {
    match !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/".contains(&byte)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// The style options that differ from the default, each as its flag and its value.
fn style_options(style: &Style) -> Vec<(String, String)> {
    let options = [StyleOption::Whitespace, StyleOption::KeyOrder, StyleOption::ExtraKeys, StyleOption::Spelling];
    let changed = options.into_iter().filter(|&option| style.flag(option) != Style::default().flag(option));
    changed
        .filter_map(|option| style.flag(option).split_once(' ').map(|(flag, value)| (flag.into(), value.into())))
        .collect()
}

/// The settings that differ from the default, by their names in an HTTP body, with their values as JSON.
fn changed_settings(settings: &Settings) -> Vec<(&'static str, String)> {
    let fields = |settings: &Settings| {
        let biases: Vec<_> = settings.logit_bias.iter().map(|(token, bias)| (token.to_string(), json(bias))).collect();
        [
            ("max_tokens", json(&settings.max_tokens)),
            ("temperature", json(&settings.temperature)),
            ("top_k", json(&settings.top_k)),
            ("top_p", json(&settings.top_p)),
            ("min_p", json(&settings.min_p)),
            ("seed", json(&settings.seed)),
            ("budget", json(&settings.budget)),
            ("forced_tokens", json(&settings.forced_tokens)),
            ("mid_word_cuts", json(&settings.mid_word_cuts)),
            ("schema_in_prompt", json(&settings.schema_in_prompt)),
            ("confidence", json(&settings.confidence)),
            ("score_options", json(&settings.score_options)),
            ("particles", json(&settings.particles)),
            ("token_healing", json(&settings.token_healing)),
            ("think", json(&settings.think)),
            ("think_budget", json(&settings.think_budget)),
            ("reasoning_effort", json(&settings.reasoning_effort)),
            ("min_tokens", json(&settings.min_tokens)),
            ("stop", json(&settings.stop)),
            ("stop_token_ids", json(&settings.stop_tokens)),
            ("logit_bias", json_object(&biases)),
            ("presence_penalty", json(&settings.presence_penalty)),
            ("frequency_penalty", json(&settings.frequency_penalty)),
            ("repeat_penalty", json(&settings.repeat_penalty)),
            ("repeat_last_n", json(&settings.repeat_last_n)),
        ]
    };
    let defaults = fields(&Settings::default());
    fields(settings).into_iter().filter(|field| !defaults.contains(field)).collect()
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
