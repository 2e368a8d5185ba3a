//! Explanations for a grammar or a composition. Inside a schema, or a part with a source of its own, that part explains.

use std::sync::Arc;

use super::picture::{MOVES, STATES_AHEAD};
use super::{Cause, Counter, Cursor, Graph, Position, Rejection, words};
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::reader::ReaderState;
use crate::grammar::syntax::Span;
use crate::grammar::{self, Input, embedded};
use crate::matcher::Compiled;
use crate::matcher::Store;
use crate::matcher::earley::outline::{ActiveTerminal, Count};
use crate::matcher::earley::{GrammarMachine, Leaf, State};
use crate::matcher::{self, Machine};
use crate::{Location, Source};

const IGNORED: &str = "ignored text";
/// The characters of a fixed text that are looked at; a sentence shows fewer.
const FIXED_CHARS: usize = 64;

pub(super) struct GrammarCursor<'a> {
    machine: &'a GrammarMachine,
    store: Store,
    state: State,
    /// `None` for a composition.
    source: Option<&'a str>,
    /// Where the store's text starts in the text that is explained.
    start: usize,
}

impl<'a> GrammarCursor<'a> {
    /// The place of a machine that has read the store's text from `start` on.
    pub fn new(
        constraint: &'a Compiled,
        machine: &'a GrammarMachine,
        store: &Store,
        state: State,
        start: usize,
    ) -> Self {
        let input = constraint.written().and_then(|written| match &written.source {
            Source::Grammar(source) => Some(Input { source, style: &written.style, documents: &written.documents }),
            _ => None,
        });
        let source = input.map(|input| input.source);
        // Whole tokens are not in the text, so a grammar that has taken some cannot be read again.
        if let (Some(input), Machine::Grammar(unbound), false) = (input, constraint.machine(), machine.has_tokens())
            && let Some(outline) = unbound.outline(|| grammar::outline(input))
        {
            let mut again = Store::default();
            let first = outline.start(&mut again);
            let last = store.output.text[start..].iter().try_fold(first, |state, &byte| {
                again.output.text.push(byte);
                outline.step(&mut again, &state, byte)
            });
            if let Some(state) = last {
                return Self { machine: outline, store: again, state, source, start };
            }
        }
        Self { machine, store: store.clone(), state, source, start: 0 }
    }

    pub fn refusal(&mut self, text: &[u8], offset: usize, ends: bool) -> Rejection {
        let readings = self.active_terminals();
        if let Some((reading, part)) = self.part(&readings) {
            let since = self.start + reading.since;
            let mut rejection = match self.with_tokens(reading, part) {
                Some(mut inner) => inner.refusal(text, offset, ends),
                None => match Cursor::after(part, &text[since..], ends) {
                    Err(rejection) if since + rejection.offset == offset => rejection.after(since),
                    _ => {
                        let message = words::unspellable(text, offset);
                        return Rejection { offset, path: None, message, cause: Cause::Vocabulary };
                    }
                },
            };
            if let Cause::Source { location, .. } = &mut rejection.cause {
                self.adopt(reading, location);
            }
            return rejection;
        }

        let (found, expected) = (words::found(text, offset), words::one_of(&self.expected(&readings)));
        let enclosing = self.machine.enclosing(&self.store, &self.state, text.get(offset).copied());
        let full = enclosing.iter().find_map(|it| {
            let count = it.count.as_ref().filter(|count| count.could_go_on && count.rounds == count.max)?;
            Some((it.place, count.max))
        });
        let blamed = readings.iter().find(|reading| !is_ignored(reading)).map(|reading| reading.place);
        let place = full.map(|full| full.0).or(blamed).flatten();
        let rule = place.and_then(|place| place.rule.as_ref()).or(self.machine.start_rule());
        let is_shared = readings
            .iter()
            .filter_map(|reading| reading.place?.rule.as_ref())
            .any(|other| rule.is_some_and(|rule| rule.name != other.name));
        // A terminal that has not begun is itself what is expected.
        let is_named =
            rule.is_some_and(|rule| rule.is_terminal) && readings.iter().all(|it| it.is_fresh || is_ignored(it));
        let (who, whole) = match rule {
            Some(rule) => (format!("`{}`", words::excerpt(&rule.name)), "the grammar"),
            None => ("the constraint".into(), "the constraint"),
        };
        let expects = if is_shared || is_named {
            format!("{whole} expects {expected}")
        } else {
            format!("{who} expects {expected}")
        };
        let begun = words::whole_chars(&text[..offset]).len();
        let message = match (str::from_utf8(&text[begun..text.len().min(offset + 1)]), full) {
            (Err(error), _) if error.error_len().is_some() => format!("{found} is not valid UTF-8 here"),
            (Err(_), _) if offset == text.len() => "the output stops inside a character".into(),
            _ if offset == text.len() => format!("the output cannot end here; {expects}"),
            (_, Some((_, max))) => format!("{found} cannot come here; {who} allows at most {max} repeats"),
            _ if blamed.is_none() && self.is_complete() => {
                format!("{found} cannot come here; {who} is over, so the output must end")
            }
            _ => format!("{found} cannot come here; {expects}"),
        };
        let span = place.map(|place| &place.span).or(rule.map(|rule| &rule.span));
        let cause = match span.and_then(|span| self.locate(span)) {
            Some(location) => Cause::Source { location: location.into(), keyword: rule.map(|rule| rule.name.clone()) },
            None => Cause::Composition,
        };
        Rejection { offset, path: None, message, cause }
    }

