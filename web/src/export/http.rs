//! A request as a call to the OpenAI-compatible API.

use railmask_engine::Source;
use railmask_protocol::{Chat, Launch, Message, Prompt, Request, Tool, ToolCall, ToolChoice};
use serde_json::Value;

use super::{Server, changed_settings, json, json_array, json_object, quoted, style_options};
use crate::json::{compact_json, pretty_json, schema_json, string_len};

/// The fields that OpenAI's client knows. It takes all others as `extra_body`.
const STANDARD: [&str; 15] = [
    "model",
    "messages",
    "prompt",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "max_tokens",
    "temperature",
    "top_p",
    "seed",
    "stop",
    "logit_bias",
    "presence_penalty",
    "frequency_penalty",
];

/// Names, and values as JSON text.
type Fields = Vec<(String, String)>;

pub(super) fn curl(request: &Request, server: &Server) -> String {
    let route = if is_chat(request) { "chat/completions" } else { "completions" };
    let key = if server.keyed { "  -H \"Authorization: Bearer $RAILMASK_API_KEY\" \\\n" } else { "" };
    format!(
        "curl {} \\\n  -H 'Content-Type: application/json' \\\n{key}  -d {}",
        quoted(&format!("{}/v1/{route}", server.address)),
        quoted(&pretty_json(&json_object(&body(request, server.launch))))
    )
}

pub(super) fn python(request: &Request, server: &Server) -> String {
    let (mut arguments, extra): (Fields, Fields) =
        body(request, server.launch).into_iter().partition(|(name, _)| STANDARD.contains(&name.as_str()));
    if !extra.is_empty() {
        arguments.push(("extra_body".into(), json_object(&extra)));
    }
    let argument =
        |(name, value): &(String, String)| format!("    {name}={},\n", python_literal(value).replace('\n', "\n    "));
    let (method, text) =
        if is_chat(request) { ("chat.completions", "message.content") } else { ("completions", "text") };
    let (import, key) =
        if server.keyed { ("import os\n\n", "os.environ[\"RAILMASK_API_KEY\"]") } else { ("", "\"none\"") };
    format!(
        "{import}from openai import OpenAI\n\nclient = OpenAI(base_url={}, api_key={key})\n\
         reply = client.{method}.create(\n{})\nprint(reply.choices[0].{text})",
        json(&format!("{}/v1", server.address)),
        arguments.iter().map(argument).collect::<String>()
    )
}

fn python_literal(value: &str) -> String {
    let (mut literal, pretty) = (String::new(), pretty_json(value));
    let mut rest = pretty.as_str();
    while !rest.is_empty() {
        let is_string = rest.starts_with('"');
        let (part, after) =
            rest.split_at(if is_string { string_len(rest) } else { rest.find('"').unwrap_or(rest.len()) });
        literal += &match is_string {
            // Written anew, as Python reads `\/` and surrogate pairs differently.
            true => serde_json::from_str::<String>(part).map_or_else(|_| part.into(), |text| json(&text)),
            false => part.replace("true", "True").replace("false", "False").replace("null", "None"),
        };
        rest = after;
    }
    literal
}

fn is_chat(request: &Request) -> bool {
    matches!(request.prompt, Prompt::Chat(_))
}

fn body(request: &Request, launch: &Launch) -> Fields {
    let mut fields = vec![("model", json("railmask"))];
    match &request.prompt {
        Prompt::Chat(chat) => fields.extend(conversation(chat)),
        Prompt::Raw(text) => fields.push(("prompt", json(text))),
        Prompt::Tokens(tokens) => fields.push(("prompt", json(tokens))),
    }
    let structured = |kind, value| ("structured_outputs", json_object(&[(kind, value)]));
    fields.extend(request.constraint.as_ref().map(|source| match source {
        Source::Regex(regex) => structured("regex", json(regex)),
        Source::Grammar(grammar) => structured("grammar", json(grammar)),
        Source::StructuralTag(tag) => structured("structural_tag", json(tag)),
        Source::Choice(options) => structured("choice", json(options)),
        schema if !is_chat(request) => structured("json", schema_json(schema)),
        schema => {
            let named = json_object(&[("name", json("answer")), ("schema", schema_json(schema))]);
            ("response_format", json_object(&[("type", json("json_schema")), ("json_schema", named)]))
        }
    }));
    let mut settings = request.settings.clone();
    // The page's own runs do not get the server's default.
    if launch.schema_in_prompt.is_some() {
        settings.schema_in_prompt = Some(request.shows_constraint());
    }
    let style = style_options(&request.style, &launch.style)
        .into_iter()
        .map(|(flag, value)| (flag.trim_start_matches('-').replace('-', "_"), json(&value)));
    fields
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .chain(changed_settings(&settings))
        .chain(style)
        .collect()
}

