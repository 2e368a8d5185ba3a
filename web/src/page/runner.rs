//! The connection to the runner that served the page or, if none did, to the one that the page runs in a worker.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use leptos::prelude::*;
use railmask_protocol::{
    self as protocol, ClientMessage, HEALTH_PATH, Health, ModelInfo, PROTOCOL, RECENT_PATH, RecentRequest,
    ServerMessage, WEBSOCKET_PATH,
};
use railmask_web::address::View;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{MessageEvent, Url, WebSocket};

use crate::app::App;
use crate::vocabulary::Supply;
use crate::{host, runs};

const KEY_ITEM: &str = "railmask.key";
const RETRY: Duration = Duration::from_secs(1);
/// A runner that has said nothing for this long is asked whether it is there, and has as long again to answer.
const SILENCE: Duration = Duration::from_secs(3);
/// Messages wait this long for others, so that the page is drawn once for them all and keeps up with any model.
const GATHERING: Duration = Duration::from_millis(16);
/// The page's own model needs the same cores as the drawing, so the page is drawn less often.
const OWN_MODEL_GATHERING: Duration = Duration::from_millis(125);

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Runner {
    #[default]
    Unknown,
    /// A plain file server served the page, and it runs no model.
    Absent,
    LoadingModel,
    NeedsKey {
        wrong: bool,
    },
    Connected(ModelInfo),
    /// It does not answer. The page keeps trying.
    Lost,
}

impl Runner {
    pub fn model(&self) -> Option<&ModelInfo> {
        match self {
            Self::Connected(model) => Some(model),
            _ => None,
        }
    }
}

