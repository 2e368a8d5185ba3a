//! The replies and chunks of OpenAI's two completion routes.

use std::collections::HashSet;

use railmask_chat::{Delta, Reply};
use railmask_protocol::{Odds, Step, Token};
use serde_json::{Map, Value, json};

use super::choices::{Finish, Head, Reason, Update, Usage};
use crate::api::Route;

/// What all the chunks of a reply share.
pub(super) struct Format {
    pub route: Route,
    /// Its warnings are sent once: with the whole reply, or with its first chunk.
    pub head: Head,
    pub logprobs: bool,
    pub include_usage: bool,
    /// The names of the custom tools.
    pub custom_tools: HashSet<String>,
    /// For each choice, whether its latest call is to a custom tool.
    pub in_custom_call: Vec<bool>,
    /// For each choice, the characters of the tokens so far.
    pub offsets: Vec<usize>,
}

impl Format {
    fn envelope(&self, chunk: bool, choices: Vec<Value>) -> Value {
        let (prefix, object) = match (self.route, chunk) {
            (Route::Chat, false) => ("chatcmpl", "chat.completion"),
            (Route::Chat, true) => ("chatcmpl", "chat.completion.chunk"),
            (Route::Completion, _) => ("cmpl", "text_completion"),
        };
        let mut envelope = json!({
            "id": format!("{prefix}-{}", self.head.id),
            "object": object,
            "created": self.head.created,
            "model": self.head.model,
            "system_fingerprint": concat!("railmask-", env!("CARGO_PKG_VERSION")),
            "choices": choices,
        });
        if chunk && self.include_usage {
            envelope["usage"] = Value::Null;
        }
        envelope
    }

    /// A whole reply, from each choice's text, steps and end.
    pub fn reply(&mut self, choices: Vec<(Reply, Vec<Step>, Option<Finish>)>, usage: &Usage) -> Value {
        let choices = choices.into_iter().enumerate().map(|(index, (reply, steps, finish))| {
            let (key, value) = match self.route {
                Route::Chat => ("message", self.message(index, reply)),
                Route::Completion => ("text", reply.content.into()),
            };
            self.choice(index, key, value, &steps, finish)
        });
        let choices = choices.collect();
        self.with_preamble(with_usage(self.envelope(false, choices), usage))
    }

    /// The chunk that opens a choice. `text` is the echo of a prompt.
    pub fn first_chunk(&mut self, index: usize, text: &str) -> Value {
        let choice = match self.route {
            Route::Chat => self.choice(index, "delta", json!({"role": "assistant", "content": ""}), &[], None),
            Route::Completion => self.choice(index, "text", text.into(), &[], None),
        };
        self.with_preamble(self.envelope(true, vec![choice]))
    }

    /// The chunk for an update, or `None` if the update shows nothing.
    pub fn chunk(&mut self, update: Update) -> Option<Value> {
        let Update { index, deltas, earlier_calls, step, finish } = update;
        let step = step.filter(|_| self.logprobs);
        if deltas.is_empty() && step.is_none() && finish.is_none() {
            return None;
        }
        // Arguments that come first continue the latest call, so they are sent without a name.
        let continues = matches!(deltas.first(), Some(Delta::Arguments(_)));
        let mut gained = Reply { calls: Vec::from_iter(continues.then(Default::default)), ..Reply::default() };
        deltas.iter().for_each(|delta| gained.add(delta));
        let (key, value) = match self.route {
            Route::Chat => ("delta", self.delta(index, earlier_calls - usize::from(continues), gained)),
            Route::Completion => ("text", gained.content.into()),
        };
        let choice = self.choice(index, key, value, step.as_slice(), finish);
        Some(self.envelope(true, vec![choice]))
    }

    pub fn usage_chunk(&self, usage: &Usage) -> Value {
        with_usage(self.envelope(true, Vec::new()), usage)
    }

    /// Adds what a client gets before any text: the link, and the warnings.
    fn with_preamble(&mut self, mut value: Value) -> Value {
        self.head.write_into(&mut value);
        self.head.warnings.clear();
        value
    }

    fn choice(&mut self, index: usize, key: &str, value: Value, steps: &[Step], finish: Option<Finish>) -> Value {
        let reason = finish.as_ref().map(|finish| match finish.reason {
            Reason::Stop => "stop",
            Reason::ToolCalls => "tool_calls",
            Reason::MaxTokens | Reason::ContextFull => "length",
        });
        let mut choice =
            json!({"index": index, key: value, "logprobs": self.logprobs(index, steps), "finish_reason": reason});
        finish.iter().for_each(|finish| finish.write_into(&mut choice));
        choice
    }

