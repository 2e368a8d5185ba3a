//! A request as a call of `railmask generate`.

use railmask_engine::{Source, Style};
use railmask_protocol::{Prompt, Request, Role};

use super::{changed_settings, json, quoted, style_options};
use crate::json::pretty_json;

/// `model_flags` are those of the runner.
pub(super) fn generate(request: &Request, model_flags: &[(String, String)]) -> String {
    let (flags, input) =
        as_flags(request).unwrap_or_else(|| (vec!["--request -".into()], Some(pretty_json(&json(request)))));
    // The request's own way of thinking comes before the runner's.
    let is_given = |flag: &str| flags.iter().any(|line| line.split([' ', '=']).next() == Some(flag));
    let model_flags = model_flags.iter().filter(|(flag, _)| !is_given(flag)).map(|(flag, value)| option(flag, value));
    let lines = Vec::from_iter(["railmask generate".to_owned()].into_iter().chain(model_flags).chain(flags.clone()));
    let mut command = lines.join(" \\\n  ");
    if let Some(input) = input {
        let mut end = "END".to_owned();
        while input.lines().any(|line| line == end) {
            end.push('_');
        }
        command += &format!(" <<'{end}'\n{}\n{end}", input.strip_suffix('\n').unwrap_or(&input));
    }
    command
}

/// Joined by `=` where the value starts with a dash.
fn option(flag: &str, value: &str) -> String {
    format!("{flag}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quoted(value))
}

/// The arguments, and what goes to standard input. `None` if a part of the request has no flag.
fn as_flags(request: &Request) -> Option<(Vec<String>, Option<String>)> {
    let (mut lines, mut file) = (Vec::new(), None);
    match &request.constraint {
        Some(Source::Schema(schema)) => file = Some(("--schema", schema)),
        Some(Source::Grammar(grammar)) => file = Some(("--grammar", grammar)),
        Some(Source::StructuralTag(tag)) => file = Some(("--structural-tag", tag)),
        Some(Source::Regex(regex)) => lines.push(option("--regex", regex)),
        Some(Source::Choice(options)) => lines.extend(options.iter().map(|text| option("--choice", text))),
        Some(_) => lines.push("--json-object".into()),
        None => {}
    }
    lines.extend(file.map(|(flag, _)| format!("{flag} -")));
    lines.extend(style_options(&request.style, &Style::default()).iter().map(|(flag, value)| option(flag, value)));

    for (name, value) in changed_settings(&request.settings) {
        let flag = name.replace('_', "-");
        match name.as_str() {
            "max_tokens" | "seed" | "temperature" | "top_k" | "top_p" | "min_p" | "repeat_penalty"
            | "repeat_last_n" | "think_budget" | "particles" => lines.push(format!("--{flag} {value}")),
            "think" => lines.push(format!("--think {}", if value == "true" { "on" } else { "off" })),
            "schema_in_prompt" | "mid_word_cuts" | "confidence" | "score_options" if value == "true" => {
                lines.push(format!("--{flag}"))
            }
            "token_healing" if value == "true" => {}
            "schema_in_prompt" | "score_options" | "token_healing" | "budget" | "forced_tokens" => {
                lines.push(format!("--no-{flag}"))
            }
            "stop" => lines.extend(request.settings.stop.iter().map(|text| option("--stop", text))),
            _ => return None,
        }
    }

    let prompt = match &request.prompt {
        Prompt::Raw(text) => {
            lines.push("--raw".into());
            text
        }
        Prompt::Chat(chat) => {
            let system =
                chat.messages.first().filter(|first| first.role == Role::System).map(|first| first.content.as_str());
            let text = &chat.messages.last()?.content;
            lines.extend(system.map(|system| option("--system", system)));
            (request.prompt == Prompt::user(system, text)).then_some(text)?
        }
        Prompt::Tokens(_) => return None,
    };
    lines.push(format!("{}{}", if prompt.starts_with('-') { "-- " } else { "" }, quoted(prompt)));
    // A lone dash would mean standard input.
    (prompt != "-" && request.documents.is_empty()).then(|| (lines, file.map(|(_, source)| source.clone())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_cannot_end_its_own_here_document() {
        let request = Request {
            prompt: Prompt::Raw("it's".into()),
            constraint: Some(Source::Grammar("END\n$(x)".into())),
            ..Request::default()
        };
        let command = "railmask generate \\\n  --grammar - \\\n  --raw \\\n  'it'\\''s' <<'END_'\nEND\n$(x)\nEND_";
        assert_eq!(generate(&request, &[]), command);
    }

    #[test]
    fn what_has_no_flag_goes_as_a_whole_request() {
        let request = Request { settings: crate::settings::tests::all_set(), ..Request::default() };
        let command = generate(&request, &[("--model".into(), "my model.gguf".into())]);
        let (flags, input) = command.strip_suffix("END").unwrap().split_once(" <<'END'").unwrap();
        assert_eq!(flags, "railmask generate \\\n  --model 'my model.gguf' \\\n  --request -");
        assert_eq!(serde_json::from_str::<Request>(input).unwrap(), request);
    }

    #[test]
    fn thinking_goes_into_flags() {
        for (think, word) in [(true, "on"), (false, "off")] {
            let mut request = Request { prompt: Prompt::user(None, "Hi"), ..Request::default() };
            (request.settings.think, request.settings.think_budget) = (Some(think), Some(20));
            assert_eq!(
                generate(&request, &[("--think".into(), "off".into())]),
                format!("railmask generate \\\n  --think {word} \\\n  --think-budget 20 \\\n  Hi")
            );
        }
    }
}
