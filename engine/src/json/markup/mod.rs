//! The machine that reads an object in a [`Markup`], such as `<parameter=city>Oslo</parameter>`, under a schema.
//!
//! It is a transducer in front of the JSON machine, which therefore still decides all that the schema says. A delimiter
//! is a *move* (`table`): it gives the JSON machine the punctuation that it stands for as soon as its first byte comes,
//! so a delimiter that is begun can always be finished. Between delimiters, the bytes of a key or a value are passed on.
//!
//! A state is a set of threads, since `<` may go on with a string or begin its end, and `12` may be a number or a
//! string. The schema is compiled without the strings that hold a terminator, so no thread is a dead end.

mod finish;
mod scan;
mod step;
mod table;

use std::sync::Arc;

pub(crate) use step::Run;
use table::{Piece, Table};

use super::JsonMachine;
use super::gaps::GapKind;
use super::program::Program;
use super::state::{Kind, Phase};
use crate::automata::alphabet::Alphabet;
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState, plainest_first};
use crate::automata::names::Names;
use crate::automata::text::TextLexeme;
use crate::source::CompileInput;
use crate::source::markup::Markup;
use crate::util::context::CompileContext;
use crate::util::memo::Identity;
use crate::util::span::Span;
use crate::{Spelling, Whitespace};

/// Where a member's end repeats its key: the most characters of a key that the schema does not name.
pub(crate) const MAX_REPEATED_KEY: u32 = 64;

#[derive(Clone, Debug)]
pub(crate) struct MarkupMachine {
    pub json: JsonMachine,
    /// What it was compiled from, for a vocabulary that lacks some of its characters.
    pub input: Arc<CompileInput>,
    table: Arc<Table>,
    gap: TextLexeme,
    /// The automaton of a string that its schema says nothing of.
    free_strings: Option<Identity>,
}

/// The threads that are still open, in [`Arena::threads`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct State(Span);

/// One way to read the text so far.
#[derive(Clone, Copy, Debug)]
struct Thread {
    json: super::State,
    /// As much of its JSON text as the JSON machine may read again, in [`Arena::bytes`].
    text: Span,
    /// The length of [`Arena::log`] just after its last byte of JSON.
    logged: u32,
    /// Where ends repeat keys: those of the open members, each after a zero, in [`Arena::bytes`].
    keys: Span,
    /// The rest of the delimiter that is being read.
    piece: Piece,
    /// How far a gap or a key in that delimiter has been read.
    within: LengthBoundedState,
    /// Whether the string that is open ends with a line break, which needs another after it to count.
    is_after_break: bool,
    /// Whether the string that is open began with a single quote.
    is_single_quoted: bool,
}

/// The memory that states point into.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arena {
    threads: Vec<Thread>,
    bytes: Vec<u8>,
    /// Takes the place of the output's text while the JSON machine reads for a thread.
    scratch: Vec<u8>,
    /// Only for an explanation or a reader: all the JSON that threads have read, each byte with the [`Thread::logged`] before it.
    pub log: Option<Vec<(u8, u32)>>,
    /// Whether each thread's log has to stay a valid reading, so that threads are dropped but never merged.
    pub keeps_readings: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ArenaMark([u32; 2]);

impl Arena {
    #[inline]
    pub fn mark(&self) -> ArenaMark {
        ArenaMark([self.threads.len() as u32, self.bytes.len() as u32])
    }

    #[inline]
    pub fn truncate(&mut self, ArenaMark([threads, bytes]): ArenaMark) {
        self.threads.truncate(threads as usize);
        self.bytes.truncate(bytes as usize);
    }

    fn threads(&self, state: &State) -> &[Thread] {
        &self.threads[state.0.range()]
    }

    /// The bytes of `span` and then `more`.
    fn extended(&mut self, mut span: Span, more: &[u8]) -> Span {
        if span.end as usize != self.bytes.len() {
            let start = self.bytes.len() as u32;
            self.bytes.extend_from_within(span.range());
            span.start = start;
        }
        self.bytes.extend(more);
        Span { end: self.bytes.len() as u32, ..span }
    }

