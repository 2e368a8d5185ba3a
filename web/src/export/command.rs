//! A request as a call of `railmask generate`.

use railmask_engine::Source;
use railmask_protocol::{Message, Prompt, Request, Role};

use super::{changed_settings, quoted, style_options};

pub(super) fn generate(request: &Request) -> String {
    let (mut lines, mut file) = (vec!["railmask generate".to_owned()], None);
    // Joined by `=`, so that a value may start with a dash.
    let option =
        |flag: &str, value: &str| format!("{flag}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quoted(value));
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
    lines.extend(style_options(&request.style).iter().map(|(flag, value)| option(flag, value)));

    let mut left_out = Vec::new();
    for (name, value) in changed_settings(&request.settings) {
        let flag = name.replace('_', "-");
        match name {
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
            _ => left_out.push(name),
        }
    }

    let prompt = match &request.prompt {
        Prompt::Raw(text) => {
            lines.push("--raw".into());
            Some(text)
        }
        Prompt::Chat(chat) if chat.tools.is_empty() && chat.template_kwargs.is_empty() => match &chat.messages[..] {
            [Message { role: Role::User, content, .. }] => Some(content),
            [Message { role: Role::System, content: system, .. }, Message { role: Role::User, content, .. }] => {
                lines.push(option("--system", system));
                Some(content)
            }
            _ => None,
        },
        _ => None,
    };
    // A lone dash would mean standard input.
    let Some(prompt) = prompt.filter(|prompt| *prompt != "-") else {
        return "# The command line takes one message or one raw text. Send this request over HTTP.".into();
    };
    lines.push(format!("{}{}", if prompt.starts_with('-') { "-- " } else { "" }, quoted(prompt)));

    let mut command = lines.join(" \\\n  ");
    if let Some((_, source)) = file {
        let mut end = "END".to_owned();
        while source.lines().any(|line| line == end) {
            end.push('_');
        }
        command += &format!(" <<'{end}'\n{}\n{end}", source.strip_suffix('\n').unwrap_or(source));
    }
    match left_out.is_empty() {
        true => command,
        false => format!("# Left out, as only the HTTP API has them: {}.\n{command}", left_out.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_cannot_end_its_own_here_document() {
        let mut request = Request {
            prompt: Prompt::Raw("it's".into()),
            constraint: Some(Source::Grammar("END\n$(x)".into())),
            ..Request::default()
        };
        request.settings.min_tokens = 3;
        let command = "railmask generate \\\n  --grammar - \\\n  --raw \\\n  'it'\\''s' <<'END_'\nEND\n$(x)\nEND_";
        assert_eq!(generate(&request), format!("# Left out, as only the HTTP API has them: min_tokens.\n{command}"));
    }

    #[test]
    fn thinking_goes_into_flags() {
        for (think, word) in [(true, "on"), (false, "off")] {
            let mut request = Request { prompt: Prompt::user(None, "Hi"), ..Request::default() };
            (request.settings.think, request.settings.think_budget) = (Some(think), Some(20));
            assert_eq!(
                generate(&request),
                format!("railmask generate \\\n  --think {word} \\\n  --think-budget 20 \\\n  Hi")
            );
        }
    }
}
