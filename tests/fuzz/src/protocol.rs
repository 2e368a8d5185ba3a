//! Holds traces and messages to what their readers rely on.

use railmask_protocol::{Composition, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::constraint;

/// What was read can be written, and reads back the same.
pub fn check_round_trip<T: Serialize + DeserializeOwned>(value: &T) {
    let written = serde_json::to_string(value).unwrap();
    let read: T = serde_json::from_str(&written).unwrap_or_else(|error| panic!("{written}\n{error}"));
    let again = serde_json::to_string(&read).unwrap();
    assert_eq!(written.parse::<Value>().unwrap(), again.parse::<Value>().unwrap());
}

/// Builds the constraint that a request was answered under, as the runner and the page do, and follows it.
pub fn rebuild(request: &Request, composition: &Composition, output: &[u8]) {
    let answer = request.constraint.as_ref().map(|source| constraint::compile(source, &request.style)).transpose();
    let Ok(Some(whole)) = answer.and_then(|answer| railmask_chat::compose(composition, answer, &request.style)) else {
        return;
    };
    if let Err(rejection) = whole.position(output).and_then(|_| whole.graph(output)) {
        assert!(rejection.offset <= output.len(), "{rejection:?}");
    }
    constraint::explore(&whole, 1, &mut crate::rng(output));
}
