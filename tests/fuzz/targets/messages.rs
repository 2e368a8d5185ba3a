//! Any text as a websocket message, in either direction.
#![no_main]

use railmask_fuzz::protocol::{check_round_trip, rebuild};
use railmask_protocol::{ClientMessage, Composition, ServerMessage};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(message) = serde_json::from_str::<ClientMessage>(text) {
        check_round_trip(&message);
        if let ClientMessage::Start { request, .. } | ClientMessage::Replay { request, .. } = message {
            rebuild(&request, &Composition::default(), b"");
        }
    }
    if let Ok(message) = serde_json::from_str::<ServerMessage>(text) {
        check_round_trip(&message);
    }
});
