//! Think blocks and tool calls as constraints, composed around the constraint on the answer.

use std::fmt::Write;

use railmask_engine::{CompileError, Compiler, Constraint, ConstraintSpec as Spec, KeyOrder, Markup, Source, Style};
use railmask_protocol::{CallFormat, Calls, Chat, Composition, LeadIn, Thinking, Tool, ToolChoice, Wrapper};

use crate::pattern::{self, NAME};

/// Without a trigger, a reply that begins with this many bytes of a call's fixed start has to go on as a call. A shorter
/// start, such as `[`, counts only with the name of a tool after it.
const MIN_TELLING_START: usize = 6;

/// The tool calls that a reply to `chat` may make, by its `tools` and `tool_choice`. `None` if it may make none.
pub fn allowed_calls(chat: &Chat, format: &CallFormat) -> Option<Calls> {
    let (mut tools, mut parallel) = (chat.tools.clone(), chat.parallel_tool_calls);
    tools.retain(|tool| chat.allowed_tools.as_ref().is_none_or(|allowed| allowed.contains(&tool.name)));
    match &chat.tool_choice {
        ToolChoice::None => tools.clear(),
        ToolChoice::Named(name) => {
            tools.retain(|tool| tool.name == *name);
            parallel = false;
        }
        ToolChoice::Auto | ToolChoice::Required => {}
    }
    let required = chat.tool_choice != ToolChoice::Auto;
    (!tools.is_empty()).then(|| Calls { tools, required, parallel, format: format.clone() })
}

/// The constraint on the whole output, given the one on the answer. `None` if nothing is constrained.
///
/// It is compiled by [`Compiler::shared`]. To use another compiler, take [`compose_spec`].
pub fn compose(
    composition: &Composition,
    answer: Option<Constraint>,
    style: &Style,
) -> Result<Option<Constraint>, CompileError> {
    if *composition == Composition::default() {
        return Ok(answer);
    }
    let whole = compose_spec(composition, answer.as_ref().map(Constraint::spec), style);
    whole.map(|whole| Compiler::shared().compile(&whole)).transpose()
}

/// The spec of the whole output, given that of the answer. `None` if nothing is constrained.
///
/// Each tool's arguments are the source that [`arguments_spec`] gives under `style`.
pub fn compose_spec(composition: &Composition, answer: Option<Spec>, style: &Style) -> Option<Spec> {
    if let Some(LeadIn { healed, space }) = &composition.lead_in {
        let space = space.then(|| optional(Spec::literal(" ")));
        return Some(Spec::sequence([Spec::literal(healed)].into_iter().chain(space).chain([answer?])));
    }
    let wrapper = composition.wrapper.as_ref();
    let reply = match (&composition.calls, wrapper) {
        (Some(calls), _) => Some(Composer { calls, format: &calls.format, style }.reply(answer, wrapper)),
        (None, Some(wrapper)) => Some(wrapped(wrapper, answer, None)),
        (None, None) => answer,
    };
    let Some(Thinking { open, close }) = &composition.thinking else { return reply };
    Some(Spec::after_thinking(open.as_deref(), close, reply.unwrap_or_else(Spec::text)))
}

/// The spec of the source that a tool's arguments are held to: its grammar if it has one, or else its schema.
pub fn arguments_spec(tool: &Tool, format: &CallFormat, style: &Style) -> Spec {
    match &tool.grammar {
        Some(grammar) if has_raw_input(tool, format) => Spec::new(grammar.clone(), style.clone()),
        Some(grammar) => Spec::escaped(grammar.clone(), style.clone()),
        None => schema_spec(tool, format, style),
    }
}

pub(crate) fn schema_spec(tool: &Tool, format: &CallFormat, style: &Style) -> Spec {
    let key_order = if format.any_order { KeyOrder::Any } else { style.key_order };
    let style = Style { key_order, ..style.clone() };
    match &format.markup {
        Some(markup) => Spec::in_markup(&tool.parameters, style, markup.clone()),
        None => Spec::new(Source::Schema(tool.parameters.clone()), style),
    }
}

