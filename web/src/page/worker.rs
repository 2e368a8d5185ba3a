//! The worker: it takes `[name, question]`, and posts the answer. Its first message only says that it is ready.
//!
//! Questions and answers are JSON, since the page needs that form of most of their types anyway, and a second form
//! would add to the download.

use railmask_engine::{TokenId, Vocabulary};
use railmask_web::files::decode;
use railmask_web::inspector::{
    Attempt, Check, Compare, Compile, Draw, Explain, Extend, Inspect, Inspector, LOAD_VOCABULARY, Mask, Predict,
    Question, RecordedStyle, RunTests, Search, Slot, WhyMasked, WhyNot,
};
use serde::Serialize;
use wasm_bindgen::prelude::*;
use web_sys::{Blob, DedicatedWorkerGlobalScope, MessageEvent};

/// The first read of a file, which holds the whole header of most models.
const FIRST_READ: usize = 4 << 20;
const LARGEST_READ: usize = 256 << 20;

#[wasm_bindgen]
extern "C" {
    type FileReaderSync;
    #[wasm_bindgen(constructor)]
    fn new() -> FileReaderSync;
    #[wasm_bindgen(method, catch, js_name = readAsArrayBuffer)]
    fn read(this: &FileReaderSync, blob: &Blob) -> Result<js_sys::ArrayBuffer, JsValue>;
}

pub fn run() {
    let mut inspector = Inspector::of_bytes().expect_throw("the single bytes are a vocabulary");
    let ready = encode(Ok(inspector.describe()));
    let on_message = Closure::<dyn FnMut(MessageEvent)>::new(move |event: MessageEvent| {
        post(&respond(&mut inspector, &event.data().unchecked_into()));
    });
    scope().set_onmessage(Some(on_message.into_js_value().unchecked_ref()));
    post(&ready);
}

fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

fn post(message: &JsValue) {
    scope().post_message(message).expect_throw("an answer is plain data");
}

fn encode(answer: Result<impl Serialize, String>) -> JsValue {
    serde_json::to_string(&answer).expect_throw("an answer is plain data").into()
}

fn respond(inspector: &mut Inspector, message: &js_sys::Array) -> JsValue {
    fn answer<Q: Question>(inspector: &mut Inspector, question: &str) -> JsValue {
        let question = serde_json::from_str::<Q>(question).map_err(|error| error.to_string());
        encode(question.and_then(|question| question.answer(inspector)))
    }
    let [name, body] = [0, 1].map(|at| message.get(at).as_string().unwrap_or_default());
    let body = body.as_str();
    match name.as_str() {
        Attempt::NAME => answer::<Attempt>(inspector, body),
        Compare::NAME => answer::<Compare>(inspector, body),
        Predict::NAME => answer::<Predict>(inspector, body),
        Check::NAME => answer::<Check>(inspector, body),
        Compile::NAME => answer::<Compile>(inspector, body),
        Draw::NAME => answer::<Draw>(inspector, body),
        RecordedStyle::NAME => answer::<RecordedStyle>(inspector, body),
        Explain::NAME => answer::<Explain>(inspector, body),
        Extend::NAME => answer::<Extend>(inspector, body),
        Inspect::NAME => answer::<Inspect>(inspector, body),
        Mask::NAME => answer::<Mask>(inspector, body),
        RunTests::NAME => answer::<RunTests>(inspector, body),
        Search::NAME => answer::<Search>(inspector, body),
        WhyMasked::NAME => answer::<WhyMasked>(inspector, body),
        WhyNot::NAME => answer::<WhyNot>(inspector, body),
        LOAD_VOCABULARY => {
            let ends: Vec<TokenId> = serde_json::from_str(body).unwrap_or_default();
            let slot = if message.get(3).is_truthy() { Slot::Second } else { Slot::First };
            let loaded = match message.get(2).dyn_into() {
                Ok(file) => load(&file, &ends),
                Err(_) => Inspector::of_bytes().map(|bytes| (bytes, 0)),
            };
            encode(loaded.map(|(loaded, read)| {
                let info = loaded.describe();
                inspector.replace(slot, loaded);
                (info, read as u32)
            }))
        }
        _ => encode(Err::<(), _>(format!("the worker does not know the question {name:?}: reload the page"))),
    }
}

/// Reads a vocabulary, and says how many of the file's bytes it took.
fn load(file: &Blob, ends: &[TokenId]) -> Result<(Inspector, usize), String> {
    let read = |len: usize| {
        let buffer = file.slice_with_f64_and_f64(0.0, len as f64).and_then(|part| FileReaderSync::new().read(&part));
        buffer
            .map(|buffer| js_sys::Uint8Array::new(&buffer).to_vec())
            .map_err(|_| "the file could not be read".to_owned())
    };
    let mut bytes = read(FIRST_READ)?;
    let (taken, vocabulary) = if bytes.starts_with(b"GGUF") {
        while let Err(error) = Vocabulary::gguf_header_len(&bytes)
            && let Some(needed) = error.needs_bytes()
            && needed as f64 <= file.size()
            && needed <= LARGEST_READ
        {
            bytes = read(needed.max(bytes.len() * 2))?;
        }
        (bytes.len(), Vocabulary::from_gguf(&bytes))
    } else if file.size() > LARGEST_READ as f64 {
        return Err("it is not a GGUF file, and a tokenizer.json can have 256 MiB at most".into());
    } else {
        bytes = read(LARGEST_READ)?;
        (bytes.len(), Vocabulary::from_tokenizer_json(decode(bytes)?.as_bytes()))
    };
    let vocabulary = vocabulary.and_then(|read| if ends.is_empty() { Ok(read) } else { read.with_end_tokens(ends) });
    Ok((Inspector::new(vocabulary.map_err(|error| error.to_string())?), taken))
}
