//! The think block and the tool calls that a runner puts around a request's own constraint.

use railmask_engine::{CompileError, Constraint, Source, Style};
use serde::{Deserialize, Serialize};

use crate::{Tool, is_default};

/// What surrounds the answer. A trace holds this so that a reader can rebuild the very constraint that was enforced.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Composition {
    /// The think block that may come first.
    #[serde(skip_serializing_if = "is_default")]
    pub thinking: Option<Thinking>,
    /// The tool calls that may stand in for the answer.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Option<Calls>,
}

/// The markers of a think block.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thinking {
    /// `None` when the chat template has already opened the block.
    pub open: Option<String>,
    /// What closes it.
    pub close: String,
}

/// The calls that a reply may make. Each is [`Calls::OPEN`], [`Calls::head`], the arguments, [`Calls::TAIL`] and
/// [`Calls::CLOSE`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Calls {
    /// The functions.
    pub tools: Vec<Tool>,
    /// Whether the reply is nothing but calls.
    pub required: bool,
    /// Whether there may be more than one.
    pub parallel: bool,
}

impl Composition {
    /// The constraint on the whole output, given the one on the answer. `None` if nothing is constrained.
    pub fn around(&self, answer: Option<Constraint>, style: &Style) -> Result<Option<Constraint>, CompileError> {
        self.around_with(answer, |tool| Constraint::compile(&Source::Schema(tool.parameters.clone()), style))
    }

    /// The same, with the caller's own way of compiling a tool's parameters.
    pub fn around_with(
        &self,
        answer: Option<Constraint>,
        mut compile: impl FnMut(&Tool) -> Result<Constraint, CompileError>,
    ) -> Result<Option<Constraint>, CompileError> {
        let reply = match &self.calls {
            Some(calls) => Some(calls.beside(answer, &mut compile)?),
            None => answer,
        };
        Ok(match &self.thinking {
            Some(Thinking { open, close }) => {
                Some(Constraint::after_thinking(open.as_deref(), close, reply.unwrap_or_else(Constraint::text)))
            }
            None => reply,
        })
    }
}

impl Calls {
    /// The marker that opens a call.
    pub const OPEN: &str = "<tool_call>";
    /// What follows the arguments.
    pub const TAIL: &str = "}\n";
    /// The marker that closes a call.
    pub const CLOSE: &str = "</tool_call>";

    /// What stands between the opening marker and the arguments of the function `name`.
    pub fn head(name: &str) -> String {
        format!("\n{{\"name\": {}, \"arguments\": ", serde_json::Value::from(name))
    }

    /// A whole call.
    pub fn write(name: &str, arguments: &str) -> String {
        [Self::OPEN, &Self::head(name), arguments, Self::TAIL, Self::CLOSE].concat()
    }

    fn beside(
        &self,
        answer: Option<Constraint>,
        compile: &mut dyn FnMut(&Tool) -> Result<Constraint, CompileError>,
    ) -> Result<Constraint, CompileError> {
        let body = |tool: &Tool| {
            let arguments = compile(tool)?;
            let head = Constraint::literal(&Self::head(&tool.name));
            Ok(Constraint::sequence([head, arguments, Constraint::literal(Self::TAIL)]))
        };
        let bodies = self.tools.iter().map(body).collect::<Result<Vec<_>, CompileError>>()?;
        let amid_text = !self.required && answer.is_none();
        if amid_text && self.parallel {
            return Constraint::text_with_calls(Self::OPEN, bodies, Self::CLOSE);
        }
        let opened = Constraint::sequence([Constraint::choice(bodies)?, Constraint::marker(Self::CLOSE)]);
        if amid_text {
            let with_call = Constraint::sequence([Constraint::text_until(Self::OPEN), opened]);
            return Constraint::choice([Constraint::text_without(Self::OPEN), with_call]);
        }
        let mut calls = Constraint::sequence([Constraint::marker(Self::OPEN), opened]);
        if self.parallel {
            let more = Constraint::sequence([Constraint::literal("\n"), calls.clone()]).repeat(0, None)?;
            calls = Constraint::sequence([calls, more]);
        }
        match answer {
            Some(answer) if !self.required => Constraint::choice([answer, calls]),
            _ => Ok(calls),
        }
    }
}