/// Whether a tool's input is a text of its grammar, with no escapes: because the format has none, or because the grammar
/// holds a schema or another grammar, which cannot be enforced through them.
pub(crate) fn has_raw_input(tool: &Tool, format: &CallFormat) -> bool {
    match &tool.grammar {
        Some(Source::Grammar(text)) if text.contains("%json") || text.contains("%lark") => true,
        grammar => grammar.is_some() && !escapes_strings(format),
    }
}

fn escapes_strings(format: &CallFormat) -> bool {
    format.markup.as_ref().is_none_or(Markup::escapes_strings)
}

/// What stands before and after the input of a custom tool. Raw input has no quotes where a string in quotes would have
/// escapes, since the model would then write those.
pub(crate) fn around_input(tool: &Tool, format: &CallFormat) -> [String; 2] {
    let [mut before, mut after] = match &format.markup {
        Some(markup) => markup.around_string(Tool::INPUT),
        None => [["{\"", Tool::INPUT, "\": \""].concat(), "\"}".into()],
    };
    if has_raw_input(tool, format) && escapes_strings(format) {
        before.pop();
        after.remove(0);
    }
    [before, after]
}

/// `answer` between its markers. Without one, free text that does not hold `excluded`.
fn wrapped(Wrapper { open, close }: &Wrapper, answer: Option<Spec>, excluded: Option<&str>) -> Spec {
    let (text, close) = match (answer, excluded.or((!close.is_empty()).then_some(close))) {
        (Some(answer), _) => (answer, Spec::marked(close)),
        (None, excluded) => (excluded.map_or_else(Spec::text, Spec::text_without), optional(Spec::marked(close))),
    };
    Spec::sequence([Spec::marked(open), text, close])
}

/// Free text up to and including the first `marker`.
fn text_through(marker: &str) -> Spec {
    let bytes = marker.as_bytes();
    // After `a>`, the first `>>` is not the one that is written next. Only `text_until` minds that, and only `marked`
    // takes a marker of several special tokens.
    if (1..bytes.len().min(64)).any(|length| bytes.ends_with(&bytes[..length])) {
        return Spec::text_until(marker);
    }
    Spec::sequence([Spec::text_without(marker), Spec::marked(marker)])
}

fn optional(spec: Spec) -> Spec {
    spec.repeat(0, Some(1))
}

/// Any one of the `options`.
fn any_of(mut options: Vec<Spec>) -> Spec {
    if options.len() == 1 { options.remove(0) } else { Spec::choice(options) }
}

struct Composer<'a> {
    calls: &'a Calls,
    format: &'a CallFormat,
    style: &'a Style,
}