    pub fn position(&mut self) -> Position {
        let readings = self.active_terminals();
        let mut position = match self.part(&readings) {
            Some((reading, part)) => {
                let mut position = match self.with_tokens(reading, part) {
                    Some(mut inner) => inner.position(),
                    None => part.position(&self.store.output.text[reading.since..]).unwrap_or_default(),
                };
                position.active.iter_mut().for_each(|location| self.adopt(reading, location));
                position
            }
            None => {
                let spans = readings.iter().filter(|it| !is_ignored(it)).filter_map(|it| Some(&it.place?.span));
                let active = spans.take(words::SHOWN_ENTRIES).filter_map(|span| self.locate(span)).collect();
                let counters = readings.iter().filter(|it| !it.is_fresh).filter_map(characters).take(1).collect();
                Position { active, counters, expected: self.expected(&readings), ..Position::default() }
            }
        };
        for enclosing in self.machine.enclosing(&self.store, &self.state, None) {
            let name = enclosing.place.and_then(|place| self.locate(&place.rule.as_ref()?.span));
            position.active.extend(name.filter(|name| !position.active.contains(name)));
            let counter = |count: Count| Counter::new("repeats", count.rounds, count.min, count.max);
            position.counters.extend(enclosing.count.map(counter));
        }
        position
    }

    /// The states are the places between terminals, from here on.
    pub fn graph(&mut self) -> Graph {
        let readings = self.active_terminals();
        if let Some((reading, part)) = self.part(&readings) {
            return match self.with_tokens(reading, part) {
                Some(mut inner) => inner.graph(),
                None => part.graph(&self.store.output.text[reading.since..]).unwrap_or_default(),
            };
        }
        let mut graph = Graph::default();
        let label = self.position().counters.first().map(Counter::label).unwrap_or_default();
        graph.node(&label, self.is_complete());
        graph.nodes[0].current = true;
        let is_inside = readings.iter().any(|reading| !reading.is_fresh && !is_ignored(reading));
        let (mut states, mut from) = (vec![self.state], 0);
        while let Some(&state) = states.get(from) {
            let mut moves: Vec<(State, Vec<String>)> = Vec::new();
            for reading in self.machine.active_terminals(&mut self.store, &state).iter().filter(|it| !is_ignored(it)) {
                let known = moves.iter().position(|known| known.0.is_like(&reading.after));
                match known {
                    Some(known) => moves[known].1.push(self.label(reading)),
                    None if moves.len() < MOVES => moves.push((reading.after, vec![self.label(reading)])),
                    None => graph.cut_at(from),
                }
            }
            for (target, labels) in moves {
                let known = (usize::from(is_inside)..states.len()).find(|&known| states[known].is_like(&target));
                if known.is_none() && states.len() > STATES_AHEAD {
                    graph.cut_at(from);
                    continue;
                }
                let to = known.unwrap_or_else(|| {
                    states.push(target);
                    graph.node("", self.machine.accepts(&self.store, &target))
                });
                graph.edge(from, to, words::one_of(&words::distinct(labels)), false);
            }
            from += 1;
        }
        let written = words::whole_chars(&self.store.output.text);
        if !written.is_empty() {
            let tail = &written[written.ceil_char_boundary(written.len().saturating_sub(24))..];
            let start = graph.node("start", false);
            let dots = if tail.len() < written.len() { "… " } else { "" };
            graph.edge(start, 0, format!("{dots}{}", words::quoted(tail)), true);
        }
        graph
    }

