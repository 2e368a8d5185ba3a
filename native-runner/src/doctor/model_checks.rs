//! What can be checked of a model without running it.

use railmask_engine::{TokenId, TokenKind};
use railmask_protocol::{Chat, Fault, Message, Role};

use super::report::{Check, Outcome};
use crate::model::Model;

const QUESTION: &str = "What is the capital of France?";
const SAMPLES: [&str; 3] = [QUESTION, "{\"a\": [1, -2.50],\n\t\"b\":  \"x\\ny\"}", "naïve café, Привет, 日本語, 🚂"];

pub(super) fn run(model: &Model) -> [Check; 3] {
    let check = |name, (outcome, detail)| Check::new(name, outcome, detail);
    [
        check("chat template", template(model)),
        check("end tokens", end_tokens(model)),
        check("vocabulary", vocabulary(model)),
    ]
}

/// The prompt for a conversation, through the model's chat template.
pub(super) fn render(model: &Model, chat: &Chat) -> Result<Vec<TokenId>, Fault> {
    Ok(model.render_chat(&model.compile_template()?, chat, None, None)?.tokens)
}

fn chat(turns: &[(Role, &str)]) -> Chat {
    Chat { messages: turns.iter().map(|&(role, text)| Message::new(role, text)).collect(), ..Chat::default() }
}

fn template(model: &Model) -> (Outcome, String) {
    match render(model, &chat(&[(Role::User, QUESTION)])) {
        // A base model has none, and is not broken for that.
        Err(_) if model.template.is_none() => (Outcome::Warning, "there is none; use --raw or --chat-template".into()),
        Err(fault) => (Outcome::Failed, fault.message),
        Ok(tokens) if !model.detokenize(&tokens).contains(QUESTION) => {
            (Outcome::Failed, "it leaves out the user's message; give another with --chat-template".into())
        }
        Ok(tokens) => {
            let format = model.compile_template().map_or("", |template| template.format_name());
            (Outcome::Ok, format!("one question makes {} tokens; tool calls are in the format {format}", tokens.len()))
        }
    }
}

fn end_tokens(model: &Model) -> (Outcome, String) {
    let ends = model.vocabulary.end_tokens();
    if ends.is_empty() {
        return (Outcome::Failed, "there are none, so only a limit or a constraint stops an output".into());
    }
    let names: Vec<String> = ends.iter().map(|&token| format!("{} ({token})", model.detokenize(&[token]))).collect();
    let names = names.join(", ");
    // A model ends its turn as the template ends it. If that is no end token, it goes on to play the user.
    let turns = [(Role::User, "one"), (Role::Assistant, "two"), (Role::User, "three")];
    match render(model, &chat(&turns)) {
        Ok(tokens) if !tokens.iter().any(|token| ends.contains(token)) => {
            (Outcome::Warning, format!("{names}; the chat template ends no turn with one, so replies may run on"))
        }
        _ => (Outcome::Ok, names),
    }
}

fn vocabulary(model: &Model) -> (Outcome, String) {
    let vocabulary = &model.vocabulary;
    let survives = |text: &&str| model.detokenize(&model.tokenizer.tokenize_rest(text)) == *text;
    if let Some(text) = SAMPLES.iter().find(|text| !survives(text)) {
        let found = model.detokenize(&model.tokenizer.tokenize_rest(text));
        // Some sound tokenizers fold whitespace or lack a script; none mangles a plain sentence.
        let outcome = if found.contains(QUESTION) || *text != QUESTION { Outcome::Warning } else { Outcome::Failed };
        return (outcome, format!("{text:?} comes back from its tokens as {found:?}"));
    }
    let ordinary =
        (0..vocabulary.len() as TokenId).filter(|&token| vocabulary.kind(token) == Some(TokenKind::Ordinary));
    let mut missing = [true; 256];
    for bytes in ordinary.filter_map(|token| vocabulary.bytes(token)) {
        if let [byte] = bytes {
            missing[usize::from(*byte)] = false;
        }
    }
    let missing = match missing.iter().filter(|&&missing| missing).count() {
        0 => String::new(),
        count => format!("; {count} bytes have no token of their own"),
    };
    (Outcome::Ok, format!("{} tokens; text comes back from them unchanged{missing}", vocabulary.len()))
}
