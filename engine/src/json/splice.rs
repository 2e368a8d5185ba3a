//! Repairs a long completion after the output has left it, so that only its beginning has to be written anew.
//!
//! The known completion and a fresh one are each followed for a few bytes. Where both come to the same *sync point*,
//! the rest of the one also finishes the other.

use rustc_hash::FxHashMap;

use super::Json;
use super::state::{Arena, ArenaMark, Expect, Kind, Phase, State};
use crate::json::Store;

/// All that the future of a state between two members or items depends on.
type SyncPoint = Vec<u64>;

/// The text that replaces the beginning of a completion.
pub(crate) struct Splice {
    pub text: Vec<u8>,
    /// How many bytes of the completion it replaces.
    pub skipped: usize,
}

impl Json<'_> {
    /// Says how a completion for `state`, which begins with `known`, can still be used if `taken` is written instead.
    /// The splice is at most about as long as `known`.
    pub fn splice_completion(self, store: &mut Store, state: &State, known: &[u8], taken: &[u8]) -> Option<Splice> {
        let base = store.json.mark();
        let sync_points: FxHashMap<_, _> = store.try_out(|store| self.sync_points(store, state, known, base).collect());
        store.try_out(|store| {
            let state = self.read(store, state, taken)?;
            let mut text = self.begin_finishing(store, &state, known.len());
            let (length, skipped) = self
                .sync_points(store, &state, &text, base)
                .find_map(|(sync_point, length)| Some((length, *sync_points.get(&sync_point)?)))?;
            text.truncate(length);
            Some(Splice { text, skipped })
        })
    }

    /// Reads `text` as far as it is viable, and gives the sync points on the way, each with its offset.
    fn sync_points(
        self,
        store: &mut Store,
        state: &State,
        text: &[u8],
        base: ArenaMark,
    ) -> impl Iterator<Item = (SyncPoint, usize)> {
        let mut state = *state;
        let at_offset = move |offset: usize| {
            if offset > 0 {
                state = self.read(store, &state, &text[offset - 1..offset])?;
            }
            Some(self.sync_point(&store.json, &state, base).map(|sync_point| (sync_point, offset)))
        };
        (0..=text.len()).map_while(at_offset).flatten()
    }

    /// The sync point of `state`, if it is at one. The two completions share the arena only up to `base`, so a sync
    /// point may refer to nothing after it. Nor is there one inside an array of unique items, where the future depends
    /// on the text.
    fn sync_point(self, arena: &Arena, state: &State, base: ArenaMark) -> Option<SyncPoint> {
        let Phase::Gap { expect: expect @ (Expect::Key | Expect::Item | Expect::CommaOrEnd), kind, space } =
            state.phase
        else {
            return None;
        };
        let container = &state.container;
        let seen = container.seen.map_or(0, |set| set.number());
        (!container.in_unique && container.parent < base.containers && seen <= base.sets).then_some(())?;
        let mut sync_point = vec![expect as u64, kind as u64, container.kind as u64];
        sync_point.extend([space.state, space.length, container.parent, container.count, seen].map(u64::from));
        for frame in &arena.frames[container.frames.range()] {
            sync_point.extend([frame.shape, frame.at].map(u64::from));
            if container.kind == Kind::Object {
                let shape = &self.program.objects[frame.shape as usize];
                sync_point.extend(frame.progress(shape, &arena.words, container.count).words);
            }
        }
        Some(sync_point)
    }
}
