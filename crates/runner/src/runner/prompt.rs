//! From a request to the tokens that the model reads, with a description of the constraint ahead of the user's text.

use std::borrow::Cow;
use std::sync::Arc;

use railmask_chat::RenderedPrompt;
use railmask_engine::{Description, Source, TokenId};
use railmask_protocol::{Chat, Fault, FaultKind, Message, Prompt, Request, Role, ToolCall, ToolChoice};

use super::slots::common_len;
use super::{Runner, blocking, compile, validate};

/// A description has at most this many bytes for each token of the context, which is about a quarter of it.
const BYTES_PER_CONTEXT_TOKEN: usize = 1;
/// Unless it was asked for, it is left out where it would leave the output fewer tokens than this, or than `max_tokens`
/// if that is less.
const MIN_OUTPUT_TOKENS: usize = 256;

/// A prompt with as much of the description as fits the context.
pub(super) struct FittedPrompt {
    pub rendered: RenderedPrompt,
    /// Where the conversation's next prompt is expected to differ. Empty unless the model takes checkpoints.
    pub branch_points: Vec<usize>,
    /// The description of the constraint that it holds.
    pub description: Option<String>,
    /// The most tokens that can follow it.
    pub limit: usize,
    pub warning: Option<String>,
}

/// What the model would read for a request.
pub struct PromptText {
    /// The text, with special tokens by name. It starts with BOS only if the chat template or the client wrote it.
    pub text: String,
    /// The tokens.
    pub tokens: Vec<TokenId>,
}

impl Runner {
    /// The prompt that [`prepare`](Self::prepare) would make of a request, even if it is too long for the context.
    pub async fn render_prompt(self: &Arc<Self>, mut request: Request) -> Result<PromptText, Fault> {
        validate::request(&request, self.model.vocabulary.len())?;
        self.fill_defaults(&mut request);
        let runner = Arc::clone(self);
        let RenderedPrompt { text, tokens, .. } = blocking(move || runner.fit(&request)).await?.rendered;
        Ok(PromptText { text, tokens })
    }

    pub(super) fn prompt(&self, request: &Request) -> Result<FittedPrompt, Fault> {
        let mut fitted = self.fit(request)?;
        let (tokens, context) = (fitted.rendered.tokens.len(), self.model.info.context as usize);
        if tokens >= context {
            let message = format!(
                "the prompt has {tokens} tokens, and the context holds {context}, output included\n\
                 help: shorten the prompt, or start with a larger -c"
            );
            return Err(Fault::new(FaultKind::Context, message));
        }
        if self.takes_checkpoints {
            fitted.branch_points = self.branch_points(request, &fitted);
        }
        Ok(fitted)
    }

    /// Finds how much of a prompt the next turn will keep, by rendering one. Templates rewrite what is behind them:
    /// they take back the opening of a think block, drop the reasoning of a tool loop, or move the tools along.
    fn branch_points(&self, request: &Request, fitted: &FittedPrompt) -> Vec<usize> {
        let Prompt::Chat(chat) = &request.prompt else { return Vec::new() };
        let answer = [Message::new(Role::Assistant, "!"), Message::new(Role::User, "?")];
        let call = chat.tools.first().map(|tool| {
            let tool_calls = vec![ToolCall { name: tool.name.clone(), ..ToolCall::default() }];
            [Message { tool_calls, ..Message::new(Role::Assistant, "") }, Message::new(Role::Tool, "?")]
        });
        let kept = |turn: [Message; 2]| {
            let mut next = Chat { continue_final_message: false, ..chat.clone() };
            next.messages.truncate(chat.messages.len() - usize::from(chat.continue_final_message));
            next.messages.extend(turn);
            let next = Request { prompt: Prompt::Chat(next), settings: request.settings.clone(), ..Request::default() };
            let next = self.render(&next, fitted.description.as_deref()).ok()?;
            Some(common_len(&next.tokens, &fitted.rendered.tokens)).filter(|&len| len < fitted.rendered.tokens.len())
        };
        [answer].into_iter().chain(call).filter_map(kept).collect()
    }

