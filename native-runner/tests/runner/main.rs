//! Decoding, the server and `generate`: with the default model, with tiny generated GGUFs, and with scripted logits.

mod access;
mod batching;
mod bulk;
mod chat;
mod checkpoints;
mod confidence;
mod cuts;
mod drafts;
mod eval;
mod faults;
mod formats;
mod four_failures;
mod generate;
mod http;
mod particles;
mod prompts;
mod protocols;
mod repairs;
mod request_fields;
mod sampling;
#[path = "../../../tests/support/scripted_model.rs"]
mod scripted_model;
mod slow_guides;
mod soak;
mod support;
mod templates;
#[cfg(unix)]
mod version_1;
mod websocket;
