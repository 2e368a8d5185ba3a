//! What is wrong with another server's output, as far as the request and the reply show it.
//!
//! A finding states only what can be seen there. Where the cause cannot be, it says so.

use std::ops::Range;

use railmask_engine::{Cause, CompileError, Constraint, Rejection, Source};
use railmask_protocol::{Chat, Prompt, ReplyFinding, Report, Request, Tool, ToolChoice};

use super::reply::Reply;

/// A run of whitespace between JSON tokens is a fault from this length on, even if it is one line's indent.
const LONGEST_INDENT: usize = 64;
/// Any other run is one from this length on.
const LONGEST_GAP: usize = 12;

type Compile<'a> = &'a dyn Fn(&Source) -> Result<Constraint, CompileError>;

pub struct Diagnosis {
    pub report: Report,
    /// The content without the whitespace around it that is no part of the output.
    pub kept: Range<usize>,
    /// For each finding that has one, by its index: the place of the fault.
    pub places: Vec<(usize, Place)>,
}

/// A rejection, with the text and the source that it is about.
pub struct Place {
    pub text: String,
    pub source: Source,
    pub rejection: Rejection,
}

pub(super) fn diagnose(request: &Request, reply: &Reply, compile: Compile) -> Result<Diagnosis, CompileError> {
    let (message, max_tokens) = (&reply.message, request.settings.max_tokens);
    let (finish_reason, completion_tokens) = (reply.finish_reason.clone(), reply.completion_tokens);
    let report = Report { valid: true, max_tokens, finish_reason, completion_tokens, ..Report::default() };
    let diagnosis = Diagnosis { report, kept: 0..message.content.len(), places: Vec::new() };
    let mut examiner = Examiner { request, reply, diagnosis, tool: None };
    if let Some(error) = &reply.error {
        examiner.fault("server_error", "The server answered with an error", format!("It says: {error}"), "", None);
        return Ok(examiner.diagnosis);
    }
    let needs_call = match &request.prompt {
        Prompt::Chat(chat) => examiner.calls(chat, compile)?,
        _ => false,
    };
    match &request.constraint {
        Some(source) if message.tool_calls.is_empty() && !needs_call => {
            examiner.diagnosis.kept = examiner.text(&message.content, source, &compile(source)?);
        }
        _ if reply.hit_limit() && examiner.diagnosis.report.valid => {
            let evidence = format!("{}.", capitalised(&examiner.limit_facts()));
            examiner.note("token_limit", "The token limit cut the output", evidence, "Raise the limit.", None);
        }
        _ => {}
    }
    Ok(examiner.diagnosis)
}

struct Examiner<'a> {
    request: &'a Request,
    reply: &'a Reply,
    diagnosis: Diagnosis,
    /// The tool whose arguments are being examined.
    tool: Option<&'a str>,
}

impl<'a> Examiner<'a> {
    fn note(&mut self, cause: &str, title: &str, mut evidence: String, advice: &str, offset: Option<usize>) {
        if let Some(tool) = self.tool {
            evidence = format!("This is in the call to `{tool}`. {evidence}");
        }
        let (cause, title, advice, offset) =
            (cause.into(), title.into(), advice.into(), offset.filter(|_| self.tool.is_none()));
        self.diagnosis.report.findings.push(ReplyFinding { cause, title, evidence, advice, offset, keyword: None });
    }

    /// A finding that makes the output invalid.
    fn fault(&mut self, cause: &str, title: &str, evidence: String, advice: &str, offset: Option<usize>) {
        self.diagnosis.report.valid = false;
        self.note(cause, title, evidence, advice, offset);
    }

