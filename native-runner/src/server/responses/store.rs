//! The latest responses, for `previous_response_id` and references to their items. They are kept in memory only.

use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use serde_json::Value;

use crate::api::responses::{Context, History};
use crate::lock;

const MAX_RESPONSES: usize = 256;
const MAX_BYTES: usize = 64 << 20;

struct Stored {
    context: Context,
    /// The JSON of each output item, by its id.
    items: IndexMap<String, String>,
    json: String,
    bytes: usize,
}

/// The responses by their ids, the oldest first.
#[derive(Default)]
pub(in crate::server) struct Store(Mutex<IndexMap<String, Arc<Stored>>>);

impl Store {
    pub(super) fn insert(&self, context: Context, response: &Value) {
        let id = |object: &Value| object["id"].as_str().unwrap_or_default().to_owned();
        let items = response["output"].as_array().into_iter().flatten().map(|item| (id(item), item.to_string()));
        let (items, json): (IndexMap<_, _>, _) = (items.collect(), response.to_string());
        let bytes = context.bytes() + items.values().map(String::len).sum::<usize>() + json.len();
        let mut all = lock(&self.0);
        all.insert(id(response), Arc::new(Stored { context, items, json, bytes }));
        let mut bytes: usize = all.values().map(|stored| stored.bytes).sum();
        while bytes > MAX_BYTES || all.len() > MAX_RESPONSES {
            bytes -= all.shift_remove_index(0).map_or(bytes, |(_, oldest)| oldest.bytes);
        }
    }

    pub(super) fn json(&self, id: &str) -> Option<String> {
        Some(self.get(id)?.json.clone())
    }

    /// Returns whether there was such a response.
    pub(super) fn remove(&self, id: &str) -> bool {
        lock(&self.0).shift_remove(id).is_some()
    }

    fn get(&self, id: &str) -> Option<Arc<Stored>> {
        lock(&self.0).get(id).cloned()
    }
}

impl History for Store {
    fn response(&self, id: &str) -> Option<(Context, Vec<String>)> {
        self.get(id).map(|stored| (stored.context.clone(), stored.items.values().cloned().collect()))
    }

    fn item(&self, id: &str) -> Option<String> {
        // An item's id is its kind, the digits of its response's id, and its index.
        self.get(&format!("resp_{}", id.split('_').nth(1)?))?.items.get(id).cloned()
    }
}

#[cfg(test)]
mod tests {
    use railmask_protocol::{Message, Role};
    use serde_json::json;

    use super::*;

    #[test]
    fn the_oldest_responses_make_room() {
        let store = Store::default();
        let insert = |id: &str, bytes| {
            store.insert(
                Context { messages: vec![Message::new(Role::User, "a".repeat(bytes))], ..Context::default() },
                &json!({"id": id}),
            )
        };
        (0..=MAX_RESPONSES).for_each(|number| insert(&number.to_string(), 1));
        assert!(store.get("0").is_none() && store.get("1").is_some());
        ["first", "second"].into_iter().for_each(|id| insert(id, MAX_BYTES / 2));
        assert_eq!(Vec::from_iter(lock(&store.0).keys()), ["second"]);
    }
}
