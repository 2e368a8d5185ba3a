//! The page's end of the worker.
//!
//! One question is with the worker at a time, so it is always known which one is slow or crashed it. That question
//! fails, the worker is replaced, and the others go on.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use js_sys::{Array, Date, Promise};
use leptos::prelude::*;
use railmask_engine::TokenId;
use railmask_protocol::ModelInfo;
use railmask_web::inspector::{Compile, LOAD_VOCABULARY, Question, Slot};
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, MessageEvent, Worker};

use crate::effect::effect;
use crate::host;

/// How long a question may take, in milliseconds.
const QUESTION_TIMEOUT_MS: f64 = 20_000.0;
/// How long a compile may take once its source has been edited again.
const STALE_COMPILE_TIMEOUT_MS: f64 = 1_500.0;

struct Job {
    message: Array,
    timeout_ms: f64,
    done: Box<dyn FnOnce(Result<JsValue, String>)>,
}

#[derive(Default)]
struct Client {
    worker: Option<Worker>,
    /// The job that the worker has, and since when.
    current: Option<(Job, f64)>,
    waiting: VecDeque<Job>,
    /// What gives a new worker the vocabulary of each slot.
    vocabularies: [Option<Array>; 2],
    /// Why no worker can be started.
    broken: Option<String>,
}

thread_local! {
    static CLIENT: RefCell<Client> = RefCell::default();
}

/// Starts the worker. `ready` gets the vocabulary that it starts with.
pub fn start(ready: impl FnOnce(Result<ModelInfo, String>) + 'static) {
    spawn(Box::new(|answer| ready(decode(answer))));
    let watchdog = || {
        let overdue = |(job, since): &(Job, f64)| Date::now() - since > job.timeout_ms;
        if CLIENT.with_borrow(|client| client.current.as_ref().is_some_and(overdue)) {
            replace("the engine took too long over this, and was stopped");
        }
    };
    set_interval(watchdog, Duration::from_millis(250));
}

fn spawn(ready: Box<dyn FnOnce(Result<JsValue, String>)>) {
    let worker = host::start_worker(wasm_bindgen::module()).ok();
    if let Some(worker) = &worker {
        let on_message = Closure::<dyn Fn(MessageEvent)>::new(|event: MessageEvent| finish(Ok(event.data())));
        let on_error =
            Closure::<dyn Fn()>::new(|| replace("the engine ran out of memory or failed, and was restarted"));
        worker.set_onmessage(Some(on_message.into_js_value().unchecked_ref()));
        worker.set_onerror(Some(on_error.into_js_value().unchecked_ref()));
    }
    CLIENT.with_borrow_mut(|client| {
        client.worker = worker;
        // Its first message answers a question that nobody had to ask.
        client.current =
            Some((Job { message: Array::new(), timeout_ms: 6.0 * QUESTION_TIMEOUT_MS, done: ready }, Date::now()));
    });
}

fn replace(cause: &str) {
    let (worker, current) = CLIENT.with_borrow_mut(|client| (client.worker.take(), client.current.take()));
    worker.inspect(|worker| worker.terminate());
    if current.as_ref().is_some_and(|(job, _)| job.message.length() == 0) {
        CLIENT
            .with_borrow_mut(|client| client.broken = Some("the engine could not be started: reload the page".into()));
    } else {
        spawn(Box::new(drop));
        CLIENT.with_borrow_mut(|client| {
            // Taken, so that a vocabulary that cannot be loaded again is not tried for ever.
            for (slot, message) in std::mem::take(&mut client.vocabularies).into_iter().enumerate() {
                let Some(message) = message else { continue };
                let again = message.clone();
                let done = move |answer: Result<_, _>| {
                    CLIENT.with_borrow_mut(|client| client.vocabularies[slot] = answer.ok().and(Some(again)))
                };
                client.waiting.push_front(Job { message, timeout_ms: f64::INFINITY, done: Box::new(done) });
            }
        });
    }
    if let Some((job, _)) = current {
        (job.done)(Err(CLIENT.with_borrow(|client| client.broken.clone()).unwrap_or(cause.into())));
    }
    pump();
}

fn finish(answer: Result<JsValue, String>) {
    if let Some((job, _)) = CLIENT.with_borrow_mut(|client| client.current.take()) {
        (job.done)(answer);
    }
    pump();
}

fn pump() {
    let refusal = CLIENT.with_borrow_mut(|client| {
        let job = if client.current.is_none() { client.waiting.pop_front()? } else { return None };
        let sent = client.worker.as_ref().is_some_and(|worker| worker.post_message(&job.message).is_ok());
        client.current = Some((job, Date::now()));
        (!sent).then(|| client.broken.clone().unwrap_or("the engine cannot be reached: reload the page".into()))
    });
    if let Some(refusal) = refusal {
        finish(Err(refusal));
    }
}

