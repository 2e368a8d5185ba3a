use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};

use railmask_engine::{TokenId, TokenKind, Vocabulary};

use crate::scripted_model::Scripted;

pub const END: TokenId = 256;
pub const OTHER_END: TokenId = 257;
pub const ASSISTANT: TokenId = 258;
pub const USER: TokenId = 259;
pub const UNUSED: TokenId = 260;

pub const TEMPLATE: &str = "{% for message in messages %}<|user|>{{ message.content }}<|end|>{% endfor %}<|assistant|>";

/// Token `b` is the byte `b`. Some of the longer tokens cross JSON's boundaries, and one ends inside a character.
pub static TOY: LazyLock<Vocabulary> = LazyLock::new(|| {
    use TokenKind::{End, Ordinary, Special, Unused};
    let control = [("<|end|>", End), ("<|eot|>", End), ("<|assistant|>", Special), ("<|user|>", Special), ("", Unused)];
    let words = "{\"|\":|\",|\"}| \"|\":\"|\"Ada|name|admin|true|false|score|  |\n\n|00|<think>|</think>|<tool_call>|</tool_call>";
    let longer = words.split('|').map(str::as_bytes).chain([&b"a\xC3"[..]]).map(|bytes| (bytes.to_vec(), Ordinary));
    let bytes = (0..=255).map(|byte| (vec![byte], Ordinary));
    Vocabulary::new(bytes.chain(control.map(|(name, kind)| (name.into(), kind))).chain(longer)).unwrap()
});

/// A chat model on [`TOY`]. The script is given the whole slot, and the output so far.
pub fn scripted(script: impl Fn(&[TokenId], &[TokenId], &mut [f32]) + Send + Sync + 'static) -> Scripted {
    let mut model = Scripted::new(TOY.clone(), move |tokens, logits| {
        let start = tokens.iter().position(|&token| token == ASSISTANT).map_or(tokens.len(), |at| at + 1);
        script(tokens, &tokens[start..], logits);
    });
    model.template = Some(TEMPLATE.into());
    model
}

/// Wants to write this text, as its tokenizer splits it, and then to stop.
pub fn writes(text: &str) -> Scripted {
    let text = text.as_bytes().to_vec();
    scripted(move |_, output, logits| {
        let written: usize = output.iter().map(|&token| TOY.bytes(token).unwrap().len()).sum();
        let rest = TOY.tokenize(text.get(written..).unwrap_or_default()).unwrap();
        logits[rest.first().map_or(END, |&next| next) as usize] = 20.0;
    })
}

/// Always prefers these tokens, the first most.
pub fn prefers(tokens: &[TokenId]) -> Scripted {
    let tokens = tokens.to_vec();
    scripted(move |_, _, logits| {
        (0u8..).zip(&tokens).for_each(|(rank, &token)| logits[token as usize] = 60.0 - 10.0 * f32::from(rank))
    })
}

/// Noise over the printable characters that depends on every token in the slot. It never wants to stop.
pub fn babble(tokens: &[TokenId], logits: &mut [f32]) {
    let mut hasher = DefaultHasher::new();
    tokens.hash(&mut hasher);
    let mut random = fastrand::Rng::with_seed(hasher.finish());
    logits[32..127].iter_mut().for_each(|logit| *logit = 20.0 + 4.0 * random.f32());
}

pub fn babbles() -> Scripted {
    scripted(|tokens, _, logits| babble(tokens, logits))
}

/// A babbling model with so large a context that an output without `max_tokens` ends only when something stops it.
pub fn never_ends() -> Scripted {
    let mut model = babbles();
    model.limits.context = 1 << 24;
    model
}

/// Holds the scheduler inside a forward pass, so that a test decides what happens between two steps.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<usize>, Condvar)>);

impl Gate {
    /// A babbling model that must pass this gate for each row of logits.
    pub fn model(&self) -> Scripted {
        let gate = self.clone();
        scripted(move |tokens, _, logits| {
            gate.pass();
            babble(tokens, logits);
        })
    }

    pub fn pass(&self) {
        let (rows, changed) = &*self.0;
        let (mut rows, _) =
            changed.wait_timeout_while(rows.lock().unwrap(), super::TEST_TIMEOUT, |rows| *rows == 0).unwrap();
        *rows = rows.checked_sub(1).unwrap_or(usize::MAX);
    }

    pub fn allow(&self, rows: usize) {
        *self.0.0.lock().unwrap() = rows;
        self.0.1.notify_all();
    }

    pub fn open(&self) {
        self.allow(usize::MAX);
    }
}

/// The default model's file, and the right to run it: llama.cpp's threads spin, so only one test does at a time.
pub fn default_model() -> (PathBuf, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    (railmask_hub::resolve(railmask_hub::DEFAULT_MODEL).unwrap(), turn)
}

/// Mistral's vocabulary, as a GGUF file without weights. `None` skips the test, except in CI.
pub fn mistral() -> Option<PathBuf> {
    railmask_test_data::find("vocab/mistral.vocab.gguf")
}
