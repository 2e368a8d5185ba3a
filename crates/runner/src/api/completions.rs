//! The bodies of OpenAI's `/v1/chat/completions` and `/v1/completions`, with the fields that llama-server and vLLM add.

use railmask_engine::TokenId;
use railmask_protocol::{Prompt, Request};
use serde::Deserialize;

use super::{BadField, Body, Fields, MAX_TOP_LOGPROBS, chat, request, top_logprobs, unsupported};

/// The most outputs of one request: `n`, times the prompts.
const MAX_CHOICES: usize = 128;

/// Which of the two routes a body is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Chat,
    Completion,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, a list of tokens, or a list of either")]
enum Prompts {
    Text(String),
    Texts(Vec<String>),
    Tokens(Vec<TokenId>),
    TokenLists(Vec<Vec<TokenId>>),
}

impl Body {
    /// Parses the body of a completion. What it leaves out is taken from `defaults`.
    pub fn parse(text: &str, route: Route, defaults: &Request) -> Result<Self, BadField> {
        Self::read(Fields::parse(text)?, route, defaults)
    }

    fn read(mut fields: Fields, route: Route, defaults: &Request) -> Result<Self, BadField> {
        let (prompts, logprobs, echo) = match route {
            Route::Chat => {
                let logprobs = top_logprobs(&mut fields)?;
                (vec![Prompt::Chat(chat(&mut fields)?)], logprobs, false)
            }
            Route::Completion => {
                let prompts = match fields.require("prompt")? {
                    Prompts::Text(text) => vec![Prompt::Raw(text)],
                    Prompts::Texts(texts) => texts.into_iter().map(Prompt::Raw).collect(),
                    Prompts::Tokens(tokens) => vec![Prompt::Tokens(tokens)],
                    Prompts::TokenLists(lists) => lists.into_iter().map(Prompt::Tokens).collect(),
                };
                (prompts, fields.take("logprobs")?, fields.take("echo")?.unwrap_or(false))
            }
        };
        // `n_probs` is llama-server's field for the top log probabilities.
        let n_probs = fields.take("n_probs")?.filter(|&top: &usize| top > 0);
        let name = match route {
            _ if n_probs > logprobs => "n_probs",
            Route::Chat => "top_logprobs",
            Route::Completion => "logprobs",
        };
        let logprobs = logprobs.max(n_probs);
        if logprobs.is_some_and(|top| top > MAX_TOP_LOGPROBS) {
            return Err(fields.bad(name, format!("may be at most {MAX_TOP_LOGPROBS}")));
        }
        if echo && logprobs.is_some() {
            return Err(fields.bad("echo", "cannot be used with logprobs: those of the prompt are not computed"));
        }
        let n: usize = fields.take("n")?.unwrap_or(1);
        if prompts.is_empty() {
            return Err(fields.bad("prompt", "must not be an empty list"));
        }
        if !(1..=MAX_CHOICES).contains(&n.saturating_mul(prompts.len())) {
            return Err(fields.bad("n", format!("must be at least 1, and at most {MAX_CHOICES} over all prompts")));
        }
        if fields.take("best_of")?.is_some_and(|best_of: usize| best_of > n) {
            return Err(fields.bad("best_of", "is not supported"));
        }
        let include_usage = match fields.object("stream_options")? {
            Some(mut options) => options.take("include_usage")?.unwrap_or(false),
            None => false,
        };
        let (stream, steered_as_stop) = (fields.take("stream")?.unwrap_or(false), fields.take("steered_as_stop")?);
        // vLLM adds BOS to a raw prompt and leaves that of a chat to the template, as is done here, unless told
        // otherwise.
        if fields.take("add_special_tokens")?.is_some_and(|adds: bool| adds != (route == Route::Completion)) {
            return Err(fields.bad("add_special_tokens", "is not supported; a prompt of token ids is taken as it is"));
        }
        let shared = request(&mut fields, Prompt::default(), defaults)?;
        let requests = prompts.into_iter().map(|prompt| Request { prompt, ..shared.clone() }).collect();
        Ok(Self {
            requests,
            n,
            stream,
            include_usage,
            logprobs,
            echo,
            steered_as_stop,
            is_private: false,
            warnings: unsupported::warnings(&fields),
        })
    }
}

/// Parses a body of `/apply-template`: that of a chat completion, which here need not open the assistant's turn.
pub fn template_request(text: &str, defaults: &Request) -> Result<Request, BadField> {
    let mut fields = Fields::parse(text)?;
    let opens_turn = fields.take("add_generation_prompt")?.unwrap_or(true);
    let mut request = Body::read(fields, Route::Chat, defaults)?.requests.swap_remove(0);
    if let Prompt::Chat(chat) = &mut request.prompt
        && !(opens_turn || chat.continue_final_message)
    {
        chat.template_kwargs.insert("add_generation_prompt".into(), false.into());
    }
    Ok(request)
}