    /// The innermost key of a thread whose ends repeat their keys.
    fn key(&self, thread: &Thread) -> &[u8] {
        self.bytes[thread.keys.range()].rsplit(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// Appends the JSON that is certain in `state`, from the place `given` in the log on. Returns the place after it.
    pub fn certain_json(&self, state: &State, given: u32, json: &mut Vec<u8>) -> u32 {
        let [thread] = self.threads(state) else { return given };
        json.extend(self.logged(thread, given));
        thread.logged
    }

    /// The JSON that a thread has read since the place `since`, if there is a log.
    fn logged(&self, thread: &Thread, since: u32) -> Vec<u8> {
        let entry = |end: u32| self.log.as_ref().filter(|_| end > since)?.get(end as usize - 1);
        let mut json = Vec::from_iter(std::iter::successors(entry(thread.logged), |last| entry(last.1)).map(|it| it.0));
        json.reverse();
        json
    }

    /// The JSON machine's states that are between two delimiters.
    pub fn json_states(&self, state: &State) -> impl Iterator<Item = &super::State> {
        self.threads(state).iter().filter(|thread| thread.piece == Piece::NONE).map(|thread| &thread.json)
    }
}

impl MarkupMachine {
    /// `json` must have only the strings and keys that `markup` can hold. The error says why it cannot be written so.
    pub fn new(
        cx: &CompileContext<'_>,
        json: JsonMachine,
        markup: &Markup,
        input: Arc<CompileInput>,
        free_strings: Option<Identity>,
    ) -> Result<Self, &'static str> {
        if json.program.nodes[Program::ROOT as usize].objects.is_empty() {
            return Err("this style writes an object, and the schema allows none");
        }
        if markup.delimiters().hides_containers() && has_unique_items_of_several_types(&json.program) {
            return Err(
                "this style does not show a value's type, so it cannot tell unique items of several types apart",
            );
        }
        let table = cx.cached(("markup", markup), || Ok::<_, &str>(Arc::new(Table::new(markup))))?;
        // Models put each tag on a line of its own, however they write JSON.
        let is_tight = matches!(input.style.whitespace, Whitespace::Compact | Whitespace::Spaced);
        let lines = (is_tight && markup.delimiters().separator.is_empty())
            .then(|| TextLexeme::from_regex(cx, "\n?", Spelling::Any));
        let gap =
            lines.and_then(|lines| cx.or_abort(lines)).unwrap_or_else(|| json.gaps.get(GapKind::Elsewhere).clone());
        Ok(Self { json, input, table, gap, free_strings })
    }

    /// Whether endings can be written in this alphabet, where no escape stands for a character that it lacks.
    pub fn can_be_spelt(&self, alphabet: &Alphabet) -> bool {
        let spells_names = |names: &Names| {
            (0..names.len()).all(|rank| names.name(rank).chars().all(|char| alphabet.spells(char.into())))
        };
        let spells = |LengthBoundedDfa { dfa, .. }: &LengthBoundedDfa| {
            let is_spelt = |(lo, hi)| plainest_first(lo, hi).next().is_some_and(|char| alphabet.spells(char));
            !dfa.is_lazy() && dfa.ranges().all(is_spelt)
        };
        let Program { nodes, objects, .. } = &*self.json.program;
        let mut strings = nodes.iter().filter_map(|node| node.strings.as_deref());
        alphabet.texts().as_ref().is_some_and(|texts| texts.is_any())
            || (strings.all(|it| spells_names(&it.names) && it.automata.iter().all(spells))
                && objects.iter().all(|it| spells_names(&it.names) && it.automata.iter().all(|it| spells(&it.0))))
    }

    /// This machine for a vocabulary in whose alphabet it [can be spelt](Self::can_be_spelt).
    pub fn bind(&self, cx: &CompileContext<'_>, alphabet: &Arc<Alphabet>) -> Result<Self, String> {
        let gap = self.gap.restricted(cx, alphabet)?.filter(|_| self.table.can_be_spelt(alphabet));
        let gap = gap.ok_or("it has no tokens for the delimiters of the arguments")?;
        Ok(Self { json: self.json.bind(cx, alphabet)?, gap, ..self.clone() })
    }

    /// Whether the innermost container or string of `state` is written in the markup, and not as JSON.
    fn is_in_markup(&self, state: &super::State) -> bool {
        let is_json_string = self.table.has_json_strings && matches!(state.phase, Phase::String(it) if !it.is_key);
        (self.table.is_nested || state.container.depth <= 1) && !is_json_string
    }

    /// The moves that a thread can make between two delimiters.
    fn moves(&self, Thread { json: state, is_single_quoted, .. }: &Thread) -> &table::Moves {
        let (table, is_later) = (&*self.table, usize::from(state.is_after_value()));
        match (state.phase, state.container.kind) {
            (Phase::String(string), _) if *is_single_quoted && string.decoder == Decoder::Idle => {
                &table.in_single_quotes
            }
            (Phase::Gap { .. }, _) if !self.is_in_markup(state) => &table.in_json,
            _ if !self.is_in_markup(state) => &table.none,
            (Phase::String(string), _) if string.is_key => &table.after_key,
            (Phase::String(_), _) => &table.after_string,
            (Phase::Number(_), _) => &table.after_number,
            (Phase::Gap { .. }, Kind::Array) => &table.in_array[is_later],
            (Phase::Gap { .. }, _) if state.container.depth > 1 => &table.in_object[is_later],
            (Phase::Gap { .. }, _) => &table.in_whole[is_later],
            (Phase::Literal { .. } | Phase::Done, _) => &table.none,
        }
    }
}

/// Whether a value in some array of unique items can be a string or something else, or an array or an object.
fn has_unique_items_of_several_types(program: &Program) -> bool {
    let unique = program.arrays.iter().filter(|array| array.unique || array.repeats);
    let mut pending = Vec::from_iter(unique.flat_map(|array| &array.cases));
    let mut seen = vec![false; program.nodes.len()];
    while let Some(&id) = pending.pop() {
        let node = &program.nodes[id as usize];
        if std::mem::replace(&mut seen[id as usize], true) {
            continue;
        }
        if (node.strings.is_some() && node.first.len() > 1) || (!node.objects.is_empty() && !node.arrays.is_empty()) {
            return true;
        }
        node.arrays.iter().for_each(|&array| pending.extend(&program.arrays[array as usize].cases));
        for object in node.objects.iter().map(|&object| &program.objects[object as usize]) {
            object.members().for_each(|member| pending.extend(&object.cases(member).nodes));
        }
    }
    false
}
