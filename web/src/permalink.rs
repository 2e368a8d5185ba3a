//! The state of the page in a link's fragment, which no server sees: `#v1=`, then JSON, compressed with zlib (whose
//! checksum tells a damaged link) and written in URL-safe base64.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use railmask_protocol::{Header, ModelInfo, Trace};
use serde::{Deserialize, Serialize};

use crate::paths::by_hand;
use crate::setup::Setup;

/// What a permalink's fragment starts with.
pub const PREFIX: &str = "#v1=";

/// Longer links are cut by chat and mail programs, so beyond this the probabilities are left out.
const COMFORTABLE_LENGTH: usize = 32_000;
const LARGEST_STATE: usize = 32 << 20;

/// What a link holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shared {
    pub setup: Setup,
    /// The selected path.
    pub trace: Option<Trace>,
    /// The selected step.
    pub step: usize,
}

impl Shared {
    /// The fragment, and whether it holds everything.
    pub fn to_fragment(mut self) -> (String, bool) {
        let whole = self.encode();
        let too_long = whole.len() > COMFORTABLE_LENGTH;
        let Some(trace) = self.trace.take_if(|trace| too_long && trace.steps.iter().any(|step| step.odds.is_some()))
        else {
            return (whole, true);
        };
        let Header { model, request, composition, .. } = trace.header;
        let model =
            ModelInfo { vocabulary_hash: model.vocabulary_hash, end_tokens: model.end_tokens, ..ModelInfo::default() };
        let steps = trace.steps.into_iter().map(|step| by_hand(step.token)).collect();
        self.trace = Some(Trace { steps, ..Trace::new(Header { model, request, composition, ..Header::default() }) });
        (self.encode(), false)
    }

    /// Reads what follows [`PREFIX`].
    pub fn from_payload(payload: &str) -> Result<Self, String> {
        let damaged = || "This link is damaged: it may have been cut short when it was copied.".to_owned();
        let compressed = URL_SAFE_NO_PAD.decode(payload).map_err(|_| damaged())?;
        let json = decompress_to_vec_zlib_with_limit(&compressed, LARGEST_STATE).map_err(|_| damaged())?;
        serde_json::from_str(str::from_utf8(&json).map_err(|_| damaged())?)
            .map_err(|error| format!("This link is damaged, or a newer Railmask made it: {error}."))
    }

    fn encode(&self) -> String {
        let json = serde_json::to_string(self).unwrap_or_default();
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(compress_to_vec_zlib(json.as_bytes(), 9)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::paths::tests::recorded;

    fn shared(steps: u32) -> Shared {
        let steps: Vec<_> = (0..steps).map(|step| ("é", (step as f32).sin().abs())).collect();
        Shared { trace: Some(recorded(&steps).trace), step: 1, ..Shared::default() }
    }

    #[test]
    fn a_link_is_read_whole_or_not_at_all() {
        let (fragment, whole) = shared(3).to_fragment();
        let payload = &fragment[PREFIX.len()..];
        assert!(whole);
        assert_eq!(Shared::from_payload(payload), Ok(shared(3)));
        assert!((0..payload.len()).all(|cut| Shared::from_payload(&payload[..cut]).is_err()));
    }

    #[test]
    fn a_long_path_keeps_its_tokens_and_drops_its_probabilities() {
        let (fragment, whole) = shared(10_000).to_fragment();
        let steps = Shared::from_payload(&fragment[PREFIX.len()..]).unwrap().trace.unwrap().steps;
        assert!(!whole && fragment.len() < COMFORTABLE_LENGTH);
        assert!(steps.len() == 10_000 && steps.iter().all(|step| step.odds.is_none()));
    }
}
