//! Think blocks and tool calls as constraints, composed around the constraint on the answer.

use railmask_engine::{CompileError, Constraint, Source, Style};
use railmask_protocol::{Calls, Chat, Composition, Thinking, Tool, ToolChoice};

use crate::hermes;

/// The tool calls that a reply to `chat` may make, by its `tools` and `tool_choice`. `None` if it may make none.
pub fn allowed_calls(chat: &Chat) -> Option<Calls> {
    let (mut tools, mut parallel) = (chat.tools.clone(), chat.parallel_tool_calls);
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
/// The tools' parameters are compiled under `style`.
pub fn compose(
    composition: &Composition,
    answer: Option<Constraint>,
    style: &Style,
) -> Result<Option<Constraint>, CompileError> {
    compose_with(composition, answer, |tool| Constraint::compile(&Source::Schema(tool.parameters.clone()), style))
}

/// Like [`compose`], but calls `compile` for the constraint on each tool's arguments.
pub fn compose_with(
    composition: &Composition,
    answer: Option<Constraint>,
    mut compile: impl FnMut(&Tool) -> Result<Constraint, CompileError>,
) -> Result<Option<Constraint>, CompileError> {
    let reply = match &composition.calls {
        Some(calls) => Some(calls_or_answer(calls, answer, &mut compile)?),
        None => answer,
    };
    Ok(match &composition.thinking {
        Some(Thinking { open, close }) => {
            Some(Constraint::after_thinking(open.as_deref(), close, reply.unwrap_or_else(Constraint::text)))
        }
        None => reply,
    })
}

/// The constraint on a reply that can make `calls`. Unless calls are required, the reply may be `answer` instead, or,
/// without an `answer`, free text with calls in it.
fn calls_or_answer(
    calls: &Calls,
    answer: Option<Constraint>,
    compile: &mut dyn FnMut(&Tool) -> Result<Constraint, CompileError>,
) -> Result<Constraint, CompileError> {
    let body = |tool: &Tool| {
        let arguments = compile(tool)?;
        let head = Constraint::literal(&hermes::head(&tool.name));
        Ok(Constraint::sequence([head, arguments, Constraint::literal(hermes::TAIL)]))
    };
    let bodies = calls.tools.iter().map(body).collect::<Result<Vec<_>, CompileError>>()?;
    let in_free_text = !calls.required && answer.is_none();
    if in_free_text && calls.parallel {
        return Constraint::text_with_calls(hermes::OPEN, bodies, hermes::CLOSE);
    }
    let after_open = Constraint::sequence([Constraint::choice(bodies)?, Constraint::marker(hermes::CLOSE)]);
    if in_free_text {
        let with_call = Constraint::sequence([Constraint::text_until(hermes::OPEN), after_open]);
        return Constraint::choice([Constraint::text_without(hermes::OPEN), with_call]);
    }
    let mut only_calls = Constraint::sequence([Constraint::marker(hermes::OPEN), after_open]);
    if calls.parallel {
        let more = Constraint::sequence([Constraint::literal("\n"), only_calls.clone()]).repeat(0, None)?;
        only_calls = Constraint::sequence([only_calls, more]);
    }
    match answer {
        Some(answer) if !calls.required => Constraint::choice([answer, only_calls]),
        _ => Ok(only_calls),
    }
}
