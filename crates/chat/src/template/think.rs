//! Switching a model's thinking off, and telling from the end of a prompt whether a think block may follow.

use railmask_protocol::Thinking;
use serde_json::{Value, json};

/// How a template is told that the model is not to think.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ThinkSwitch {
    /// By `enable_thinking` or `thinking`. A model that does not think counts as this too, since it needs nothing more.
    Flag,
    /// By a `thinking_budget` of 0.
    Budget,
    /// It cannot be, so the prompt ends with an empty think block.
    EmptyBlock,
}

impl ThinkSwitch {
    /// `render` gives the prompt for a question under some variables. `thinks` is whether the template has a think
    /// block.
    pub fn probe(render: impl Fn(Value) -> String, thinks: bool) -> Self {
        let under = |switch: Self, think| {
            let mut variables = json!({});
            switch.set(&mut variables, think);
            render(variables)
        };
        let works = |&switch: &Self| under(switch, true) != under(switch, false);
        [Self::Flag, Self::Budget].into_iter().find(works).unwrap_or(if thinks { Self::EmptyBlock } else { Self::Flag })
    }

    pub fn set(self, variables: &mut Value, think: bool) {
        variables["enable_thinking"] = think.into();
        variables["thinking"] = think.into();
        if self == Self::Budget && !think {
            variables["thinking_budget"] = 0.into();
        }
    }

    /// Closes the think block in a prompt for a new turn if `think` is off, and returns the block that the reply may
    /// start with, or is in.
    pub fn finish(self, prompt: &mut String, (open, close): (&str, &str), think: Option<bool>) -> Option<Thinking> {
        let opened = prompt.trim_end().ends_with(open);
        // A block that is a message of its own ends as the user's message does: with the header of the next.
        let is_message = close.matches('<').count() > 1;
        let closed =
            prompt.trim_end().strip_suffix(close).is_some_and(|it| !is_message || it.trim_end().ends_with(open));
        match think {
            _ if closed => {}
            Some(false) if opened && prompt.ends_with('\n') => prompt.extend(["\n", close, "\n\n"]),
            Some(false) if opened => prompt.push_str(close),
            Some(false) if self == Self::EmptyBlock => prompt.extend([open, close]),
            Some(false) => {}
            _ => return Some(Thinking { open: (!opened).then(|| open.to_owned()), close: close.to_owned() }),
        }
        None
    }
}

/// The think block that a message to be continued has opened and not closed.
pub(super) fn left_open(content: &str, (open, close): (&str, &str)) -> Option<Thinking> {
    let is_open = content.trim_start().starts_with(open) && !content.contains(close);
    is_open.then(|| Thinking { open: None, close: close.to_owned() })
}