    fn call(&self, choice: usize, number: usize, (name, arguments): (String, String)) -> Value {
        let id = format!("call_{}_{choice}_{number}", &self.head.id[..16]);
        if self.custom_tools.contains(&name) {
            return json!({"id": id, "type": "custom", "custom": {"name": name, "input": arguments}});
        }
        json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
    }

    fn message(&self, choice: usize, Reply { reasoning, content, calls }: Reply) -> Value {
        let content = (!content.is_empty() || calls.is_empty()).then_some(content);
        let mut message = json!({"role": "assistant", "content": content, "refusal": null});
        if !reasoning.is_empty() {
            message["reasoning_content"] = reasoning.into();
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into_iter().enumerate().map(|(n, call)| self.call(choice, n, call)).collect();
        }
        message
    }

    fn delta(&mut self, choice: usize, first_call: usize, Reply { reasoning, content, calls }: Reply) -> Value {
        let texts = [("reasoning_content", reasoning), ("content", content)];
        let mut delta: Value = texts.into_iter().filter(|(_, text)| !text.is_empty()).collect();
        let numbered = (first_call..).zip(calls).map(|(number, call)| {
            let mut value = if !call.0.is_empty() {
                self.in_custom_call[choice] = self.custom_tools.contains(&call.0);
                self.call(choice, number, call)
            } else if self.in_custom_call[choice] {
                json!({"custom": {"input": call.1}})
            } else {
                json!({"function": {"arguments": call.1}})
            };
            value["index"] = number.into();
            value
        });
        let calls: Vec<Value> = numbered.collect();
        if !calls.is_empty() {
            delta["tool_calls"] = calls.into();
        }
        delta
    }

    fn logprobs(&mut self, choice: usize, steps: &[Step]) -> Value {
        if !self.logprobs || steps.is_empty() {
            return Value::Null;
        }
        logprobs(self.route, steps, &mut self.offsets[choice])
    }
}

/// The log probabilities of these steps, in the route's shape. `offset` counts the characters of the tokens so far.
pub(crate) fn logprobs(route: Route, steps: &[Step], offset: &mut usize) -> Value {
    let steps: Vec<(&Token, &Odds)> =
        steps.iter().filter_map(|step| Some((&step.token, step.odds.as_ref()?))).collect();
    if route == Route::Chat {
        let entry =
            |token: &Token, logprob: f32| json!({"token": name(token), "logprob": logprob, "bytes": token.bytes.0});
        let content = steps.iter().map(|(token, odds)| {
            let mut value = entry(token, odds.logprob);
            value["top_logprobs"] = odds.before.iter().map(|top| entry(&top.token, top.logprob)).collect();
            value
        });
        return json!({"content": content.collect::<Value>(), "refusal": null});
    }
    let top = |(token, odds): &(&Token, &Odds)| {
        let listed = odds.before.iter().map(|top| (name(&top.token), top.logprob.into()));
        listed.chain([(name(token), odds.logprob.into())]).collect::<Map<_, _>>()
    };
    let characters = |token: &Token| token.bytes.0.iter().filter(|&byte| byte & 0xC0 != 0x80).count();
    json!({
        "tokens": steps.iter().map(|(token, _)| name(token)).collect::<Value>(),
        "token_logprobs": steps.iter().map(|(_, odds)| odds.logprob).collect::<Value>(),
        "top_logprobs": steps.iter().map(top).collect::<Value>(),
        "text_offset": steps.iter().map(|(token, _)| std::mem::replace(offset, *offset + characters(token))).collect::<Value>(),
    })
}

/// The log probability of each step, as the routes that follow a chat's shape list them.
pub(super) fn token_logprobs(steps: &[Step]) -> Value {
    logprobs(Route::Chat, steps, &mut 0)["content"].take()
}

/// A token's text; for part of a character, OpenAI's `bytes:\xe2\x80`.
fn name(token: &Token) -> String {
    String::from_utf8(token.bytes.0.clone())
        .unwrap_or_else(|_| token.bytes.0.iter().fold("bytes:".into(), |name, byte| format!("{name}\\x{byte:02x}")))
}

fn with_usage(mut envelope: Value, &Usage { prompt, cached, completion, timings, .. }: &Usage) -> Value {
    envelope["usage"] = json!({
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": cached},
    });
    // These are llama-server's names.
    let per_second = |tokens: usize, ms: f64| if ms > 0.0 { 1000.0 * tokens as f64 / ms } else { 0.0 };
    envelope["timings"] = json!({
        "cache_n": cached,
        "prompt_n": prompt - cached,
        "prompt_ms": timings.prompt_ms,
        "prompt_per_second": per_second(prompt - cached, timings.prompt_ms),
        "predicted_n": completion,
        "predicted_ms": timings.decode_ms,
        "predicted_per_second": per_second(completion, timings.decode_ms),
        "draft_n": timings.draft_n,
        "draft_n_accepted": timings.draft_n_accepted,
    });
    envelope
}
