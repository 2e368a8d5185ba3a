//! Reads a request that was sent to another server, in whichever protocol it is.

use railmask_engine::Style;
use railmask_protocol::Request;

use crate::api::responses::{Context, History, ResponsesBody};
use crate::api::{BadField, Body, Fields, Route, ollama, unsupported};

/// The fields that are refused on one route, and that another reads.
const PROMPT_FIELDS: [&str; 6] = ["continue_final_message", "messages", "prompt", "reasoning", "system", "thinking"];

/// Another server's stored responses are not here.
struct NoHistory;

impl History for NoHistory {
    fn response(&self, _: &str) -> Option<(Context, Vec<String>)> {
        None
    }

    fn item(&self, _: &str) -> Option<String> {
        None
    }
}

/// The style is the exact one, unless the body names another: ours says nothing of what that server allowed.
pub(super) fn parse(body: &str) -> Result<Request, BadField> {
    let defaults = Request { style: Style::exact(), ..Request::default() };
    let fields = Fields::parse(body)?;
    let has = |name| fields.peek(name).is_some();
    let route = if has("prompt") { Route::Completion } else { Route::Chat };
    let text = without_foreign_settings(&fields);
    let body = if has("input") {
        ResponsesBody::parse(&text, &defaults, &NoHistory)?.body
    } else if ["format", "options", "keep_alive", "raw"].into_iter().any(has) {
        ollama::parse(&text, route, &defaults)?.ok_or_else(|| fields.bad("messages", "is missing or empty"))?
    } else {
        Body::parse(&text, route, &defaults)?
    };
    body.requests.into_iter().next().ok_or_else(|| fields.bad("prompt", "is missing"))
}

/// The body without the samplers and the like that Railmask lacks. They have no bearing on whether an output is valid.
fn without_foreign_settings(fields: &Fields) -> String {
    let members = fields.in_order().into_iter().filter_map(|(name, text)| {
        let text = match fields.nested(name, text) {
            Ok(options) if name == "options" => without_foreign_settings(&options),
            _ if unsupported::is_setting(name) && !PROMPT_FIELDS.contains(&name) => return None,
            _ => text.to_owned(),
        };
        Some(format!("{}:{text}", serde_json::Value::from(name)))
    });
    format!("{{{}}}", Vec::from_iter(members).join(","))
}