    /// Examines the tool calls, and returns whether the request demands one.
    fn calls(&mut self, chat: &'a Chat, compile: Compile) -> Result<bool, CompileError> {
        let allowed = railmask_chat::allowed_calls(chat, &Default::default());
        let (calls, needs_call) = (&self.reply.message.tool_calls, allowed.as_ref().is_some_and(|it| it.required));
        let content = &self.reply.message.content;
        let names_tool = || chat.tools.iter().any(|tool| content.contains(&format!("\"{}\"", tool.name)));
        if calls.is_empty() && chat.tool_choice != ToolChoice::None && content.contains("\"arguments\"") && names_tool()
        {
            let evidence = "The content has what looks like a call, and the reply lists none.".into();
            let advice = "Check that the server's parser of tool calls is on, and is the one for this model.";
            self.note("call_in_content", "A tool call was left in the content", evidence, advice, None);
        }
        if calls.is_empty() && needs_call {
            let cause = if self.reply.hit_limit() { self.limit_facts() } else { "the reply does not show why".into() };
            let evidence = format!("`tool_choice` demands a call, and there is none; {cause}.");
            self.fault("missing_call", "No tool was called", evidence, "", None);
        }
        if calls.len() > 1 && allowed.as_ref().is_some_and(|allowed| !allowed.parallel) {
            let evidence = format!("The request allows one call, and the reply has {}.", calls.len());
            self.fault("extra_call", "There are too many calls", evidence, "", None);
        }
        for call in calls {
            let Some(tool) = allowed.iter().flat_map(|it| &it.tools).find(|tool| tool.name == call.name) else {
                let evidence = format!("The request does not allow a call to `{}`.", call.name);
                self.fault("unknown_tool", "A tool was called that was not offered", evidence, NOT_ENFORCED, None);
                continue;
            };
            let input =
                || Some(serde_json::from_str::<serde_json::Value>(&call.arguments).ok()?[Tool::INPUT].as_str()?.into());
            let (source, text) = match tool.grammar.clone().and_then(|grammar| Some((grammar, input()?))) {
                Some(custom) => custom,
                None => (Source::Schema(tool.parameters.clone()), call.arguments.clone()),
            };
            self.tool = Some(&call.name);
            self.text(&text, &source, &compile(&source)?);
            self.tool = None;
        }
        Ok(needs_call)
    }

    /// Examines a whole output, and returns the part of it that counts.
    fn text(&mut self, text: &str, source: &Source, constraint: &Constraint) -> Range<usize> {
        let is_json = matches!(source, Source::Schema(_) | Source::JsonObject);
        let kept = if is_json {
            trimmed(text, 0..text.len())
        } else if self.reply.is_bare && !constraint.matches(text.as_bytes()) {
            // An editor or a shell has added the line break.
            0..text.trim_end_matches(['\r', '\n']).len()
        } else {
            0..text.len()
        };
        let mut value = kept.clone();
        if !constraint.matches(text[kept.clone()].as_bytes()) {
            value = self.without_wrapping(text, kept.clone(), is_json, constraint);
        }
        let run =
            is_json.then(|| whitespace_run(text, if value == kept { 0..text.len() } else { value.clone() })).flatten();
        if let Some(run) = &run {
            let evidence = format!("{} characters of whitespace follow one another outside any string.", run.len());
            let advice = "JSON allows that, and a model pads when what it wants to write is masked. Use a server that \
                          bounds whitespace, and describe the schema in the prompt.";
            self.note("whitespace", "The output has a run of whitespace", evidence, advice, Some(run.start));
        }
        if let Err(mut rejection) = constraint.check(text[value.clone()].as_bytes()) {
            rejection.offset += value.start;
            self.rejection(&text[..value.end], value.start, &rejection, is_json, constraint);
            let place = Place { text: text.into(), source: source.clone(), rejection };
            self.diagnosis.places.push((self.diagnosis.report.findings.len() - 1, place));
        }
        if run.is_some_and(|run| run.end > kept.end) { kept.start..text.len() } else { kept }
    }