    fn active_terminals(&mut self) -> Vec<ActiveTerminal<'a>> {
        self.machine.active_terminals(&mut self.store, &self.state)
    }

    fn is_complete(&self) -> bool {
        self.machine.accepts(&self.store, &self.state)
    }

    /// The part that the output is inside of and cannot leave yet, or the only thing that can come next.
    fn part<'r>(&self, readings: &'r [ActiveTerminal<'a>]) -> Option<(&'r ActiveTerminal<'a>, &'a Compiled)> {
        let is_alone = readings.len() == 1 && !self.is_complete();
        let parts = readings.iter().filter_map(|reading| match (reading.leaf, reading.machine) {
            (Leaf::Part(part), Some((machine, state))) => {
                let is_bound_to = is_alone || !reading.is_fresh;
                (is_bound_to && (readings.len() == 1 || !machine.accepts(&self.store, &state)))
                    .then_some((reading, &**part))
            }
            _ => None,
        });
        parts.min_by_key(|(reading, _)| reading.since)
    }

    /// The place inside a part whose text alone does not tell it.
    fn with_tokens(&self, reading: &ActiveTerminal<'a>, part: &'a Compiled) -> Option<Self> {
        match reading.machine? {
            (Machine::Grammar(inner), matcher::State::Grammar(state)) if inner.has_tokens() => {
                Some(Self::new(part, inner, &self.store, state, reading.since))
            }
            _ => None,
        }
    }

    fn locate(&self, span: &Span) -> Option<Location> {
        Some(Location::new(self.source?, span.clone()))
    }

    /// Moves a location in an embedded schema into the grammar.
    fn adopt(&self, reading: &ActiveTerminal<'_>, location: &mut Location) {
        if let (Some(source), Some(place)) = (self.source, reading.place) {
            embedded::shift(location, source, place.span.start);
        }
    }

    fn expected(&mut self, readings: &[ActiveTerminal<'a>]) -> Vec<String> {
        let (ignored, others): (Vec<_>, Vec<_>) = readings.iter().partition(|reading| is_ignored(reading));
        let mut entries: Vec<String> = others.into_iter().flat_map(|reading| self.next_in(reading)).collect();
        entries.extend(ignored.first().map(|_| IGNORED.into()));
        entries.extend(self.is_complete().then(|| words::THE_END.into()));
        words::distinct(entries)
    }

    /// What may come next in one terminal.
    fn next_in(&mut self, reading: &ActiveTerminal<'a>) -> Vec<String> {
        match (reading.leaf, reading.machine) {
            (Leaf::Part(part), _) => {
                let position = match self.with_tokens(reading, part) {
                    Some(mut inner) => inner.position(),
                    None => part.position(&self.store.output.text[reading.since..]).unwrap_or_default(),
                };
                position.expected.into_iter().filter(|entry| entry != words::THE_END).collect()
            }
            (Leaf::Thought(_, close), _) => vec![format!("more of the think block, up to {}", words::quoted(close))],
            (Leaf::FreeText(_, marker), _) => vec![free_text(marker.as_ref())],
            (Leaf::Machine(_) | Leaf::Opening(_), Some((Machine::Text(lexeme, _), matcher::State::Text(state)))) => {
                let next = next_text(lexeme.automaton(), state);
                let rule = reading.place.and_then(|place| place.rule.as_ref()).filter(|rule| rule.is_terminal);
                match (next, rule) {
                    (Some(_), Some(rule)) if reading.is_fresh => vec![words::excerpt(&rule.name)],
                    (next, _) => next.into_iter().collect(),
                }
            }
            _ => vec![match (reading.token, self.written(reading)) {
                (Some(bytes), _) => format!("the token {}", words::quoted(&String::from_utf8_lossy(bytes))),
                (None, Some(written)) => format!("a token that matches `{written}`"),
                (None, None) => "a special token".into(),
            }],
        }
    }

    fn written(&self, reading: &ActiveTerminal<'_>) -> Option<String> {
        Some(words::excerpt(self.source?.get(reading.place?.span.clone())?))
    }

    /// The label of the move over the rest of a terminal.
    fn label(&mut self, reading: &ActiveTerminal<'a>) -> String {
        let rule = reading.place.and_then(|place| place.rule.as_ref()).filter(|rule| rule.is_terminal);
        let whole = match reading.leaf {
            Leaf::Part(part) => Some(match part.written().map(|written| &written.source) {
                Some(Source::Regex(regex)) => format!("/{}/", words::excerpt(regex)),
                Some(Source::Choice(_)) => "a choice".into(),
                Some(Source::Grammar(_)) => "a grammar".into(),
                _ => "JSON".into(),
            }),
            Leaf::Thought(_, close) => return format!("thinking up to {}", words::quoted(close)),
            _ => rule.map(|rule| words::excerpt(&rule.name)).or_else(|| self.written(reading)),
        };
        match whole {
            Some(whole) if reading.is_fresh => whole,
            Some(whole) => format!("the rest of {whole}"),
            None => words::one_of(&self.next_in(reading)),
        }
    }
}

