//! Finds a short way from a state back onto a long ending that is known, so that only its beginning is written anew.
//!
//! The known ending and a fresh one are each followed for a few bytes. Where both come to the same *junction*, the rest
//! of the one also finishes the other.

use rustc_hash::FxHashMap;

use super::Json;
use super::state::{Arena, ArenaMark, Expect, Kind, Phase, State};
use crate::json::Store;

/// All that the future of a state between two members or items depends on.
type Junction = Vec<u64>;

/// What takes the place of the beginning of an ending.
pub(crate) struct Bypass {
    pub text: Vec<u8>,
    /// How many bytes of the ending it replaces.
    pub skipped: usize,
}

impl Json<'_> {
    /// `known` is the beginning of an ending for `state`. Says how that ending can still be used if `taken` is written
    /// instead, with a bypass of about the length of `known` at most.
    pub fn rejoin(self, store: &mut Store, state: &State, known: &[u8], taken: &[u8]) -> Option<Bypass> {
        let base = store.json.mark();
        let junctions: FxHashMap<_, _> = store.try_out(|store| self.junctions(store, state, known, base).collect());
        store.try_out(|store| {
            let state = self.read(store, state, taken)?;
            let mut text = self.begin_finishing(store, &state, known.len());
            let (length, skipped) = self
                .junctions(store, &state, &text, base)
                .find_map(|(junction, length)| Some((length, *junctions.get(&junction)?)))?;
            text.truncate(length);
            Some(Bypass { text, skipped })
        })
    }

    /// Reads `text` as far as it is viable, and gives the junctions on the way, each with its offset.
    fn junctions(
        self,
        store: &mut Store,
        state: &State,
        text: &[u8],
        base: ArenaMark,
    ) -> impl Iterator<Item = (Junction, usize)> {
        let mut state = *state;
        let at_offset = move |offset: usize| {
            if offset > 0 {
                state = self.read(store, &state, &text[offset - 1..offset])?;
            }
            Some(self.junction(&store.json, &state, base).map(|junction| (junction, offset)))
        };
        (0..=text.len()).map_while(at_offset).flatten()
    }

    /// The two ways share the arena only up to `base`, so a junction may refer to nothing after it. Nor is there one
    /// inside an array of unique items, where the future depends on the text.
    fn junction(self, arena: &Arena, state: &State, base: ArenaMark) -> Option<Junction> {
        let Phase::Gap { expect: expect @ (Expect::Key | Expect::Item | Expect::CommaOrEnd), kind, space } =
            state.phase
        else {
            return None;
        };
        let container = &state.container;
        let seen = container.seen.map_or(0, |set| set.number());
        (!container.in_unique && container.parent < base.containers && seen <= base.sets).then_some(())?;
        let mut junction = vec![expect as u64, kind as u64, container.kind as u64];
        junction.extend([space.state, space.length, container.parent, container.count, seen].map(u64::from));
        for frame in &arena.frames[container.frames.range()] {
            junction.extend([frame.shape, frame.at].map(u64::from));
            if container.kind == Kind::Object {
                let shape = &self.program.objects[frame.shape as usize];
                junction.extend(frame.progress(shape, &arena.words, container.count).words);
            }
        }
        Some(junction)
    }
}