    /// Reports the reasoning, the fence and the prose that come before the value, and returns what is inside them.
    fn without_wrapping(
        &mut self,
        text: &str,
        mut part: Range<usize>,
        is_json: bool,
        constraint: &Constraint,
    ) -> Range<usize> {
        let begins_well = |part: &Range<usize>| {
            let stop =
                constraint.position(text[part.clone()].as_bytes()).err().map(|rejection| part.start + rejection.offset);
            // Prose such as "the answer" or "3 things" begins as a value would.
            stop.is_none_or(|stop| {
                text.as_bytes()[part.start..stop].iter().any(|byte| !is_json || b"{[\"".contains(byte))
            })
        };
        if let Some(at) = text[part.clone()].find("</think>").filter(|_| !begins_well(&part)) {
            let evidence = "A think block stands before the answer, in the content.".into();
            let advice = "Turn on the server's parser of reasoning, or switch thinking off.";
            self.fault("reasoning", "Reasoning was left in the content", evidence, advice, Some(part.start));
            part = trimmed(text, part.start + at + "</think>".len()..part.end);
        }
        if begins_well(&part) {
            return part;
        }
        let rest = &text[part.clone()];
        let (fence, bracket) = (rest.find("```"), rest.find(['{', '[']).filter(|_| is_json));
        let fence =
            fence.filter(|&fence| bracket.is_none_or(|bracket| fence < bracket) || rest[fence..].contains("\n```"));
        let Some(start) = fence.or(bracket).map(|at| part.start + at) else { return part };
        if start > part.start {
            let evidence = format!("The output begins with {}.", excerpt(rest));
            self.fault("prose_before", "Prose comes before the value", evidence, NOT_ENFORCED, Some(part.start));
        }
        if fence.is_none() {
            return start..part.end;
        }
        let evidence = "The value stands in a code block, whose backticks no parser of it expects.".into();
        self.fault("fence", "The value is in a Markdown fence", evidence, NOT_ENFORCED, Some(start));
        let inside =
            part.end - text[start + 3..part.end].trim_start_matches(|it: char| it.is_ascii_alphanumeric()).len();
        let length = text[inside..part.end].rfind("```").unwrap_or(part.end - inside);
        trimmed(text, inside..inside + length)
    }

    /// Reports why the value, which is `text` from `start` on, does not match.
    fn rejection(&mut self, text: &str, start: usize, rejection: &Rejection, is_json: bool, constraint: &Constraint) {
        let offset = text.floor_char_boundary(rejection.offset);
        let (before, after) = (&text[start..offset], &text[offset..]);
        let keyword = match &rejection.cause {
            Cause::Source { keyword, .. } => keyword.clone(),
            _ => None,
        };
        let is_whole_json = is_json && serde_json::from_str::<serde::de::IgnoredAny>(before).is_ok();
        let ends_value = !is_json
            || before.trim_end().ends_with(['}', ']', '"'])
            || !after.starts_with(|it: char| it.is_ascii_digit() || it == '.');
        let evidence = format!("{}.", capitalised(&rejection.message));
        if after.is_empty() && (!is_whole_json || self.reply.hit_limit()) {
            return self.early_end(before, offset, is_json);
        } else if !after.is_empty() && ends_value && constraint.matches(before.trim_end().as_bytes()) {
            let evidence = format!("The value is whole and valid, and then comes {}.", excerpt(after.trim_start()));
            return self.fault("prose_after", "Text follows the value", evidence, NOT_ENFORCED, Some(offset));
        }
        match keyword.as_deref().filter(|_| is_json) {
            Some(keyword) => {
                let advice =
                    "The server dropped this keyword, or enforced no schema at all. The reply does not show which.";
                self.fault("keyword", &format!("The output breaks `{keyword}`"), evidence, advice, Some(offset));
            }
            None => {
                let advice = "The cause is not known: the server may not have enforced the constraint, or may read it otherwise.";
                self.fault("no_match", "The output leaves the constraint", evidence, advice, Some(offset));
            }
        }
        self.diagnosis.report.findings.last_mut().into_iter().for_each(|finding| finding.keyword = keyword.clone());
    }

    /// Reports a value that is valid as far as it goes.
    fn early_end(&mut self, value: &str, offset: usize, is_json: bool) {
        let Self { reply, request, .. } = *self;
        let place = match value {
            "" if reply.message.reasoning.is_some() => "The reasoning is all that there is",
            "" => "There is no output",
            _ if is_json => place_in_json(value),
            _ => "It stops before the constraint is satisfied",
        };
        let limit = request.settings.max_tokens;
        if reply.hit_limit() || (reply.finish_reason.is_none() && limit.is_some() && reply.completion_tokens >= limit) {
            let evidence = format!("{place}, and {}.", self.limit_facts());
            let advice = "Raise the limit, or use a server that closes the output in time.";
            return self.fault("token_limit", "The token limit cut the output", evidence, advice, Some(offset));
        }
        let allowed = limit.map(|limit| format!(", and the request allowed {limit} tokens")).unwrap_or_default();
        let (evidence, advice) = match &reply.finish_reason {
            None if reply.is_stream => (
                format!("{place}, and the stream breaks off with no finish reason."),
                "The cause is not known: the connection may have been lost, or the stream copied in part.",
            ),
            None => (
                format!("{place}{allowed}."),
                "The cause is not known without the finish reason. Give the whole reply, which has it.",
            ),
            Some(reason) => (
                format!("{place}, and the finish reason is `{reason}`."),
                match request.settings.stop.is_empty() {
                    true => "The cause is not known. The server does not blame the token limit.",
                    false => "The request has `stop` strings, and many servers cut a constrained output at one.",
                },
            ),
        };
        self.fault("early_end", "The output ends too early", evidence, advice, Some(offset));
    }

