//! What is asked of a model: a prompt, a constraint and the settings.

use std::collections::BTreeMap;

use railmask_engine::{Source, Style, TokenId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::is_default;

/// The most options of a choice that are scored unasked. Each takes a place in a batch.
const MAX_DEFAULT_OPTIONS: usize = 32;

/// One generation. The command line, the HTTP API and the websocket all come down to this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// What the model reads.
    pub prompt: Prompt,
    /// What the answer must satisfy. `None` leaves it free.
    #[serde(default)]
    pub constraint: Option<Source>,
    /// The text of the documents that a schema's `$ref`s name, by URI.
    #[serde(default, skip_serializing_if = "is_default")]
    pub documents: BTreeMap<String, String>,
    /// How JSON may be written.
    #[serde(default)]
    pub style: Style,
    /// How tokens are chosen.
    #[serde(default)]
    pub settings: Settings,
}

impl Request {
    /// Whether values with few options are picked by the probability of each whole option.
    pub fn scores_options(&self) -> bool {
        let is_short_choice = matches!(&self.constraint, Some(Source::Choice(all)) if all.len() <= MAX_DEFAULT_OPTIONS);
        self.settings.score_options.unwrap_or(self.settings.confidence || is_short_choice)
    }

    /// Fills in the defaults in which the websocket differs. Its clients show each token as a pick from the mask of the
    /// answer alone, so they get token healing and scored options only by asking.
    pub fn fill_websocket_defaults(&mut self) {
        if matches!(self.prompt, Prompt::Raw(_)) && self.has_bare_constraint() {
            self.settings.token_healing.get_or_insert(false);
        }
        if self.scores_options() && !self.settings.confidence {
            self.settings.score_options.get_or_insert(false);
        }
    }

    /// Whether the constraint is a choice, a regex or a grammar, whose first token may be a word.
    pub fn has_bare_constraint(&self) -> bool {
        matches!(self.constraint, Some(Source::Choice(_) | Source::Regex(_) | Source::Grammar(_)))
    }

    /// Whether the prompt is to describe the constraint, as far as that can be told without reading the messages.
    pub fn shows_constraint(&self) -> bool {
        let by_default =
            matches!((&self.prompt, &self.constraint), (Prompt::Chat(_), Some(Source::Schema(_) | Source::Choice(_))));
        self.settings.schema_in_prompt.unwrap_or(by_default)
    }
}

/// What the model reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prompt {
    /// A conversation, which goes through the model's chat template.
    Chat(Chat),
    /// Text that skips the chat template. It may name special tokens, and gets a BOS token if the model wants one.
    Raw(String),
    /// Token ids, used unchanged.
    Tokens(Vec<TokenId>),
}

impl Prompt {
    /// A conversation of one user message, after a system message if there is one.
    pub fn user(system: Option<&str>, text: &str) -> Self {
        let system = system.map(|text| Message::new(Role::System, text));
        let messages = system.into_iter().chain([Message::new(Role::User, text)]).collect();
        Self::Chat(Chat { messages, ..Chat::default() })
    }
}

impl Default for Prompt {
    fn default() -> Self {
        Self::Chat(Chat::default())
    }
}

/// A conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Chat {
    /// The messages so far. Text in them that looks like a special token stays text.
    pub messages: Vec<Message>,
    /// The functions that the model may call.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<Tool>,
    /// Whether the model must call one of the tools.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_choice: ToolChoice,
    /// The names of the tools that may be called. The model is still shown all. `None` allows all.
    #[serde(skip_serializing_if = "is_default")]
    pub allowed_tools: Option<Vec<String>>,
    /// Whether one reply may hold several calls.
    #[serde(skip_serializing_if = "is_default")]
    pub parallel_tool_calls: bool,
    /// Whether the output continues the last message, which is the assistant's, and opens no new turn. The output is
    /// the new text alone, and so is what a constraint applies to.
    #[serde(skip_serializing_if = "is_default")]
    pub continue_final_message: bool,
    /// More variables for the chat template.
    #[serde(skip_serializing_if = "is_default")]
    pub template_kwargs: Map<String, Value>,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What is said.
    #[serde(default)]
    pub content: String,
    /// The speaker's name, or the name of the tool that answers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// What the assistant thought first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning: Option<String>,
    /// The calls that the assistant made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool_calls: Vec<ToolCall>,
    /// The call that a tool's message answers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool_call_id: Option<String>,
}

impl Message {
    /// A message of text alone.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), name: None, reasoning: None, tool_calls: Vec::new(), tool_call_id: None }
    }
}