thread_local! {
    static SOCKET: RefCell<Option<WebSocket>> = const { RefCell::new(None) };
    static INBOX: RefCell<Vec<ServerMessage>> = const { RefCell::new(Vec::new()) };
    static HAS_SPOKEN: Cell<bool> = const { Cell::new(false) };
    static KEY: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The API key. It lasts as long as the tab, and is never part of a link or a trace.
pub fn key() -> Option<String> {
    KEY.with_borrow(Clone::clone).or_else(|| host::tab_storage()?.get_item(KEY_ITEM).ok()?)
}

pub fn set_key(key: &str) {
    KEY.set(Some(key.into()));
    if let Some(storage) = host::tab_storage() {
        let _ = storage.set_item(KEY_ITEM, key);
    }
}

/// A message to a socket that has closed is lost, and its run ends with the connection.
pub fn send(message: &ClientMessage) {
    let text = serde_json::to_string(message).unwrap_or_default();
    SOCKET.with_borrow(|socket| match socket {
        Some(socket) => drop(socket.send_with_str(&text)),
        None => host::model::send(&text),
    });
}

pub async fn recent_requests() -> Result<Vec<RecentRequest>, String> {
    let response = host::fetch(RECENT_PATH, key().as_deref()).await?;
    if response.status() == 403 {
        return Err("this runner does not list its requests; the link on a reply may still open one".into());
    }
    serde_json::from_str(&host::text_of(response).await?).map_err(|error| error.to_string())
}

/// Connects, and connects again whenever the runner has gone.
pub async fn keep_connected(app: App) {
    leptos::task::spawn_local(watch_for_silence(app));
    loop {
        let state = attempt(app).await;
        if *app.runner.read() != state {
            app.runner.set(state.clone());
        }
        match state {
            Runner::Absent => return use_own_model(app),
            Runner::NeedsKey { .. } => {
                let tried = key();
                while key() == tried {
                    host::sleep(RETRY / 5).await;
                }
            }
            _ => host::sleep(RETRY).await,
        }
    }
}

fn use_own_model(app: App) {
    app.is_standalone.set(true);
    if app.catalogue.read().exported {
        host::model::keep_site();
    }
    let function = |call: Box<dyn Fn(JsValue)>| Closure::wrap(call).into_js_value();
    let close = move |is_loading: JsValue| {
        end_runs(app);
        app.runner_vocabulary.set(None);
        app.runner.set(if is_loading.is_truthy() { Runner::LoadingModel } else { Runner::Absent });
    };
    host::model::attach(
        function(Box::new(move |text| receive(app, &text))),
        function(Box::new(close)),
        function(Box::new(move |message| app.fail(message.as_string().unwrap_or_default()))),
        app.view.get() != View::Embed,
    );
}

/// A websocket stays open while the process at its other end is frozen.
async fn watch_for_silence(app: App) {
    loop {
        host::sleep(SILENCE).await;
        if app.is_standalone.get() {
            return;
        }
        let is_connected = app.runner.read().model().is_some();
        let is_silent = is_connected && !HAS_SPOKEN.take() && !host::answers(HEALTH_PATH, SILENCE).await;
        if is_silent != app.is_silent.get() {
            app.is_silent.set(is_silent);
        }
    }
}

/// Returns when there is no connection, or no longer one.
async fn attempt(app: App) -> Runner {
    if app.catalogue.read().exported {
        return Runner::Absent;
    }
    let Ok(response) = host::fetch(HEALTH_PATH, None).await else { return Runner::Lost };
    let Ok(health) = serde_json::from_str::<Health>(&host::text_of(response).await.unwrap_or_default()) else {
        return if *app.runner.read() == Runner::Unknown { Runner::Absent } else { Runner::Lost };
    };
    if health.model.is_none() {
        return Runner::LoadingModel;
    }
    let key = key().filter(|_| health.key_required);
    // A websocket does not say why it was refused, so the key is tried on a route first.
    if health.key_required
        && (key.is_none()
            || host::fetch(RECENT_PATH, key.as_deref()).await.ok().is_none_or(|reply| reply.status() == 401))
    {
        return Runner::NeedsKey { wrong: key.is_some() };
    }
    if let Ok(socket) = open(app, key.as_deref()) {
        let closed = js_sys::Promise::new(&mut |closed, _| socket.set_onclose(Some(&closed)));
        SOCKET.set(Some(socket));
        let _ = JsFuture::from(closed).await;
        SOCKET.set(None);
    }
    end_runs(app);
    Runner::Lost
}

fn end_runs(app: App) {
    deliver(app);
    for run in app.runs.get() {
        runs::finish(app, run, None);
    }
}

fn open(app: App, key: Option<&str>) -> Result<WebSocket, JsValue> {
    let url = Url::new_with_base(WEBSOCKET_PATH.trim_start_matches('/'), &host::address())?;
    url.set_protocol(&url.protocol().replace("http", "ws"));
    let protocols = [PROTOCOL.to_owned()].into_iter().chain(key.map(protocol::key_protocol));
    let socket =
        WebSocket::new_with_str_sequence(&url.href(), &protocols.map(JsValue::from).collect::<js_sys::Array>())?;
    let on_message = Closure::<dyn Fn(MessageEvent)>::new(move |event: MessageEvent| receive(app, &event.data()));
    socket.set_onmessage(Some(on_message.into_js_value().unchecked_ref()));
    Ok(socket)
}

fn receive(app: App, text: &JsValue) {
    HAS_SPOKEN.set(true);
    match serde_json::from_str(&text.as_string().unwrap_or_default()) {
        Ok(ServerMessage::Hello { model, launch, .. }) => {
            app.runner_vocabulary.set(Some(Supply::Runner(model.clone())));
            app.runner.set(Runner::Connected(model));
            app.launch.set(launch);
        }
        Ok(message) => INBOX.with_borrow_mut(|inbox| {
            if inbox.is_empty() {
                set_timeout(
                    move || deliver(app),
                    if app.is_standalone.get() { OWN_MODEL_GATHERING } else { GATHERING },
                );
            }
            inbox.push(message);
        }),
        Err(error) => app.fail(format!("The runner sent something that this page cannot read ({error}). Reload it.")),
    }
}

fn deliver(app: App) {
    INBOX.take().into_iter().for_each(|message| runs::receive(app, message));
}
