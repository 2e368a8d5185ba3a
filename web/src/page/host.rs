//! The browser: what `host/` offers in TypeScript, and short forms of a few web interfaces.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use js_sys::Promise;
use leptos::prelude::{TimeoutHandle, document, set_timeout, set_timeout_with_handle, window};
use railmask_web::address::View;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, HtmlElement, Response, Storage, Worker};

#[wasm_bindgen(js_namespace = host)]
extern "C" {
    #[derive(Clone)]
    pub type Editor;
    #[wasm_bindgen(constructor)]
    pub fn new(parent: &HtmlElement, on_edit: &JsValue) -> Editor;
    #[wasm_bindgen(method)]
    pub fn show(this: &Editor, name: &str, kind: &str, text: &str);
    #[wasm_bindgen(method)]
    pub fn underline(this: &Editor, diagnostics: &str);
    #[wasm_bindgen(method)]
    pub fn tint(this: &Editor, spans: &str);
    #[wasm_bindgen(method)]
    pub fn highlight(this: &Editor, spans: &str);
    #[wasm_bindgen(method)]
    pub fn reveal(this: &Editor, offset: usize);

    pub fn recall(key: &str) -> Promise;
    pub fn keep(key: &str, value: JsValue) -> Promise;

    #[wasm_bindgen(js_name = encodeLink)]
    pub fn encode_link(text: &str) -> Promise;
    #[wasm_bindgen(js_name = decodeLink)]
    pub fn decode_link(payload: &str) -> Promise;

    #[wasm_bindgen(catch, js_name = startWorker)]
    pub fn start_worker(module: JsValue) -> Result<Worker, JsValue>;

    #[wasm_bindgen(js_name = scrollTo)]
    pub fn scroll_to(selector: &str, take_focus: bool);
    #[wasm_bindgen(js_name = moveFocus)]
    pub fn move_focus(by: isize);

    pub fn download(name: &str, media_type: &str, text: &str);
    fn request(path: &str, key: Option<&str>, timeout_ms: u32) -> Promise;
    fn unpack(file: &Blob) -> Promise;
    fn receive(response: &Response, size: usize, progress: &JsValue) -> Promise;
}

/// The functions of `host/documents.ts`.
pub mod documents {
    use js_sys::Promise;
    use wasm_bindgen::prelude::*;

    #[wasm_bindgen(js_namespace = ["host", "documents"])]
    extern "C" {
        pub fn resume() -> Promise;
        #[wasm_bindgen(js_name = comeBack)]
        pub fn come_back() -> Promise;
        pub fn open(key: &str) -> Promise;
        pub fn create(name: &str, is_work: bool) -> String;
        pub fn save(desk: &str, inputs: &str, paths: Option<String>) -> Promise;
        pub fn list() -> Promise;
        pub fn rename(key: &str, name: &str) -> Promise;
        pub fn duplicate(key: &str) -> Promise;
        pub fn remove(key: &str) -> Promise;
        pub fn restore() -> Promise;
    }
}

/// The functions of `host/model.ts`.
pub mod model {
    use wasm_bindgen::prelude::*;

    #[wasm_bindgen(js_namespace = ["host", "model"])]
    extern "C" {
        pub fn attach(receive: JsValue, close: JsValue, fail: JsValue, resumes: bool);
        pub fn open();
        pub fn offer(file: &web_sys::File);
        pub fn send(text: &str);
        pub fn file() -> Option<web_sys::Blob>;
        #[wasm_bindgen(js_name = keepSite)]
        pub fn keep_site();
    }
}

/// What a promise gives, or what its exception says.
pub async fn outcome(promise: Promise) -> Result<JsValue, String> {
    JsFuture::from(promise).await.map_err(describe)
}

/// The same for a promise of a text.
pub async fn text(promise: Promise) -> Result<String, String> {
    Ok(outcome(promise).await?.as_string().unwrap_or_default())
}

/// What a JavaScript exception says.
pub fn describe(error: JsValue) -> String {
    js_sys::Reflect::get(&error, &"message".into()).ok().and_then(|message| message.as_string()).unwrap_or_default()
}

/// Fetches a path relative to the page, so that the page works under any prefix.
pub async fn fetch(path: &str, key: Option<&str>) -> Result<Response, String> {
    Ok(outcome(request(path, key, 0)).await?.unchecked_into())
}

