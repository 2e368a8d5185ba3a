//! The browser: what `host/` offers in TypeScript, and short forms of a few web interfaces.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use leptos::prelude::{TimeoutHandle, document, set_timeout, set_timeout_with_handle, window};
use railmask_web::address::View;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    Blob, BlobPropertyBag, HtmlElement, Request, Response, ScrollIntoViewOptions, ScrollLogicalPosition, Url, Worker,
};

#[wasm_bindgen(js_namespace = host)]
extern "C" {
    #[derive(Clone)]
    pub type Editor;
    #[wasm_bindgen(constructor)]
    pub fn new(parent: &HtmlElement, on_edit: &JsValue) -> Editor;
    #[wasm_bindgen(method)]
    pub fn show(this: &Editor, kind: &str, text: &str);
    #[wasm_bindgen(method)]
    pub fn underline(this: &Editor, diagnostics: JsValue);
    #[wasm_bindgen(method)]
    pub fn tint(this: &Editor, spans: JsValue);
    #[wasm_bindgen(method)]
    pub fn highlight(this: &Editor, spans: JsValue);
    #[wasm_bindgen(method)]
    pub fn reveal(this: &Editor, offset: usize);

    #[wasm_bindgen(catch)]
    pub async fn recall(key: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch)]
    pub async fn keep(key: &str, value: JsValue) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(catch, js_name = startWorker)]
    pub fn start_worker(module: JsValue) -> Result<Worker, JsValue>;

    #[wasm_bindgen(catch)]
    async fn unpack(file: &Blob) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch)]
    async fn receive(response: &Response, size: usize, progress: &JsValue) -> Result<JsValue, JsValue>;
}

/// What a JavaScript exception says.
pub fn describe(error: JsValue) -> String {
    js_sys::Reflect::get(&error, &"message".into()).ok().and_then(|message| message.as_string()).unwrap_or_default()
}

/// Fetches a path relative to the page, so that the page works under any prefix.
pub async fn fetch(path: &str, key: Option<&str>) -> Result<Response, String> {
    let request = Request::new_with_str(path.trim_start_matches('/')).map_err(describe)?;
    if let Some(key) = key {
        request.headers().set("Authorization", &format!("Bearer {key}")).map_err(describe)?;
    }
    Ok(JsFuture::from(window().fetch_with_request(&request)).await.map_err(describe)?.unchecked_into())
}

pub async fn text_of(response: Response) -> Result<String, String> {
    Ok(JsFuture::from(response.text().map_err(describe)?).await.map_err(describe)?.as_string().unwrap_or_default())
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
    receive(&response, size, progress.as_ref()).await.map(JsCast::unchecked_into).map_err(describe)
}

/// The file itself, unless it is gzipped.
pub async fn unpacked(file: Blob) -> Result<Blob, String> {
    unpack(&file).await.map(JsCast::unchecked_into).map_err(describe)
}

pub async fn bytes_of(blob: &Blob) -> Result<Vec<u8>, String> {
    Ok(js_sys::Uint8Array::new(&JsFuture::from(blob.array_buffer()).await.map_err(describe)?).to_vec())
}

pub async fn sleep(duration: Duration) {
    let wait = js_sys::Promise::new(&mut |wake, _| set_timeout(move || drop(wake.call0(&JsValue::NULL)), duration));
    let _ = JsFuture::from(wait).await;
}

/// Offers a text as a file to save.
pub fn download(name: &str, media_type: &str, text: &str) {
    let offer = || -> Result<(), JsValue> {
        let options = BlobPropertyBag::new();
        options.set_type(media_type);
        let blob = Blob::new_with_str_sequence_and_options(&js_sys::Array::of1(&text.into()), &options)?;
        let url = Url::create_object_url_with_blob(&blob)?;
        let link: HtmlElement = document().create_element("a")?.unchecked_into();
        link.set_attribute("href", &url)?;
        link.set_attribute("download", name)?;
        link.click();
        set_timeout(move || drop(Url::revoke_object_url(&url)), Duration::from_secs(60));
        Ok(())
    };
    offer().expect_throw("a link can be made");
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

/// Scrolls as little as brings an element into view.
pub fn scroll_to(selector: &str) {
    if let Ok(Some(element)) = document().query_selector(selector) {
        let options = ScrollIntoViewOptions::new();
        options.set_block(ScrollLogicalPosition::Nearest);
        element.scroll_into_view_with_scroll_into_view_options(&options);
    }
}

/// A small setting that all tabs share. A browser may refuse to keep it.
pub fn local(key: &str) -> Option<String> {
    window().local_storage().ok()??.get_item(key).ok()?
}

pub fn set_local(key: &str, value: &str) {
    window().local_storage().ok().flatten().map(|storage| storage.set_item(key, value));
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