    /// Renders the prompt with as much of the description as the context has room for.
    fn fit(&self, request: &Request) -> Result<FittedPrompt, Fault> {
        let (context, is_asked_for) =
            (self.model.info.context as usize, request.settings.schema_in_prompt == Some(true));
        let max_tokens = request.settings.max_tokens.map_or(usize::MAX, |max| max as usize);
        let source = request.constraint.as_ref().filter(|_| request.shows_constraint() && may_answer(request));
        // Only a schema's description can be shortened. Any other that was asked for is shown whole, or the prompt
        // refused.
        let is_whole = is_asked_for && !matches!(source, Some(Source::Schema(_)));
        let max_bytes = if is_whole { usize::MAX } else { context * BYTES_PER_CONTEXT_TOKEN };
        let description = source.map(|source| self.compiler.describe(source, &request.documents, max_bytes));
        let mut description =
            description.transpose().map_err(|error| compile::fault("the constraint", &error))?.flatten();
        let is_held =
            description.take_if(|description| !is_asked_for && is_in_messages(description, request)).is_some();

        let mut rendered = self.render(request, description.as_ref().map(Description::text))?;
        let is_crowded = rendered.tokens.len() + max_tokens.min(MIN_OUTPUT_TOKENS).min(context / 4) > context;
        if description.take_if(|_| is_crowded && !is_asked_for).is_some() {
            rendered = self.render(request, None)?;
        }
        let shown = match &description {
            Some(description) => description.is_shortened().then_some("only a part"),
            None => (source.is_some() && !is_held).then_some("nothing"),
        };
        let warning = shown.map(|shown| {
            format!("the model is shown {shown} of its constraint, since there is no room for all in a context of {context} tokens")
        });
        let description = description.map(|description| description.text().to_owned());
        let warning = warning.or(rendered.warning.take());
        let limit = max_tokens.min(context.saturating_sub(rendered.tokens.len()));
        Ok(FittedPrompt { rendered, branch_points: Vec::new(), description, limit, warning })
    }

    fn render(&self, request: &Request, description: Option<&str>) -> Result<RenderedPrompt, Fault> {
        let model = &self.model;
        let plain = |text, tokens| RenderedPrompt { text, tokens, thinking: None, warning: None };
        let mut rendered = match &request.prompt {
            Prompt::Chat(chat) => {
                let (template, mut chat) = (self.template.as_ref().map_err(Fault::clone)?, Cow::Borrowed(chat));
                if let Some(effort) = request.settings.reasoning_effort.as_deref() {
                    chat.to_mut().template_kwargs.entry("reasoning_effort").or_insert(effort.into());
                }
                model.render_chat(template, &chat, description, request.settings.think)?
            }
            Prompt::Raw(text) => {
                let text = description.map(|description| format!("{description}\n\n")).unwrap_or_default() + text;
                let tokens = model.with_bos(model.tokenizer.tokenize(&text));
                plain(text, tokens)
            }
            Prompt::Tokens(tokens) => plain(model.detokenize(tokens), tokens.clone()),
        };
        if rendered.tokens.is_empty() {
            let bos =
                model.bos.ok_or_else(|| validate::refusal("the prompt is empty, and the model has no BOS token"))?;
            rendered.tokens.push(bos);
        }
        Ok(rendered)
    }
}

/// Whether the reply can be an answer under the constraint, and need not be a tool call.
fn may_answer(request: &Request) -> bool {
    !matches!(&request.prompt, Prompt::Chat(chat) if matches!(chat.tool_choice, ToolChoice::Required | ToolChoice::Named(_)))
}

fn is_in_messages(description: &Description, request: &Request) -> bool {
    let Prompt::Chat(chat) = &request.prompt else { return false };
    let mut instructions = chat.messages.iter().filter(|message| matches!(message.role, Role::System | Role::User));
    instructions.any(|message| description.is_in(&message.content))
}
