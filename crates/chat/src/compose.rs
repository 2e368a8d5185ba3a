//! Think blocks and tool calls as constraints, composed around the constraint on the answer.

use railmask_engine::{CompileError, Compiler, Constraint, ConstraintSpec, Source, Style};
use railmask_protocol::{Calls, Chat, Composition, Thinking, Tool, ToolChoice};

use crate::hermes;

/// The tool calls that a reply to `chat` may make, by its `tools` and `tool_choice`. `None` if it may make none.
pub fn allowed_calls(chat: &Chat) -> Option<Calls> {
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
    (!tools.is_empty()).then_some(Calls { tools, required: chat.tool_choice != ToolChoice::Auto, parallel })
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
pub fn compose_spec(
    composition: &Composition,
    answer: Option<ConstraintSpec>,
    style: &Style,
) -> Option<ConstraintSpec> {
    let reply = match &composition.calls {
        Some(calls) => Some(calls_or_answer(calls, answer, style)),
        None => answer,
    };
    let Some(Thinking { open, close }) = &composition.thinking else { return reply };
    Some(ConstraintSpec::after_thinking(open.as_deref(), close, reply.unwrap_or_else(ConstraintSpec::text)))
}

/// The spec of a tool's arguments.
pub fn arguments_spec(tool: &Tool, style: &Style) -> ConstraintSpec {
    ConstraintSpec::new(Source::Schema(tool.parameters.clone()), style.clone())
}

/// The spec of a reply that can make `calls`. Unless calls are required, the reply may be `answer` instead, or, without
/// an `answer`, free text with calls in it.
fn calls_or_answer(calls: &Calls, answer: Option<ConstraintSpec>, style: &Style) -> ConstraintSpec {
    let bodies = calls.tools.iter().map(|tool| {
        let head = ConstraintSpec::literal(&hermes::head(&tool.name));
        ConstraintSpec::sequence([head, arguments_spec(tool, style), ConstraintSpec::literal(hermes::TAIL)])
    });
    let in_free_text = !calls.required && answer.is_none();
    if in_free_text && calls.parallel {
        return ConstraintSpec::text_with_calls(hermes::OPEN, bodies, hermes::CLOSE);
    }
    let after_open = ConstraintSpec::sequence([ConstraintSpec::choice(bodies), ConstraintSpec::marker(hermes::CLOSE)]);
    if in_free_text {
        let with_call = ConstraintSpec::sequence([ConstraintSpec::text_until(hermes::OPEN), after_open]);
        return ConstraintSpec::choice([ConstraintSpec::text_without(hermes::OPEN), with_call]);
    }
    let mut only_calls = ConstraintSpec::sequence([ConstraintSpec::marker(hermes::OPEN), after_open]);
    if calls.parallel {
        let more = ConstraintSpec::sequence([ConstraintSpec::literal("\n"), only_calls.clone()]).repeat(0, None);
        only_calls = ConstraintSpec::sequence([only_calls, more]);
    }
    match answer {
        Some(answer) if !calls.required => ConstraintSpec::choice([answer, only_calls]),
        _ => only_calls,
    }
}
