//! Chat templates, and the parser of replies.

use std::sync::OnceLock;

use pyo3::prelude::*;
use railmask_chat::{self as chat, Delta, Tokenizer};
use railmask_engine::{self as engine, TokenId, TokenKind};
use railmask_protocol::Chat;

use crate::constraint::Constraint;
use crate::errors::{Poisonable, detached};
use crate::vocabulary::Vocabulary;
use crate::{from_json, to_json};

#[pyclass(frozen, module = "railmask._native")]
pub struct ChatTemplate {
    template: chat::ChatTemplate,
    vocabulary: engine::Vocabulary,
}

#[pymethods]
impl ChatTemplate {
    #[new]
    fn new(
        py: Python<'_>,
        source: &str,
        vocabulary: &Vocabulary,
        bos: Option<TokenId>,
        eos: Option<TokenId>,
        tool_use: Option<&str>,
    ) -> PyResult<Self> {
        let compile = |source| detached(py, || chat::ChatTemplate::new(source, &vocabulary.0, bos, eos));
        let template = match tool_use {
            Some(tool_use) => compile(source)?.with_tool_use(compile(tool_use)?),
            None => compile(source)?,
        };
        Ok(Self { template, vocabulary: vocabulary.0.clone() })
    }

    /// The prompt's tokens, and the composition of the reply. `encode` is the host's tokenizer.
    fn render(
        &self,
        py: Python<'_>,
        encode: Py<PyAny>,
        chat: &str,
        description: Option<&str>,
        think: Option<bool>,
    ) -> PyResult<(Vec<TokenId>, String)> {
        let (chat, error) = (from_json::<Chat>(chat)?, OnceLock::new());
        let tokenizer = HostTokenizer { encode, vocabulary: &self.vocabulary, error };
        let rendered = detached(py, || self.template.render(&tokenizer, &chat, description, think))?;
        tokenizer.error.into_inner().map_or(Ok(()), Err)?;
        let composition = self.template.composition(&chat, rendered.thinking);
        Ok((rendered.tokens, to_json(&composition)?))
    }
}

struct HostTokenizer<'a> {
    encode: Py<PyAny>,
    vocabulary: &'a engine::Vocabulary,
    /// The first exception that `encode` raised.
    error: OnceLock<PyErr>,
}

impl Tokenizer for HostTokenizer<'_> {
    fn tokenize(&self, text: &str) -> Vec<TokenId> {
        let tokens = Python::attach(|py| self.encode.call1(py, (text,))?.extract(py));
        tokens.map_err(|error| self.error.set(error)).unwrap_or_default()
    }

    /// A host's tokenizer cannot be told to leave out the space that SentencePiece puts in front, so the text before the
    /// first special token is tokenised again without it.
    fn tokenize_rest(&self, text: &str) -> Vec<TokenId> {
        let mut tokens = self.tokenize(text);
        let run = tokens.iter().map_while(|&token| {
            self.vocabulary.bytes(token).filter(|_| self.vocabulary.kind(token) == Some(TokenKind::Ordinary))
        });
        let run = Vec::from_iter(run);
        let spelt = run.concat();
        if let Some(meant) = spelt.strip_prefix(b" ").filter(|_| !text.as_bytes().starts_with(&spelt))
            && let Ok(again) = self.vocabulary.tokenize(meant)
        {
            tokens.splice(..run.len(), again);
        }
        tokens
    }
}

#[pyclass(module = "railmask._native")]
pub struct ReplyParser(Poisonable<chat::ReplyParser>);

#[pymethods]
impl ReplyParser {
    #[new]
    fn new(composition: &str, answer: Option<&Constraint>, style: &str) -> PyResult<Self> {
        let (composition, answer) = (from_json(composition)?, answer.map(|answer| &answer.0));
        Ok(Self(Poisonable::new(chat::ReplyParser::new(composition, answer, &from_json(style)?, Vec::new()))))
    }

    fn push(&mut self, text: &str) -> PyResult<Vec<(&'static str, String)>> {
        self.0.map(|parser| parser.push(text).into_iter().map(named).collect())
    }

    fn finish(&mut self) -> PyResult<Vec<(&'static str, String)>> {
        self.0.map(|parser| parser.finish().into_iter().map(named).collect())
    }
}

fn named(delta: Delta) -> (&'static str, String) {
    match delta {
        Delta::Reasoning(text) => ("reasoning", text),
        Delta::Content(text) => ("content", text),
        Delta::Call(name) => ("call", name),
        Delta::Arguments(text) => ("arguments", text),
    }
}