fn conversation(chat: &Chat) -> Vec<(&'static str, String)> {
    let mut fields = vec![("messages", json_array(chat.messages.iter().map(message)))];
    if !chat.tools.is_empty() {
        let named = |name: &str| {
            let is_custom = chat.tools.iter().any(|tool| tool.custom && tool.name == name);
            json_object(&typed(if is_custom { "custom" } else { "function" }, &[("name", json(name))]))
        };
        let choice = match &chat.tool_choice {
            ToolChoice::Named(name) => named(name),
            mode => chat.allowed_tools.as_ref().map_or(json(mode), |names| {
                let allowed = [("mode", json(mode)), ("tools", json_array(names.iter().map(|name| named(name))))];
                json_object(&typed("allowed_tools", &allowed))
            }),
        };
        fields.push(("tools", json_array(chat.tools.iter().map(tool))));
        fields.extend([("tool_choice", choice), ("parallel_tool_calls", json(&chat.parallel_tool_calls))]);
    }
    if chat.continue_final_message {
        fields.push(("continue_final_message", json(&true)));
    }
    if !chat.template_kwargs.is_empty() {
        fields.push(("chat_template_kwargs", json(&chat.template_kwargs)));
    }
    fields
}

fn message(message: &Message) -> String {
    let mut fields = vec![("role", json(&message.role)), ("content", json(&message.content))];
    let optional =
        [("name", &message.name), ("reasoning_content", &message.reasoning), ("tool_call_id", &message.tool_call_id)];
    fields.extend(optional.into_iter().filter_map(|(name, text)| Some((name, json(text.as_ref()?)))));
    if !message.tool_calls.is_empty() {
        let call = |ToolCall { id, name, arguments }: &ToolCall| {
            let [kind, body] = typed("function", &[("name", json(name)), ("arguments", json(arguments))]);
            json_object(&[("id", json(id)), kind, body])
        };
        fields.push(("tool_calls", json_array(message.tool_calls.iter().map(call))));
    }
    json_object(&fields)
}

fn tool(Tool { name, description, parameters, custom, grammar, layout }: &Tool) -> String {
    let mut fields = vec![("name", json(name))];
    fields.extend(description.as_ref().map(|text| ("description", json(text))));
    fields.extend((!custom).then(|| ("parameters", compact_json(parameters))));
    fields.extend(grammar.as_ref().map(|grammar| {
        let syntax = if matches!(grammar, Source::Regex(_)) { "regex" } else { "lark" };
        ("format", json_object(&typed("grammar", &[("syntax", json(syntax)), ("definition", json(&*grammar.text()))])))
    }));
    match layout {
        Some(layout) => {
            let layout: Value = serde_json::from_str(layout).unwrap_or_default();
            let members = layout["function"].as_object().into_iter().flatten().map(|(name, value)| {
                let known = fields.iter().find(|field| field.0 == name);
                (name.as_str(), known.map_or_else(|| json(value), |field| field.1.clone()))
            });
            let mut whole = typed("function", &Vec::from_iter(members));
            if layout.as_object().and_then(|layout| layout.keys().next()).is_some_and(|first| first == "function") {
                whole.reverse();
            }
            json_object(&whole)
        }
        None => json_object(&typed(if *custom { "custom" } else { "function" }, &fields)),
    }
}

/// An object whose `type` names the member that has its `fields`.
fn typed(kind: &'static str, fields: &[(&str, String)]) -> [(&'static str, String); 2] {
    [("type", json(kind)), (kind, json_object(fields))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_in_yaml_is_sent_as_json() {
        let request =
            Request { constraint: Some(Source::Schema("type: integer\nmaximum: 5".into())), ..Request::default() };
        assert!(
            json_object(&body(&request, &Launch::default())).contains(r#""schema":{"type":"integer","maximum":5}"#)
        );
    }

    #[test]
    fn custom_and_allowed_tools_are_sent_as_such() {
        let tools = vec![Tool::custom("f".into(), None, Some(Source::Regex("a".into())))];
        let fields =
            json_object(&conversation(&Chat { tools, allowed_tools: Some(vec!["f".into()]), ..Chat::default() }));
        let format = r#""format":{"type":"grammar","grammar":{"syntax":"regex","definition":"a"}}"#;
        let allowed = r#""allowed_tools":{"mode":"auto","tools":[{"type":"custom","custom":{"name":"f"}}]}"#;
        assert!(fields.contains(format) && fields.contains(allowed), "{fields}");
    }

    #[test]
    fn a_function_keeps_its_layout() {
        let layout = Some(r#"{"function":{"parameters":null,"strict":true,"name":null},"type":"function"}"#.into());
        let function = Tool { name: "f".into(), parameters: "{}".into(), layout, ..Tool::default() };
        assert_eq!(tool(&function), r#"{"function":{"parameters":{},"strict":true,"name":"f"},"type":"function"}"#);
    }

    #[test]
    fn a_continued_message_and_the_effort_are_sent() {
        let prompt = Prompt::Chat(Chat { continue_final_message: true, ..Chat::default() });
        let mut request = Request { prompt, ..Request::default() };
        request.settings.reasoning_effort = Some("low".into());
        assert!(
            json_object(&body(&request, &Launch::default()))
                .ends_with(r#""continue_final_message":true,"reasoning_effort":"low"}"#)
        );
    }

    #[test]
    fn python_gets_its_own_constants_and_escapes() {
        assert_eq!(python_literal(r#"[true,"true \/ \ud83d\ude00",null]"#), "[\n  True,\n  \"true / 😀\",\n  None\n]");
    }
}