fn free_text(marker: Option<&(Arc<str>, bool)>) -> String {
    match marker {
        Some((marker, true)) => format!("any text up to {}", words::quoted(marker)),
        Some((marker, false)) => format!("any text without {}", words::quoted(marker)),
        None => "any text".into(),
    }
}

fn is_ignored(reading: &ActiveTerminal<'_>) -> bool {
    reading.place.is_some_and(|place| place.rule.is_none())
}

fn characters(reading: &ActiveTerminal<'_>) -> Option<Counter> {
    let (Machine::Text(lexeme, _), matcher::State::Text(state)) = reading.machine? else { return None };
    let counter = Counter::new("characters", state.at.length, lexeme.automaton().min, lexeme.automaton().max);
    // Past its least length, a lexeme with no greatest one stops counting.
    (counter.max.is_some() || counter.value < counter.min).then_some(counter)
}

/// The fixed text that comes next in a lexeme, or else the class of its next character.
fn next_text(automaton: &LengthBoundedDfa, state: ReaderState) -> Option<String> {
    let (mut fixed, mut at) = (Vec::new(), state.at);
    while fixed.len() < FIXED_CHARS && state.decoder == Decoder::Idle && (fixed.is_empty() || !automaton.accepts(at)) {
        let mut moves = automaton.moves_among(at, Decoder::Idle.candidates());
        let (Some((edge, next)), None) = (moves.next(), moves.next()) else { break };
        let Some(char) = char::from_u32(edge.lo).filter(|_| edge.lo == edge.hi) else { break };
        fixed.push(char);
        at = next;
    }
    match fixed.len() {
        0 | 1 => words::class(words::next_ranges(automaton, state.at, state.decoder)),
        _ => Some(words::quoted(&String::from_iter(fixed))),
    }
}