impl Composer<'_> {
    /// The spec of a reply that can make calls. Unless they are required, the reply may be `answer` instead, or, without
    /// an `answer`, free text with calls in it.
    fn reply(&self, answer: Option<Spec>, wrapper: Option<&Wrapper>) -> Spec {
        let is_free = !self.calls.required && answer.is_none();
        if let (true, None, Some(trigger)) = (is_free, wrapper, &self.format.trigger) {
            return self.text_with_calls(trigger);
        }
        let start = self.format.starts.first().map_or("", String::as_str);
        let lead = &start[..start.len() - start.trim_start().len()];
        let mut only_calls = self.run("");
        if !lead.is_empty() {
            only_calls = Spec::sequence([optional(Spec::literal(lead)), only_calls]);
        }
        if self.calls.required {
            return only_calls;
        }
        let Some(wrapper) = wrapper else {
            return Spec::choice([answer.unwrap_or_else(|| self.text_that_is_no_call()), only_calls]);
        };
        let Some(preamble) = self.format.preamble.as_ref().filter(|_| is_free) else {
            return Spec::choice([wrapped(wrapper, answer, None), only_calls]);
        };
        let text = wrapped(wrapper, None, (preamble.open == wrapper.open).then_some(&preamble.close));
        let preamble = Spec::sequence([Spec::marked(&preamble.open), text_through(&preamble.close)]);
        Spec::choice([text, Spec::sequence([optional(preamble), only_calls])])
    }

    /// Free text in which `trigger` has to go on as a call.
    fn text_with_calls(&self, trigger: &str) -> Spec {
        let (text, before) = (Spec::text_without(trigger), text_through(trigger));
        if !self.calls.parallel || !pattern::has_separate_calls(self.format) {
            return Spec::choice([text, Spec::sequence([before, self.run(trigger)])]);
        }
        Spec::sequence([Spec::sequence([before, self.first_call(trigger), self.end()]).repeat(0, None), text])
    }

    /// Free text that does not begin as a call does.
    fn text_that_is_no_call(&self) -> Spec {
        let mut regex = String::new();
        let mut exclude = |text: &str| {
            regex += if regex.is_empty() { "" } else { "|" };
            text.chars().for_each(|char| write!(regex, "\\x{{{:x}}}", u32::from(char)).unwrap_or_default());
        };
        for start in self.format.starts.iter().map(|start| start.trim_start()) {
            match pattern::fixed_start(start) {
                fixed if fixed.len() >= MIN_TELLING_START => exclude(fixed),
                _ => self.calls.tools.iter().for_each(|tool| exclude(&head(start, tool))),
            }
        }
        Spec::new(Source::Regex(format!(r"(?s)(?![ \t\r\n]*(?:{regex})).*")), Style::default())
    }

    /// One call or several, and their end. The text `written` has begun the first already.
    fn run(&self, written: &str) -> Spec {
        let next = self.format.next.as_deref().filter(|_| self.calls.parallel);
        let more = next.map(|next| self.call(next).repeat(0, None));
        let padding = Some(&self.format.padding).filter(|it| !it.is_empty()).map(|it| optional(Spec::literal(it)));
        Spec::sequence([self.first_call(written)].into_iter().chain(more).chain([self.end()]).chain(padding))
    }

    fn end(&self) -> Spec {
        Spec::sequence(pattern::spec(&self.format.end, ""))
    }

    fn first_call(&self, written: &str) -> Spec {
        let rests = self.format.starts.iter().filter_map(|start| start.trim_start().strip_prefix(written));
        any_of(rests.map(|rest| self.call(rest)).collect())
    }

    /// `pattern` and then the arguments, for any of the tools.
    fn call(&self, pattern: &str) -> Spec {
        // The text before the name is one terminal for all tools.
        let (shared, own) = pattern.split_at(pattern.find(NAME).unwrap_or(pattern.len()));
        let each = self.calls.tools.iter().map(|tool| {
            let mut parts = pattern::spec(own, &pattern::spelt(pattern, &tool.name));
            self.add_arguments(tool, &mut parts);
            Spec::sequence(parts)
        });
        Spec::sequence(pattern::spec(shared, "").into_iter().chain([any_of(each.collect())]))
    }

    fn add_arguments(&self, tool: &Tool, parts: &mut Vec<Spec>) {
        let source = arguments_spec(tool, self.format, self.style);
        if tool.grammar.is_none() {
            parts.push(source);
        } else if self.format.markup.is_some() || has_raw_input(tool, self.format) {
            let [before, after] = around_input(tool, self.format);
            parts.extend([Spec::marked(&before), source, Spec::marked(&after)]);
        } else {
            let key = Spec::literal(&["{\"", Tool::INPUT, "\":"].concat());
            parts.extend([key, optional(Spec::literal(" ")), Spec::literal("\""), source, Spec::literal("\"}")]);
        }
    }
}

/// The fixed text that a call to `tool` begins with under the pattern `start`.
pub(crate) fn head(start: &str, tool: &Tool) -> String {
    let fixed = pattern::fixed_start(start);
    match start[fixed.len()..].strip_prefix(NAME) {
        Some(rest) => [fixed, &pattern::spelt(start, &tool.name), pattern::fixed_start(rest)].concat(),
        None => fixed.into(),
    }
}
