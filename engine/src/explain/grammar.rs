//! Explanations for a grammar or a composition. Inside a schema, or a part with a source of its own, that part
//! explains.

use std::sync::Arc;

use super::graph::{MAX_MOVES, MAX_STATES_AHEAD};
use super::{Cause, Counter, Cursor, Graph, Position, Rejection, phrases};
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::{COUNTED_ONLY, LengthBoundedDfa};
use crate::automata::reader::ReaderState;
use crate::grammar::syntax::Span;
use crate::grammar::tag::Places;
use crate::grammar::{self, Input, embedded};
use crate::matcher::Compiled;
use crate::matcher::Store;
use crate::matcher::earley::inspect::{ActiveTerminal, Count, SymbolSource};
use crate::matcher::earley::{GrammarMachine, Leaf, State, TextLimits};
use crate::matcher::{self, Machine};
use crate::{Location, Source};

const IGNORED: &str = "ignored text";
/// The most characters of a fixed text that are looked at; a sentence shows fewer.
const MAX_FIXED_CHARS: usize = 64;

/// A grammar's machine at some point of the output, on the unfused grammar where that is possible.
pub(super) struct GrammarCursor<'a> {
    machine: &'a GrammarMachine,
    store: Store,
    state: State,
    /// The text of the grammar or the structural tag. `None` for a composition.
    source: Option<&'a str>,
    constraint: &'a Compiled,
    /// Where the store's text starts in the text that is explained.
    start: usize,
}

impl<'a> GrammarCursor<'a> {
    /// The cursor for a machine that is in `state` after reading the store's text from `start` on.
    pub fn new(
        constraint: &'a Compiled,
        machine: &'a GrammarMachine,
        store: &Store,
        state: State,
        start: usize,
    ) -> Self {
        let input =
            constraint.input().filter(|input| !input.writing.is_escaped).and_then(|input| match &input.source {
                Source::Grammar(source) => Some(Input { source, style: &input.style, documents: &input.documents }),
                _ => None,
            });
        let source = constraint.input().and_then(|input| match &input.source {
            Source::Grammar(source) | Source::StructuralTag(source) => Some(source.as_str()),
            _ => None,
        });
        // Whole tokens are not in the text, so a grammar that has taken some cannot be read again.
        if let (Some(input), Machine::Grammar(unbound), false) = (input, constraint.machine(), machine.has_tokens())
            && let Some(unfused) = unbound.unfused(|| grammar::compile_unfused(input, &constraint.context()))
        {
            let mut again = Store::default();
            let first = unfused.start(&mut again);
            let last = store.output.text[start..].iter().try_fold(first, |state, &byte| {
                again.output.text.push(byte);
                unfused.step(&mut again, &state, byte)
            });
            if let Some(state) = last {
                return Self { machine: unfused, store: again, state, source, constraint, start };
            }
        }
        Self { machine, store: store.clone(), state, source, constraint, start: 0 }
    }