/// Who speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Standing instructions. `developer` is read as this.
    #[serde(alias = "developer")]
    System,
    /// The user.
    User,
    /// The model.
    Assistant,
    /// The result of a call.
    Tool,
}

/// A function that the model may call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// The function's name.
    pub name: String,
    /// What the function does, for the model to read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// The text of the JSON Schema of its arguments.
    pub parameters: String,
    /// Whether this is a [custom tool](Self::custom).
    #[serde(default, skip_serializing_if = "is_default")]
    pub custom: bool,
    /// The grammar or regex that the input of a custom tool must satisfy. `None` allows any text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grammar: Option<Source>,
    /// The JSON text of a function as its client wrote it, `{"type": "function", "function": {…}}`, with `null` for the
    /// name, the description and the parameters. From it a chat template gets the order of the keys, and any others,
    /// such as `strict`. `None` is those three, in that order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub layout: Option<String>,
}

impl Tool {
    /// The name of a custom tool's only argument.
    pub const INPUT: &str = "input";

    /// A custom tool, which takes one text in place of JSON arguments.
    ///
    /// Chat templates know only functions, so it is a function of one string, [`Self::INPUT`], and the arguments of
    /// a [`ToolCall`] to it are `{"input": "…"}`. The grammar applies to that string's value, however it is escaped.
    pub fn custom(name: String, description: Option<String>, grammar: Option<Source>) -> Self {
        let parameters = r#"{"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"], "additionalProperties": false}"#;
        Self { name, description, parameters: parameters.into(), custom: true, grammar, layout: None }
    }
}

/// A call that the model made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolCall {
    /// The id by which the tool's answer refers to this call.
    pub id: String,
    /// The name of the function.
    pub name: String,
    /// The arguments, as JSON text.
    pub arguments: String,
}

/// Whether the model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// The model must not call a tool.
    None,
    /// The model must call at least one tool.
    Required,
    /// The model must call the tool of this name, once.
    Named(String),
}

/// How tokens are chosen. What is left out is the [model's default](Sampling); a trace holds what was used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The most tokens to generate, the end token not counted. `None` is what is left of the context.
    pub max_tokens: Option<u32>,
    /// The sampling temperature. 0 is greedy.
    #[serde(skip_serializing_if = "is_default")]
    pub temperature: Option<f32>,
    /// Keep this many of the likeliest tokens. 0 keeps all.
    #[serde(skip_serializing_if = "is_default")]
    pub top_k: Option<u32>,
    /// Keep the likeliest tokens until they hold this much probability.
    #[serde(skip_serializing_if = "is_default")]
    pub top_p: Option<f32>,
    /// Drop tokens that are less than this fraction as likely as the likeliest.
    #[serde(skip_serializing_if = "is_default")]
    pub min_p: Option<f32>,
    /// The seed of the sampler. `None` lets the runner draw one; a trace holds the one that was used.
    pub seed: Option<u64>,
    /// Close a constrained output, valid, within `max_tokens`. Without this it is cut there.
    pub budget: bool,
    /// Write the tokens that the constraint forces without sampling them.
    pub forced_tokens: bool,
    /// Let a string fill its `maxLength`. Without this it ends before the first word that is seen not to fit.
    #[serde(skip_serializing_if = "is_default")]
    pub mid_word_cuts: bool,
    /// Whether to describe the constraint in the prompt. `None` does in a chat with a schema or a choice, unless the
    /// messages hold the schema already.
    #[serde(skip_serializing_if = "is_default")]
    pub schema_in_prompt: Option<bool>,
    /// Say how sure the model was of each value of the output, and how much the mask removed there.
    #[serde(skip_serializing_if = "is_default")]
    pub confidence: bool,
    /// Whether to pick a value that has few options by the probability of each whole option, and not token by token.
    /// `None` does with `confidence`, and for a short choice except on the websocket.
    #[serde(skip_serializing_if = "is_default")]
    pub score_options: Option<bool>,
    /// Write this many outputs side by side, and pick one as the model would have, given the constraint. `None` is 1.
    #[serde(skip_serializing_if = "is_default")]
    pub particles: Option<u32>,
    /// Whether a token may span the seam between a raw prompt and a choice, a regex or a grammar. `None` allows that,
    /// except on the websocket.
    #[serde(skip_serializing_if = "is_default")]
    pub token_healing: Option<bool>,
    /// Have the model answer freely first, and then under the constraint with that draft in view.
    #[serde(skip_serializing_if = "is_default")]
    pub draft_first: bool,
    /// The most tokens of that draft. They do not count towards `max_tokens`.
    #[serde(skip_serializing_if = "is_default")]
    pub draft_first_tokens: Option<u32>,
    /// Whether a reasoning model thinks first. `None` follows the runner's flag, then the chat template.
    #[serde(skip_serializing_if = "is_default")]
    pub think: Option<bool>,
    /// How hard a reasoning model thinks, such as `low` or `high`, for the chat templates that take that.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning_effort: Option<String>,
    /// Close the think block after this many tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub think_budget: Option<u32>,
    /// Hold back the end for this many tokens, as far as the constraint allows.
    #[serde(skip_serializing_if = "is_default")]
    pub min_tokens: u32,
    /// Texts that end free text, and are left out of it. They never cut a constrained answer or a tool call.
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Vec<String>,
    /// More tokens that end generation.
    #[serde(skip_serializing_if = "is_default")]
    pub stop_tokens: Vec<TokenId>,
    /// What to add to the logits of some tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub logit_bias: Vec<(TokenId, f32)>,
    /// Subtracted once from the logit of a token that is already in the output.
    #[serde(skip_serializing_if = "is_default")]
    pub presence_penalty: f32,
    /// Subtracted from a token's logit for each time that it is in the output.
    #[serde(skip_serializing_if = "is_default")]
    pub frequency_penalty: f32,
    /// Divides the positive logit, and multiplies the negative one, of a token that is already in the output.
    #[serde(skip_serializing_if = "is_default")]
    pub repeat_penalty: Option<f32>,
    /// The three penalties count only this many of the latest tokens. `None` counts the whole output.
    #[serde(skip_serializing_if = "is_default")]
    pub repeat_last_n: Option<u32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_tokens: None,
            temperature: None,
            top_k: None,
            top_p: None,
            min_p: None,
            seed: None,
            budget: true,
            forced_tokens: true,
            mid_word_cuts: false,
            schema_in_prompt: None,
            confidence: false,
            score_options: None,
            particles: None,
            token_healing: None,
            draft_first: false,
            draft_first_tokens: None,
            think: None,
            reasoning_effort: None,
            think_budget: None,
            min_tokens: 0,
            stop: Vec::new(),
            stop_tokens: Vec::new(),
            logit_bias: Vec::new(),
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            repeat_penalty: None,
            repeat_last_n: None,
        }
    }
}