fn submit(job: Job) {
    CLIENT.with_borrow_mut(|client| client.waiting.push_back(job));
    pump();
}

fn decode<T: DeserializeOwned>(answer: Result<JsValue, String>) -> Result<T, String> {
    serde_json::from_str::<Result<T, String>>(&answer?.as_string().unwrap_or_default())
        .map_err(|error| error.to_string())?
}

/// Says that the constraint has been edited, so that a slow compile of the old one is not worth waiting for.
pub fn hurry() {
    CLIENT.with_borrow_mut(|client| {
        if let Some((job, _)) = client.current.as_mut().filter(|(job, _)| job.message.get(0) == Compile::NAME) {
            job.timeout_ms = STALE_COMPILE_TIMEOUT_MS;
        }
    });
}

/// Sends a message, and waits for what the worker says.
async fn exchange(message: Array, timeout_ms: f64) -> Result<JsValue, String> {
    let answered = Promise::new(&mut |resolve, reject| {
        let done = move |answer: Result<JsValue, String>| {
            let _ = match answer {
                Ok(answer) => resolve.call1(&JsValue::NULL, &answer),
                Err(cause) => reject.call1(&JsValue::NULL, &cause.into()),
            };
        };
        submit(Job { message: message.clone(), timeout_ms, done: Box::new(done) });
    });
    JsFuture::from(answered).await.map_err(|cause| cause.as_string().unwrap_or_default())
}

/// Gives the worker a `tokenizer.json` or a GGUF file, or with none the single bytes. Also returns the part of the file
/// that matters.
pub async fn load_vocabulary(slot: Slot, file: Option<Blob>, ends: &[TokenId]) -> Result<(ModelInfo, JsValue), String> {
    let ends = JsValue::from(serde_json::to_string(ends).unwrap_or_default());
    let message = |file: &JsValue| Array::of4(&LOAD_VOCABULARY.into(), &ends, file, &(slot == Slot::Second).into());
    let (info, read) = decode(exchange(message(&file.clone().into()), f64::INFINITY).await)?;
    let header = file.and_then(|file| file.slice_with_i32_and_i32(0, read).ok()).into();
    CLIENT.with_borrow_mut(|client| client.vocabularies[slot as usize] = Some(message(&header)));
    Ok((info, header))
}

fn message_of<Q: Question>(question: &Q) -> Array {
    Array::of2(&Q::NAME.into(), &serde_json::to_string(question).unwrap_or_default().into())
}

pub fn ask<Q: Question>(question: &Q, done: impl FnOnce(Result<Q::Answer, String>) + 'static) {
    submit(Job {
        message: message_of(question),
        timeout_ms: QUESTION_TIMEOUT_MS,
        done: Box::new(|answer| done(decode(answer))),
    });
}

/// The same as [`ask`], to be awaited.
pub async fn answer<Q: Question>(question: Q) -> Result<Q::Answer, String> {
    decode(exchange(message_of(&question), QUESTION_TIMEOUT_MS).await)
}

/// The latest answer to a question that changes.
pub struct Watch<Q: Question> {
    latest: RwSignal<Option<Answered<Q>>>,
}

struct Answered<Q: Question> {
    question: Q,
    answer: Result<Q::Answer, String>,
    vocabulary: String,
}

impl<Q: Question> Clone for Watch<Q> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Q: Question> Copy for Watch<Q> {}

impl<Q: Question> Watch<Q> {
    /// Asks whenever the question or the vocabulary has changed and the last answer is in, so a fast typist or a fast
    /// model never builds a backlog.
    pub fn new(vocabulary: Memo<String>, question: impl Fn() -> Option<Q> + 'static) -> Self {
        let (latest, busy) = (RwSignal::new(None::<Answered<Q>>), RwSignal::new(false));
        effect(move || {
            if busy.get() {
                return;
            }
            let vocabulary = vocabulary.get();
            let Some(question) = question() else {
                return latest.set(None);
            };
            if latest
                .read_untracked()
                .as_ref()
                .is_some_and(|old| old.question == question && old.vocabulary == vocabulary)
            {
                return;
            }
            busy.set(true);
            ask(&question.clone(), move |answer| {
                latest.try_set(Some(Answered { question, answer, vocabulary }));
                busy.try_set(false);
            });
        });
        Self { latest }
    }

    /// Looks at the answer, and at the question that it belongs to, which may be a moment old.
    pub fn with<T>(&self, look: impl FnOnce(&Q, &Q::Answer) -> T) -> Option<T> {
        let latest = self.latest.read();
        latest.as_ref().and_then(|latest| Some(look(&latest.question, latest.answer.as_ref().ok()?)))
    }

    pub fn get(&self) -> Option<Q::Answer> {
        self.with(|_, answer| answer.clone())
    }

    pub fn error(&self) -> Option<String> {
        self.latest.read().as_ref()?.answer.as_ref().err().cloned()
    }
}