    /// Why the machine refuses `text[offset]`, or the end if `offset` is the length.
    pub fn rejection(&mut self, text: &[u8], offset: usize, ends: bool) -> Rejection {
        let terminals = self.active_terminals();
        if let Some((terminal, part)) = self.part(&terminals) {
            let started_at = self.start + terminal.started_at;
            let mut rejection = match self.with_tokens(terminal, part) {
                Some(mut inner) => inner.rejection(text, offset, ends),
                None => match Cursor::after(part, &text[started_at..], ends) {
                    Err(rejection) if started_at + rejection.offset == offset => rejection.after(started_at),
                    _ => {
                        let message = phrases::unspellable(text, offset);
                        return Rejection { offset, path: None, message, cause: Cause::Vocabulary };
                    }
                },
            };
            if let Cause::Source { location, .. } = &mut rejection.cause {
                self.adopt(terminal, location);
            }
            return rejection;
        }

        let (found, expected) = (phrases::found(text, offset), phrases::one_of(&self.expected(&terminals)));
        let enclosing = self.machine.enclosing(&self.store, &self.state, text.get(offset).copied());
        let full = enclosing.iter().find_map(|it| {
            let count = it.count.as_ref().filter(|count| count.could_go_on && count.rounds == count.max)?;
            Some((it.symbol_source, count.max))
        });
        let blamed = terminals.iter().find(|terminal| !is_ignored(terminal)).map(|terminal| terminal.symbol_source);
        let symbol_source = full.map(|full| full.0).or(blamed).flatten();
        let rule = symbol_source.and_then(|symbol_source| symbol_source.rule.as_ref()).or(self.machine.start_rule());
        let is_shared = terminals
            .iter()
            .filter_map(|terminal| terminal.symbol_source?.rule.as_ref())
            .any(|other| rule.is_some_and(|rule| rule.name != other.name));
        // A terminal that has not begun is itself what is expected.
        let is_named =
            rule.is_some_and(|rule| rule.is_terminal) && terminals.iter().all(|it| it.is_fresh || is_ignored(it));
        let (who, whole) = match rule {
            Some(rule) if self.is_tag() => (format!("`{}`", rule.name), "the structural tag"),
            Some(rule) => (format!("`{}`", phrases::excerpt(&rule.name)), "the grammar"),
            None => ("the constraint".into(), "the constraint"),
        };
        let expects = if is_shared || is_named {
            format!("{whole} expects {expected}")
        } else {
            format!("{who} expects {expected}")
        };
        let begun = phrases::whole_chars(&text[..offset]).len();
        let message = match (str::from_utf8(&text[begun..text.len().min(offset + 1)]), full) {
            (Err(error), _) if error.error_len().is_some() => format!("{found} is not valid UTF-8 here"),
            (Err(_), _) if offset == text.len() => "the output stops inside a character".into(),
            _ if offset == text.len() => format!("the output cannot end here; {expects}"),
            (_, Some((_, max))) => format!("{found} cannot come here; {who} allows at most {max} repeats"),
            _ if let Some(max) = terminals.iter().find_map(|terminal| terminal.limit_against(text[offset])) => {
                format!("{found} cannot come here; {who} has had its {max} tokens, so {whole} expects {expected}")
            }
            _ if blamed.is_none() && self.is_complete() => {
                format!("{found} cannot come here; {who} is over, so the output must end")
            }
            _ => format!("{found} cannot come here; {expects}"),
        };
        let span = symbol_source.map(|symbol_source| &symbol_source.span).or(rule.map(|rule| &rule.span));
        let cause = match span.and_then(|span| self.locate(span)) {
            Some(location) => Cause::Source { location: location.into(), keyword: rule.map(|rule| rule.name.clone()) },
            None => Cause::Composition,
        };
        Rejection { offset, path: None, message, cause }
    }

    pub fn position(&mut self) -> Position {
        let terminals = self.active_terminals();
        let mut position = match self.part(&terminals) {
            Some((terminal, part)) => {
                let mut position = match self.with_tokens(terminal, part) {
                    Some(mut inner) => inner.position(),
                    None => part.position(&self.store.output.text[terminal.started_at..]).unwrap_or_default(),
                };
                position.active.iter_mut().for_each(|location| self.adopt(terminal, location));
                position
            }
            None => {
                let spans =
                    terminals.iter().filter(|it| !is_ignored(it)).filter_map(|it| Some(&it.symbol_source?.span));
                let active = spans.take(phrases::MAX_SHOWN_ENTRIES).filter_map(|span| self.locate(span)).collect();
                let counters = terminals.iter().filter(|it| !it.is_fresh).filter_map(characters).take(1).collect();
                Position { active, counters, expected: self.expected(&terminals), ..Position::default() }
            }
        };
        for enclosing in self.machine.enclosing(&self.store, &self.state, None) {
            let name =
                enclosing.symbol_source.and_then(|symbol_source| self.locate(&symbol_source.rule.as_ref()?.span));
            position.active.extend(name.filter(|name| !position.active.contains(name)));
            let counter = |count: Count| Counter::new("repeats", count.rounds, count.min, count.max);
            position.counters.extend(enclosing.count.map(counter));
        }
        position
    }