/// Whether the server answers at all within this time.
pub async fn answers(path: &str, timeout: Duration) -> bool {
    outcome(request(path, None, timeout.as_millis() as u32)).await.is_ok()
}

pub async fn text_of(response: Response) -> Result<String, String> {
    text(response.text().map_err(describe)?).await
}

async fn fetch_ok(path: &str, key: Option<&str>) -> Result<Response, String> {
    let response = fetch(path, key).await?;
    if response.ok() { Ok(response) } else { Err(format!("the server answered {}", response.status())) }
}

/// The text of a successful reply.
pub async fn fetch_text(path: &str) -> Result<String, String> {
    text_of(fetch_ok(path, None).await?).await
}

/// A large file, unpacked. `progress` gets the share of its `size` that has arrived; 0 leaves the size to the server.
pub async fn fetch_file(
    path: &str,
    size: usize,
    key: Option<String>,
    progress: impl Fn(f32) + 'static,
) -> Result<Blob, String> {
    let progress = Closure::<dyn Fn(f32)>::new(progress);
    let response = fetch_ok(path, key.as_deref()).await?;
    outcome(receive(&response, size, progress.as_ref())).await.map(JsCast::unchecked_into)
}

/// The file itself, unless it is gzipped.
pub async fn unpacked(file: Blob) -> Result<Blob, String> {
    outcome(unpack(&file)).await.map(JsCast::unchecked_into)
}

pub async fn bytes_of(blob: &Blob) -> Result<Vec<u8>, String> {
    Ok(js_sys::Uint8Array::new(&outcome(blob.array_buffer()).await?).to_vec())
}

pub async fn sleep(duration: Duration) {
    let wait = js_sys::Promise::new(&mut |wake, _| set_timeout(move || drop(wake.call0(&JsValue::NULL)), duration));
    let _ = JsFuture::from(wait).await;
}

/// Whether the text reached the clipboard, which a page that came over plain HTTP from another machine does not have.
pub async fn copy(text: &str) -> bool {
    window().is_secure_context() && JsFuture::from(window().navigator().clipboard().write_text(text)).await.is_ok()
}

/// The page's address without its query and its fragment.
pub fn address() -> String {
    let href = window().location().href().unwrap_or_default();
    href.split(['?', '#']).next().unwrap_or_default().to_owned()
}

pub fn fragment() -> String {
    window().location().hash().unwrap_or_default()
}

/// Changes the address in place, with no event and no entry in the history.
pub fn rewrite_address(view: View, fragment: &str) {
    let address = format!("{}{}{fragment}", address(), view.query());
    let _ = window().history().and_then(|history| history.replace_state_with_url(&JsValue::NULL, "", Some(&address)));
}

/// Sets or removes an attribute of the root element, for the style sheet to see.
pub fn mark_page(name: &str, value: Option<&str>) {
    let _ = document().document_element().map(|root| match value {
        Some(value) => root.set_attribute(name, value),
        None => root.remove_attribute(name),
    });
}

/// A small setting that all tabs share. A browser may refuse to keep it.
pub fn local(key: &str) -> Option<String> {
    window().local_storage().ok()??.get_item(key).ok()?
}

pub fn set_local(key: &str, value: &str) {
    window().local_storage().ok().flatten().map(|storage| storage.set_item(key, value));
}

/// The storage of this tab alone, which outlasts a reload. A browser may refuse it.
pub fn tab_storage() -> Option<Storage> {
    window().session_storage().ok()?
}

pub fn random_seed() -> u32 {
    (js_sys::Math::random() * 1e6) as u32
}

/// Does a job once the calls for it have stopped for a moment.
#[derive(Clone)]
pub struct Debounced {
    job: Rc<dyn Fn()>,
    timer: Rc<Cell<Option<TimeoutHandle>>>,
}

impl Debounced {
    const DELAY: Duration = Duration::from_millis(400);

    pub fn new(job: impl Fn() + 'static) -> Self {
        Self { job: Rc::new(job), timer: Rc::default() }
    }

    pub fn call(&self) {
        let this = self.clone();
        if let Some(earlier) = self.timer.replace(set_timeout_with_handle(move || this.flush(), Self::DELAY).ok()) {
            earlier.clear();
        }
    }

    /// Does the job now, if it is due at all.
    pub fn flush(&self) {
        if let Some(timer) = self.timer.take() {
            timer.clear();
            (self.job)();
        }
    }
}
