//! The engine's `Vocabulary`.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use railmask_engine::{self as engine, TokenId, TokenKind};

use crate::buffer::Rows;
use crate::errors::{bad_value, detached};

#[pyclass(frozen, module = "railmask._native")]
pub struct Vocabulary(pub engine::Vocabulary);

#[pymethods]
impl Vocabulary {
    /// The special tokens with the usual names end generation. `tokenize` takes bytes and gives ids.
    #[new]
    fn new(
        py: Python<'_>,
        tokens: Vec<PyBackedBytes>,
        special_tokens: Vec<usize>,
        tokenize: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let mut tokens = Vec::from_iter(tokens.iter().map(|bytes| (bytes.to_vec(), TokenKind::Ordinary)));
        for token in special_tokens {
            let unknown = || bad_value(format_args!("special token {token} is not in the vocabulary"));
            tokens.get_mut(token).ok_or_else(unknown)?.1 = TokenKind::Special;
        }
        let vocabulary = detached(py, || engine::Vocabulary::new(tokens)?.with_usual_end_tokens())?;
        let Some(tokenize) = tokenize else { return Ok(Self(vocabulary)) };
        // The engine checks each answer, and tokenises by itself where one does not spell the text.
        Ok(Self(vocabulary.with_tokenizer(move |text| {
            Python::attach(|py| tokenize.call1(py, (text,))?.extract(py)).unwrap_or_default()
        })))
    }

    /// From the contents of a `tokenizer.json` or a GGUF file.
    #[staticmethod]
    fn read(py: Python<'_>, contents: &Bound<'_, PyAny>) -> PyResult<Self> {
        let contents = Rows::<u8>::new(contents)?;
        let bytes = contents.row(0)?;
        detached(py, || railmask_decode::read_vocabulary(bytes)).map(Self)
    }

    fn with_end_tokens(&self, py: Python<'_>, tokens: Vec<TokenId>) -> PyResult<Self> {
        detached(py, || self.0.clone().with_end_tokens(&tokens)).map(Self)
    }

    fn truncated(&self, py: Python<'_>, size: TokenId) -> PyResult<Self> {
        let whole = self.0.clone();
        let token = |token| Some((whole.bytes(token)?.to_vec(), whole.kind(token)?));
        let vocabulary = detached(py, || engine::Vocabulary::new((0..size).map_while(token)))?;
        Ok(Self(vocabulary.with_tokenizer(move |text| whole.tokenize(text).unwrap_or_default())))
    }

    fn prepare(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || {
            self.0.prepare();
            Ok::<_, PyErr>(())
        })
    }

    fn tokenize(&self, py: Python<'_>, text: &[u8]) -> PyResult<Vec<TokenId>> {
        detached(py, || self.0.tokenize(text))
    }

    fn token_bytes(&self, token: TokenId) -> Option<&[u8]> {
        self.0.bytes(token)
    }

    fn special_token(&self, name: &str) -> Option<TokenId> {
        self.0.special_token(name)
    }

    fn end_tokens(&self) -> Vec<TokenId> {
        self.0.end_tokens().to_vec()
    }

    fn mask_words(&self) -> usize {
        self.0.mask_words()
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }
}
