//! From a request to the tokens that the model reads, with a description of the constraint ahead of the user's text.

use railmask_chat::RenderedPrompt;
use railmask_engine::{Description, Source};
use railmask_protocol::{Fault, FaultKind, Prompt, Request, Role, ToolChoice};

use super::{Runner, compile, validate};

/// A description has at most this many bytes for each token of the context, which is about a quarter of it.
const BYTES_PER_CONTEXT_TOKEN: usize = 1;
/// Unless it was asked for, it is left out where it would leave the output fewer tokens than this, or than `max_tokens`
/// if that is less.
const MIN_OUTPUT_TOKENS: usize = 256;

/// A prompt that fits the context.
pub(super) struct FittedPrompt {
    pub rendered: RenderedPrompt,
    /// The description of the constraint that it holds.
    pub description: Option<String>,
    /// The most tokens that can follow it.
    pub limit: usize,
    pub warning: Option<String>,
}

impl Runner {
    pub(super) fn prompt(&self, request: &Request) -> Result<FittedPrompt, Fault> {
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
        let tokens = rendered.tokens.len();
        if tokens >= context {
            let message = format!(
                "the prompt has {tokens} tokens, and the context holds {context}, output included\n\
                 help: shorten the prompt, or start with a larger -c"
            );
            return Err(Fault::new(FaultKind::Context, message));
        }
        let shown = match &description {
            Some(description) => description.is_shortened().then_some("only a part"),
            None => (source.is_some() && !is_held).then_some("nothing"),
        };
        let warning = shown.map(|shown| {
            format!("the model is shown {shown} of its constraint, since there is no room for all in a context of {context} tokens")
        });
        let description = description.map(|description| description.text().to_owned());
        Ok(FittedPrompt { rendered, description, limit: max_tokens.min(context - tokens), warning })
    }

    fn render(&self, request: &Request, description: Option<&str>) -> Result<RenderedPrompt, Fault> {
        let model = &self.model;
        let plain = |tokens| RenderedPrompt { tokens, thinking: None };
        let mut rendered = match &request.prompt {
            Prompt::Chat(chat) => model.render_chat(
                self.template.as_ref().map_err(Fault::clone)?,
                chat,
                description,
                request.settings.think,
            )?,
            Prompt::Raw(text) => {
                let preface = description.map(|description| format!("{description}\n\n")).unwrap_or_default();
                plain(model.with_bos(model.tokenizer.tokenize(&(preface + text))))
            }
            Prompt::Tokens(tokens) => plain(tokens.clone()),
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