    /// The graph from here on. Its states are the points between terminals, and its moves are terminals.
    pub fn graph(&mut self) -> Graph {
        let terminals = self.active_terminals();
        if let Some((terminal, part)) = self.part(&terminals) {
            return match self.with_tokens(terminal, part) {
                Some(mut inner) => inner.graph(),
                None => part.graph(&self.store.output.text[terminal.started_at..]).unwrap_or_default(),
            };
        }
        let mut graph = Graph::default();
        let label = self.position().counters.first().map(Counter::label).unwrap_or_default();
        graph.node(&label, self.is_complete());
        graph.nodes[0].current = true;
        let is_inside = terminals.iter().any(|terminal| !terminal.is_fresh && !is_ignored(terminal));
        let (mut states, mut from) = (vec![self.state], 0);
        while let Some(&state) = states.get(from) {
            let mut moves: Vec<(State, Vec<String>)> = Vec::new();
            for terminal in self.machine.active_terminals(&mut self.store, &state).iter().filter(|it| !is_ignored(it)) {
                let known = moves.iter().position(|known| known.0.is_like(&terminal.after));
                match known {
                    Some(known) => moves[known].1.push(self.label(terminal)),
                    None if moves.len() < MAX_MOVES => moves.push((terminal.after, vec![self.label(terminal)])),
                    None => graph.truncate_at(from),
                }
            }
            for (target, labels) in moves {
                let known = (usize::from(is_inside)..states.len()).find(|&known| states[known].is_like(&target));
                if known.is_none() && states.len() > MAX_STATES_AHEAD {
                    graph.truncate_at(from);
                    continue;
                }
                let to = known.unwrap_or_else(|| {
                    states.push(target);
                    graph.node("", self.machine.accepts(&self.store, &target))
                });
                graph.edge(from, to, phrases::one_of(&phrases::distinct(labels)), false);
            }
            from += 1;
        }
        let written = phrases::whole_chars(&self.store.output.text);
        if !written.is_empty() {
            let tail = &written[written.ceil_char_boundary(written.len().saturating_sub(24))..];
            let start = graph.node("start", false);
            let dots = if tail.len() < written.len() { "… " } else { "" };
            graph.edge(start, 0, format!("{dots}{}", phrases::quoted(tail)), true);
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
    fn part<'r>(&self, terminals: &'r [ActiveTerminal<'a>]) -> Option<(&'r ActiveTerminal<'a>, &'a Compiled)> {
        let is_alone = terminals.len() == 1 && !self.is_complete();
        let parts = terminals.iter().filter_map(|terminal| match (terminal.leaf, terminal.machine) {
            (Leaf::Part(part), Some((machine, state))) => {
                let is_bound_to = is_alone || !terminal.is_fresh;
                (is_bound_to && (terminals.len() == 1 || !machine.accepts(&self.store, &state)))
                    .then_some((terminal, &**part))
            }
            _ => None,
        });
        parts.min_by_key(|(terminal, _)| terminal.started_at)
    }

    /// The cursor inside a part that takes whole tokens. The text alone does not tell such a part's state.
    fn with_tokens(&self, terminal: &ActiveTerminal<'a>, part: &'a Compiled) -> Option<Self> {
        match terminal.machine? {
            (Machine::Grammar(inner), matcher::State::Grammar(state)) if inner.has_tokens() => {
                Some(Self::new(part, inner, &self.store, state, terminal.started_at))
            }
            _ => None,
        }
    }

    fn locate(&self, span: &Span) -> Option<Location> {
        match self.is_tag() {
            true => Places::new(self.source?, &self.constraint.context())?.locate(span),
            false => Some(Location::new(self.source?, span.clone())),
        }
    }

    fn is_tag(&self) -> bool {
        self.constraint.input().is_some_and(|input| matches!(input.source, Source::StructuralTag(_)))
    }

    /// Moves a location in a part into the source around it.
    fn adopt(&self, terminal: &ActiveTerminal<'_>, location: &mut Location) {
        let (Some(source), Some(SymbolSource { span, .. })) = (self.source, terminal.symbol_source) else { return };
        if !self.is_tag() {
            embedded::shift(location, source, span.start);
        } else if let Some(places) = Places::new(source, &self.constraint.context()) {
            places.adopt(span, location);
        }
    }

    fn expected(&mut self, terminals: &[ActiveTerminal<'a>]) -> Vec<String> {
        let (ignored, others): (Vec<_>, Vec<_>) = terminals.iter().partition(|terminal| is_ignored(terminal));
        let mut entries: Vec<String> = others.into_iter().flat_map(|terminal| self.next_in(terminal)).collect();
        entries.extend(ignored.first().map(|_| IGNORED.into()));
        entries.extend(self.is_complete().then(|| phrases::THE_END.into()));
        phrases::distinct(entries)
    }

    /// What may come next in one terminal.
    fn next_in(&mut self, terminal: &ActiveTerminal<'a>) -> Vec<String> {
        match (terminal.leaf, terminal.machine) {
            (Leaf::Part(part), _) => {
                let position = match self.with_tokens(terminal, part) {
                    Some(mut inner) => inner.position(),
                    None => part.position(&self.store.output.text[terminal.started_at..]).unwrap_or_default(),
                };
                position.expected.into_iter().filter(|entry| entry != phrases::THE_END).collect()
            }
            (Leaf::ThinkBlock(_, close), _) => {
                vec![format!("more of the think block, up to {}", phrases::quoted(close))]
            }
            (Leaf::AnyText(_, limits), _) => vec![any_text(limits)],
            (Leaf::FreeText(_, marker), _) => vec![free_text(marker.as_ref())],
            (
                Leaf::Machine(_) | Leaf::Limited(..) | Leaf::FixedText(_) | Leaf::OpeningMarker(_),
                Some((Machine::Text(lexeme, _), matcher::State::Text(state))),
            ) => {
                let next = next_text(lexeme.automaton(), state);
                let rule = terminal
                    .symbol_source
                    .and_then(|symbol_source| symbol_source.rule.as_ref())
                    .filter(|rule| rule.is_terminal);
                match (next, rule) {
                    (Some(_), Some(rule)) if terminal.is_fresh => vec![phrases::excerpt(&rule.name)],
                    (next, _) => next.into_iter().collect(),
                }
            }
            _ => vec![match (terminal.token, self.source_text(terminal)) {
                (Some(bytes), _) => format!("the token {}", phrases::quoted(&String::from_utf8_lossy(bytes))),
                (None, Some(written)) => format!("a token that matches `{written}`"),
                (None, None) => "a special token".into(),
            }],
        }
    }

    /// The start of a terminal as the grammar writes it.
    fn source_text(&self, terminal: &ActiveTerminal<'_>) -> Option<String> {
        Some(phrases::excerpt(self.source?.get(terminal.symbol_source?.span.clone())?))
    }

    /// The label of the move over the rest of a terminal.
    fn label(&mut self, terminal: &ActiveTerminal<'a>) -> String {
        let rule = terminal
            .symbol_source
            .and_then(|symbol_source| symbol_source.rule.as_ref())
            .filter(|rule| rule.is_terminal);
        let whole = match terminal.leaf {
            Leaf::Part(part) => Some(match part.input().map(|input| &input.source) {
                Some(Source::Regex(regex)) => format!("/{}/", phrases::excerpt(regex)),
                Some(Source::Choice(_)) => "a choice".into(),
                Some(Source::Grammar(_)) => "a grammar".into(),
                Some(Source::StructuralTag(_)) => "a structural tag".into(),
                _ => "JSON".into(),
            }),
            Leaf::ThinkBlock(_, close) => return format!("thinking up to {}", phrases::quoted(close)),
            Leaf::FixedText(_) | Leaf::AnyText(..) => None,
            _ => rule.map(|rule| phrases::excerpt(&rule.name)).or_else(|| self.source_text(terminal)),
        };
        match whole {
            Some(whole) if terminal.is_fresh => whole,
            Some(whole) => format!("the rest of {whole}"),
            None => phrases::one_of(&self.next_in(terminal)),
        }
    }
}

fn free_text(marker: Option<&(Arc<str>, bool)>) -> String {
    match marker {
        Some((marker, true)) => format!("any text up to {}", phrases::quoted(marker)),
        Some((marker, false)) => format!("any text without {}", phrases::quoted(marker)),
        None => "any text".into(),
    }
}

fn any_text(TextLimits { excluded, .. }: &TextLimits) -> String {
    match phrases::distinct(excluded.iter().map(|text| phrases::quoted(text))) {
        excluded if excluded.is_empty() => "any text".into(),
        excluded => format!("any text without {}", phrases::list(&excluded, "and")),
    }
}

fn is_ignored(terminal: &ActiveTerminal<'_>) -> bool {
    terminal.symbol_source.is_some_and(|symbol_source| symbol_source.rule.is_none())
}

/// The count of a lexeme's characters, if a bound on it still matters.
fn characters(terminal: &ActiveTerminal<'_>) -> Option<Counter> {
    let (Machine::Text(lexeme, _), matcher::State::Text(state)) = terminal.machine? else { return None };
    let counter = Counter::new("characters", state.at.length, lexeme.automaton().min, lexeme.automaton().max);
    // Past its least length, a lexeme with no greatest one stops counting.
    let is_bounded = lexeme.automaton().max < COUNTED_ONLY && terminal.spent_tokens.is_none();
    (is_bounded || counter.value < counter.min).then_some(counter)
}

/// The fixed text that comes next in a lexeme, or else the class of its next character.
fn next_text(automaton: &LengthBoundedDfa, state: ReaderState) -> Option<String> {
    let (mut fixed, mut at) = (Vec::new(), state.at);
    while fixed.len() < MAX_FIXED_CHARS
        && state.decoder == Decoder::Idle
        && (fixed.is_empty() || !automaton.accepts(at))
    {
        let mut moves = automaton.moves_among(at, Decoder::Idle.candidates());
        let (Some((edge, next)), None) = (moves.next(), moves.next()) else { break };
        let Some(char) = char::from_u32(edge.lo).filter(|_| edge.lo == edge.hi) else { break };
        fixed.push(char);
        at = next;
    }
    match fixed.len() {
        0 | 1 => phrases::class(phrases::next_ranges(automaton, state.at, state.decoder)),
        _ => Some(phrases::quoted(&String::from_iter(fixed))),
    }
}