    /// What is known of the token limit, as a clause.
    fn limit_facts(&self) -> String {
        let limit = match self.request.settings.max_tokens {
            Some(limit) => format!("the request allowed {limit} tokens"),
            None => "the request set no limit, so it was the server's own or its context".into(),
        };
        let reason = self.reply.finish_reason.as_ref().map(|reason| format!("; the finish reason is `{reason}`"));
        let count = self.reply.completion_tokens.map(|count| format!(", after {count} tokens"));
        limit + &reason.unwrap_or_default() + &count.unwrap_or_default()
    }
}

const NOT_ENFORCED: &str = "A server that enforces the constraint cannot write this. Check that this one reads the field \
                            that the request has it in.";

/// `part` of `text` without JSON's whitespace around it.
fn trimmed(text: &str, part: Range<usize>) -> Range<usize> {
    let rest = text[part.clone()].trim_start_matches([' ', '\t', '\r', '\n']);
    let start = part.end - rest.len();
    start..start + rest.trim_end_matches([' ', '\t', '\r', '\n']).len()
}

/// Each byte of a JSON text, and whether a string is open after it.
fn with_strings(json: &str) -> impl Iterator<Item = (u8, bool)> {
    json.bytes().scan((false, false), |(in_string, escaped), byte| {
        *in_string ^= byte == b'"' && !*escaped;
        *escaped = *in_string && byte == b'\\' && !*escaped;
        Some((byte, *in_string))
    })
}

/// The first run of whitespace in `part` of a JSON text that no layout explains.
fn whitespace_run(text: &str, part: Range<usize>) -> Option<Range<usize>> {
    let is_gap = with_strings(&text[part.clone()]).map(|(byte, in_string)| !in_string && byte.is_ascii_whitespace());
    let mut start = part.start;
    for (at, is_gap) in (part.start..).zip(is_gap.chain([false])) {
        if !is_gap {
            let run = &text.as_bytes()[start..at];
            let is_indent = || {
                let indent = run.strip_prefix(b"\r").unwrap_or(run).strip_prefix(b"\n");
                indent.is_some_and(|indent| !indent.contains(&b'\n'))
            };
            if run.len() >= LONGEST_INDENT || (run.len() >= LONGEST_GAP && !is_indent()) {
                return Some(start..at);
            }
            start = at + 1;
        }
    }
    None
}

/// Where an unfinished JSON text stops.
fn place_in_json(json: &str) -> &'static str {
    let (mut open, mut last, mut in_string) = (Vec::new(), b' ', false);
    for (byte, inside) in with_strings(json) {
        in_string = inside;
        match byte {
            _ if inside || byte.is_ascii_whitespace() => continue,
            b'{' | b'[' => open.push(byte),
            b'}' | b']' => drop(open.pop()),
            _ => {}
        }
        last = byte;
    }
    match (in_string, open.last(), last) {
        (true, Some(b'{'), b'{' | b',') => "It stops inside a key",
        (true, ..) => "It stops inside a string",
        (_, _, b':') => "It stops before a value",
        (_, Some(b'{'), _) => "It stops inside an object",
        (_, Some(_), _) => "It stops inside an array",
        _ => "It stops inside a value",
    }
}

/// The start of a text, in quotes.
fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(40);
    format!("{:?}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// A clause with a capital, unless it begins with a keyword such as `maxLength`.
fn capitalised(clause: &str) -> String {
    let mut sentence = clause.to_owned();
    if clause.split(' ').next().is_some_and(|word| ["a", "an", "the", "this", "there", "no"].contains(&word)) {
        sentence[..1].make_ascii_uppercase();
    }
    sentence
}