impl Settings {
    /// The sampling that these settings ask for, with `defaults` where they do not say.
    pub fn sampling(&self, defaults: &Sampling) -> Sampling {
        Sampling {
            temperature: self.temperature.unwrap_or(defaults.temperature),
            top_k: self.top_k.unwrap_or(defaults.top_k),
            top_p: self.top_p.unwrap_or(defaults.top_p),
            min_p: self.min_p.unwrap_or(defaults.min_p),
            repeat_penalty: self.repeat_penalty.or(defaults.repeat_penalty),
            repeat_last_n: self.repeat_last_n.or(defaults.repeat_last_n),
        }
    }

    /// These settings without those that only bear on a constrained answer.
    pub fn for_free_text(&self) -> Self {
        Self {
            budget: true,
            forced_tokens: true,
            confidence: false,
            score_options: None,
            particles: None,
            token_healing: None,
            draft_first: false,
            draft_first_tokens: None,
            ..self.clone()
        }
    }

    /// Fills each sampling setting that is `None` from `defaults`.
    pub fn fill(&mut self, defaults: &Sampling) {
        let Sampling { temperature, top_k, top_p, min_p, repeat_penalty, repeat_last_n } = self.sampling(defaults);
        (self.temperature, self.top_k, self.top_p, self.min_p) =
            (Some(temperature), Some(top_k), Some(top_p), Some(min_p));
        (self.repeat_penalty, self.repeat_last_n) = (repeat_penalty, repeat_last_n);
    }
}

/// The [`Settings`] for which a model's file can give defaults. Where it gives none, they are llama.cpp's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs, reason = "each field is the setting of that name")]
pub struct Sampling {
    pub temperature: f32,
    pub top_k: u32,
    pub top_p: f32,
    pub min_p: f32,
    #[serde(skip_serializing_if = "is_default")]
    pub repeat_penalty: Option<f32>,
    #[serde(skip_serializing_if = "is_default")]
    pub repeat_last_n: Option<u32>,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { temperature: 0.8, top_k: 40, top_p: 0.95, min_p: 0.05, repeat_penalty: None, repeat_last_n: None }
    }
}
