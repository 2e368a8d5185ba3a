//! The terminals whose texts do not follow from those of their parts: the ones with a lazy repeat, a lookaround, `&`,
//! `~` or attributes. Each becomes one automaton, at each place where a rule or `%ignore` uses it.

use std::cmp::Reverse;

use regex_syntax::hir::Hir;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attributes::{after_stop, stop_of};
use super::lark::{self, lazy};
use super::scanner::{DiagnosticBuilder, Parsed};
use super::surroundings::Graph;
use super::syntax::{Attributes, Expr, ExprKind, Grammar, Operator, RuleId, WholeTerminal};
use crate::automata::dfa::{Dfa, Language, SetOp, UNBOUNDED, combine, up_to_first_match};
use crate::automata::first_match::{self, EDGE, Matches, Surroundings, neighbours};
use crate::automata::length_bounded::COUNTED_ONLY;
use crate::automata::pattern::{BoundedLanguage, Pattern};
use crate::automata::text::TextLexeme;
use crate::util::bits::ByteSet;
use crate::util::context::{CompileContext, Meter};
use crate::util::digraph::spread;
use crate::util::limits::{self, TooLarge};
use crate::util::memo::Identity;
use crate::util::sort::CompactSort;
use crate::{CompileErrorKind, Spelling};

/// The deepest nesting of groups and names in one such terminal.
const MAX_DEPTH: usize = 100;
/// The most steps for all such terminals of a grammar.
const MAX_WORK: usize = 4 * limits::MAX_PATTERN_WORK;

/// Why a terminal has no automaton.
enum Fault<'a> {
    TooLarge(TooLarge),
    /// The part that is to blame, the message and the way out.
    Unenforceable(&'a Expr, &'static str, &'static str),
}

impl From<TooLarge> for Fault<'_> {
    fn from(limit: TooLarge) -> Self {
        Self::TooLarge(limit)
    }
}

type Built<'a, T> = Result<T, Fault<'a>>;

/// An expression's address, which names it until the grammar is changed.
fn address(expr: &Expr) -> usize {
    std::ptr::from_ref(expr).addr()
}

pub(super) fn has_operations(grammar: &Grammar) -> bool {
    grammar.exprs().any(|expr| matches!(expr.kind, ExprKind::Operation(..)))
}

/// Replaces each use of such a terminal by an [`ExprKind::Automaton`].
///
/// `widest` is the same source under [`Spelling::Any`]. The plain spelling narrows a class, which would widen its
/// complement or put off the end of a lazy rule, so the result of an operation must match under both.
pub(super) fn compile<'s>(
    grammar: &mut Grammar,
    widest: Option<&Grammar>,
    source: &'s str,
    spelling: Spelling,
    cx: &CompileContext<'_>,
) -> Parsed<'s, ()> {
    let is_special = |expr: &Expr| {
        expr.walk().any(|part| matches!(part.kind, ExprKind::Pattern(_) | ExprKind::Operation(..)))
            || (spelling == Spelling::Plain && lazy::find(expr).is_some())
    };
    let mut special: Vec<bool> = grammar.rules.iter().map(|rule| is_special(&rule.body)).collect();
    if !special.contains(&true) && !grammar.ignored.iter().any(is_special) {
        return Ok(());
    }
    let mut users = vec![Vec::new(); grammar.rules.len()];
    for (user, terminal) in (0..).zip(&grammar.rules).filter(|(_, rule)| rule.is_terminal) {
        terminal.body.references().for_each(|id| users[id.0].push(user));
    }
    spread(&mut special, &users, |a, b| a || b);
    let names_special = |id: RuleId| grammar.rule(id).is_terminal && special[id.0];

    let meter = cx.meter();
    let twins = widest.iter().flat_map(|widest| grammar.exprs().map(address).zip(widest.exprs())).collect();
    let mut builder = Builder::new(grammar, spelling, &meter);
    builder.widest = widest.map(|widest| (Box::new(Builder::new(widest, Spelling::Any, &meter)), twins));
    let replacements = builder.replacements(source, &|expr| is_special(expr) || expr.references().any(names_special));
    let mut replacements = replacements.map_err(|fault| match fault {
        Fault::TooLarge(limit) => {
            let message = format!("this terminal has to be one automaton, which needs {limit}");
            DiagnosticBuilder::new(source, builder.current.span.clone(), message)
                .kind(CompileErrorKind::TooLarge)
                .help("lower its counts, or say what a repeat may not contain, as in /[^\"]*/ for /.*?/ before a quote")
        }
        Fault::Unenforceable(part, message, help) => {
            DiagnosticBuilder::new(source, part.span.clone(), message).kind(CompileErrorKind::Unenforceable).help(help)
        }
    })?;

    let mut pending: Vec<_> = grammar.rules.iter_mut().map(|rule| &mut rule.body).chain(&mut grammar.ignored).collect();
    while let Some(expr) = pending.pop() {
        match replacements.remove(&address(expr)) {
            Some(Replacement::Literal(hir)) => expr.kind = ExprKind::Regular(hir),
            Some(Replacement::Automaton(terminal)) => {
                let item = Box::new(std::mem::replace(expr, Expr::new(ExprKind::Choice(Vec::new()), 0..0)));
                let span = item.span.clone();
                *expr = Expr::new(ExprKind::Automaton { item, terminal: Box::new(terminal) }, span);
            }
            None => pending.extend(expr.children_mut()),
        }
    }
    Ok(())
}

enum Replacement {
    Automaton(WholeTerminal),
    /// What is left of a literal that repeats a `stop`.
    Literal(Hir),
}

struct Builder<'a> {
    grammar: &'a Grammar,
    spelling: Spelling,
    meter: &'a Meter<'a>,
    /// The builder for the widest spelling, and for each expression the one that it has in that place.
    widest: Option<(Box<Self>, FxHashMap<usize, &'a Expr>)>,
    known: FxHashMap<(usize, Surroundings), WholeTerminal>,
    work: usize,
    /// The automata whose steps are in `work`.
    counted: FxHashSet<Identity>,
    /// The terminal that is being built, and the names that lead from it to the part at hand.
    current: &'a Expr,
    open: Vec<RuleId>,
    /// What has been found in it so far: whether it has an operation, and the characters that may not touch its end.
    has_operations: bool,
    barred: Pattern,
}

impl<'a> Builder<'a> {
    fn new(grammar: &'a Grammar, spelling: Spelling, meter: &'a Meter<'a>) -> Self {
        let (widest, known, work, counted, open, has_operations) = Default::default();
        let current = &grammar.rule(grammar.start).body;
        Self {
            grammar,
            spelling,
            meter,
            widest,
            known,
            work,
            counted,
            current,
            open,
            has_operations,
            barred: Pattern::EMPTY,
        }
    }

    /// What takes the place of each expression that changes, by its address.
    fn replacements(
        &mut self,
        source: &'a str,
        is_special: &dyn Fn(&Expr) -> bool,
    ) -> Built<'a, FxHashMap<usize, Replacement>> {
        let (grammar, cx) = (self.grammar, self.meter.cx);
        let (mut replacements, mut has_its_stop) = (FxHashMap::default(), Vec::new());
        for sequence in grammar.exprs().filter(|expr| matches!(expr.kind, ExprKind::Sequence(_))) {
            for pair in sequence.children().windows(2) {
                if let Some(rest) = after_stop(grammar, &pair[0], &pair[1]) {
                    replacements.insert(address(&pair[1]), Replacement::Literal(Hir::literal(rest)));
                    has_its_stop.push(address(&pair[0]));
                }
            }
        }
        has_its_stop.sort_unstable();

        let graph = Graph::new(grammar, source, self.meter)?;
        let (mut terminals, mut lazy, mut marks) = (Vec::new(), Vec::new(), Vec::new());
        for (occurrence, surroundings) in graph.occurrences.iter().zip(graph.surroundings()) {
            let expr = occurrence.expr;
            if let Some(marker) = stop_of(grammar, expr).filter(|_| has_its_stop.binary_search(&address(expr)).is_err())
            {
                self.check_stop(expr, marker, surroundings.after)?;
            }
            let is_terminal = match expr.kind {
                ExprKind::Rule(id) => grammar.rule(id).is_terminal,
                ExprKind::Token { .. } | ExprKind::Json(_) | ExprKind::Lark(_) => false,
                _ => !replacements.contains_key(&address(expr)),
            };
            if is_terminal && is_special(expr) {
                replacements.insert(address(expr), Replacement::Automaton(self.terminal(expr, surroundings)?));
            }
            let ending = self.lazy_ending(expr, surroundings)?;
            let index = ending.clone().map(|dfa| lazy.iter().position(|known| *known == dfa).ok_or(dfa));
            let index = index.map(|index| index.unwrap_or_else(|new| (lazy.len(), lazy.push(new)).0));
            TooLarge::check(lazy.len(), 256, "different lazy rules beside it")?;
            marks.push(ByteSet::from_iter(index.map(|index| index as u8)));
            terminals.push(is_terminal.then_some((expr, surroundings, ending.is_some())));
        }

        // llguidance's lexer ends with the first match of a lazy rule, whatever else it has begun at the same place.
        let (mut last_rivals, mut excluded) = (None, None);
        for (terminal, (rivals, next)) in terminals.into_iter().zip(graph.alongside(&marks)) {
            let Some((expr, surroundings, is_lazy)) = terminal.filter(|_| !rivals.is_empty()) else { continue };
            let mut terminal = self.terminal(expr, surroundings)?;
            if last_rivals.replace((rivals, is_lazy)) != Some((rivals, is_lazy)) {
                // The union is cut at its first match each time, or it would track which of the rivals have ended.
                let mut any = None;
                for rival in rivals.iter() {
                    any = up_to_first_match(
                        cx,
                        &self.combine(SetOp::Or, &any, &Some(lazy[rival as usize].clone()))?,
                        false,
                    )?;
                }
                let ties = any.clone().filter(|_| is_lazy);
                excluded = self.combine(SetOp::Minus, &up_to_first_match(cx, &any, true)?, &ties)?;
            }
            let texts = bounded(&terminal.lexeme);
            if self.combine(SetOp::And, &texts.language, &excluded)?.is_some() {
                let mut language = self.combine(SetOp::Minus, &texts.language, &excluded)?;
                // Nor may a marker be cut in two, between this terminal and one more of its kind.
                for rival in rivals.intersection(next).iter().filter(|_| !is_lazy) {
                    language = self.combine(SetOp::Minus, &language, &inside_marker(cx, &lazy[rival as usize])?)?;
                }
                terminal.lexeme = TextLexeme::new(cx, BoundedLanguage { language, ..texts })?;
                replacements.insert(address(expr), Replacement::Automaton(terminal));
            }
        }
        Ok(replacements)
    }

    /// Refuses a rule with `stop` after which the marker may be all that can come, in a way that [`after_stop`] does not
    /// see.
    fn check_stop(&mut self, expr: &'a Expr, marker: &'a Expr, after: ByteSet) -> Built<'a, ()> {
        let Some(marker) = bounded(&self.terminal(marker, Surroundings::ANY)?.lexeme).language else { return Ok(()) };
        let begins_marker =
            marker.edges(Dfa::START).iter().any(|it| after.without(neighbours(it.lo, it.hi)).is_empty());
        if begins_marker && after.iter().count() == 1 && !after.contains(EDGE) {
            let message = "it is not clear whether what follows this rule is to repeat its `stop`";
            return Err(Fault::Unenforceable(
                expr,
                message,
                "use `suffix`, and do not write the marker again after it",
            ));
        }
        Ok(())
    }

    /// The texts with which `expr` ends the terminals beside it, if it is the body of a lazy rule in Lark.
    fn lazy_ending(&mut self, expr: &'a Expr, surroundings: Surroundings) -> Built<'a, Language> {
        let is_lazy =
            matches!(expr.kind, ExprKind::Operation(Operator::Attributes(Attributes { is_lazy: true, .. }), _));
        if !is_lazy || self.grammar.rule(self.grammar.start).name != lark::START {
            return Ok(None);
        }
        let terminal =
            self.widest_terminal(expr, surroundings).map_or_else(|| self.terminal(expr, surroundings), Ok)?;
        Ok(self.unrolled(&terminal.lexeme)?.filter(|dfa| !dfa.accepts(Dfa::START)))
    }

    fn widest_terminal(&mut self, expr: &Expr, surroundings: Surroundings) -> Option<WholeTerminal> {
        let (builder, twins) = self.widest.as_mut()?;
        builder.terminal(twins.get(&address(expr))?, surroundings).ok()
    }

    fn terminal(&mut self, mut expr: &'a Expr, surroundings: Surroundings) -> Built<'a, WholeTerminal> {
        if let ExprKind::Rule(id) = expr.kind {
            expr = &self.grammar.rule(id).body;
        }
        if let Some(known) = self.known.get(&(address(expr), surroundings)) {
            return Ok(known.clone());
        }
        (self.current, self.has_operations, self.barred) = (expr, false, Pattern::Choice(Vec::new()));
        self.open.clear();
        let (cx, mut lexeme) = (self.meter.cx, self.lexeme(expr, surroundings, 0)?);
        if self.has_operations
            && let Some(widest) = self.widest_terminal(expr, surroundings)
        {
            lexeme = self.intersection(&lexeme, &widest.lexeme)?;
        }
        let max_tokens =
            if let ExprKind::Operation(Operator::Attributes(it), _) = expr.kind { it.max_tokens } else { None };
        if max_tokens.is_some() {
            // The limit works through the register of the length, so that may hold nothing but a greatest one.
            let texts = bounded(&lexeme);
            let is_endless = texts.language.as_ref().is_some_and(|dfa| dfa.longest(Dfa::START) == UNBOUNDED);
            let (language, max) = match texts.min == 0 && is_endless {
                true => (texts.language, texts.max.min(COUNTED_ONLY)),
                false => (self.unrolled(&lexeme)?, COUNTED_ONLY),
            };
            lexeme = TextLexeme::new(cx, BoundedLanguage { language, min: 0, max })?;
        }
        let barred = std::mem::replace(&mut self.barred, Pattern::EMPTY);
        let barred = if barred.parts().is_empty() { None } else { barred.compile(cx)?.language };
        // A space has to be able to end the terminal, or nothing could keep those characters from touching it.
        let takes_space =
            |dfa: &Dfa| (0..dfa.state_count() as u32).any(|it| dfa.accepts(it) && dfa.next(it, 0x20).is_some());
        if barred.is_some() && bounded(&lexeme).language.is_some_and(|dfa| takes_space(&dfa)) {
            return Err(looks_outside(expr));
        }
        let terminal = WholeTerminal { lexeme, max_tokens, barred };
        self.known.insert((address(expr), surroundings), terminal.clone());
        Ok(terminal)
    }

    fn lexeme(&mut self, expr: &'a Expr, surroundings: Surroundings, depth: usize) -> Built<'a, Option<TextLexeme>> {
        let ExprKind::Operation(operator, parts) = &expr.kind else {
            let pattern = self.pattern(expr, depth)?;
            return self.compile(expr, pattern, self.spelling == Spelling::Plain, surroundings);
        };
        TooLarge::check(depth, MAX_DEPTH, "levels of nesting")?;
        self.has_operations = true;
        let (cx, mut all) = (self.meter.cx, Some(TextLexeme::of(Dfa::any())));
        match *operator {
            Operator::And => {
                for part in parts {
                    let part = self.lexeme(part, surroundings, depth + 1)?;
                    all = self.intersection(&all, &part)?;
                }
            }
            Operator::Not => {
                // Barring a character makes sure that a text matches, and not that it does not.
                let part =
                    self.lexeme(&parts[0], Surroundings { avoidable: ByteSet::EMPTY, ..surroundings }, depth + 1)?;
                all = self.combine(SetOp::Minus, &Some(Dfa::any()), &self.unrolled(&part)?)?.map(TextLexeme::of);
            }
            Operator::Attributes(Attributes { max_tokens: Some(_), .. }) if depth > 0 => {
                let message = "a rule with `max_tokens` cannot be a part of another terminal";
                return Err(Fault::Unenforceable(expr, message, "keep the attributes of only one of the two rules"));
            }
            Operator::Attributes(Attributes { is_lazy, max_chars, .. }) => {
                let mut patterns = Vec::new();
                for part in parts {
                    patterns.push(self.pattern(part, depth + 1)?);
                }
                let takes_first = self.spelling == Spelling::Plain && !is_lazy;
                let whole = self.compile(expr, Pattern::sequence(patterns), takes_first, surroundings)?;
                let mut texts = bounded(&whole);
                if is_lazy && texts.min > 0 {
                    texts = BoundedLanguage { language: self.unrolled(&whole)?, min: 0, max: UNBOUNDED };
                }
                if is_lazy {
                    texts.language = up_to_first_match(cx, &texts.language, false)?;
                }
                all = TextLexeme::new(
                    cx,
                    BoundedLanguage { max: texts.max.min(max_chars.unwrap_or(UNBOUNDED)), ..texts },
                )?;
            }
        }
        Ok(all)
    }

    /// The one regex that Lark makes of `expr`.
    fn pattern(&mut self, expr: &'a Expr, depth: usize) -> Built<'a, Pattern> {
        TooLarge::check(depth, MAX_DEPTH, "levels of nesting")?;
        let mut parts = Vec::new();
        for part in expr.children().iter().filter(|_| !matches!(expr.kind, ExprKind::Operation(..))) {
            parts.push(self.pattern(part, depth + 1)?);
        }
        self.spend(10)?;
        let leaf = match &expr.kind {
            ExprKind::Sequence(_) => return Ok(Pattern::sequence(parts)),
            ExprKind::Choice(_) => {
                // Lark tries first the alternative that can be longest.
                let mut parts = Vec::from_iter(parts.into_iter().map(|part| (Reverse(part.lengths().1), part)));
                parts.compact_sort_by_key(|part| part.0);
                return Ok(Pattern::Choice(parts.into_iter().map(|part| part.1).collect()));
            }
            ExprKind::Repeat { min, max, .. } => {
                return Ok(Pattern::sequence(parts).repeat(*min, max.unwrap_or(UNBOUNDED)));
            }
            // Under `%ignore` a rule has gaps inside it, which a terminal cannot have.
            ExprKind::Rule(id)
                if !self.open.contains(id)
                    && (self.grammar.rule(*id).is_terminal || self.grammar.ignored.is_empty()) =>
            {
                self.open.push(*id);
                let body = self.pattern(&self.grammar.rule(*id).body, depth + 1);
                self.open.pop();
                return body;
            }
            ExprKind::Operation(..) => {
                let lexeme = self.lexeme(expr, Surroundings::ANY, depth + 1)?;
                Pattern::of(self.unrolled(&lexeme)?)
            }
            ExprKind::Regular(hir) => {
                let _pattern = self.meter.cx.charge(expr.span.len() * Pattern::char('a').bytes())?;
                Pattern::from_hir(hir)
            }
            ExprKind::Pattern(pattern) => pattern.clone(),
            _ => {
                let message =
                    "this cannot be under `&`, `~` or a rule's attributes, which make one terminal of what they hold";
                let help = "use only literals, regexes and terminals there, and put this beside it";
                return Err(Fault::Unenforceable(expr, message, help));
            }
        };
        self.meter.add(leaf.bytes())?;
        self.spend(leaf.bytes() / 8)?;
        Ok(leaf)
    }

    /// The texts of `pattern`, which `expr` was written out as. With `takes_first`, its repeats may be lazy.
    fn compile(
        &mut self,
        expr: &'a Expr,
        pattern: Pattern,
        takes_first: bool,
        mut surroundings: Surroundings,
    ) -> Built<'a, Option<TextLexeme>> {
        if let Pattern::Automaton(dfa) = pattern {
            return Ok(Some(TextLexeme::of(dfa)));
        }
        let (cx, takes_first) = (self.meter.cx, takes_first && pattern.has(Pattern::is_lazy_repeat));
        if takes_first && ends_lazily(&pattern) {
            let message = "this terminal ends in a lazy repeat, which takes as little as it can whatever comes next";
            let help = "put what ends it into the same terminal, as in /.*?END/, or remove the `?` after the repeat";
            return Err(Fault::Unenforceable(expr, message, help));
        }
        let (has_assertions, mut key, mut automata) = (pattern.has(Pattern::is_assertion), Vec::new(), Vec::new());
        pattern.write_key(&mut key, &mut automata);
        let (texts, work) = if takes_first || has_assertions || !automata.is_empty() {
            surroundings = if has_assertions { surroundings } else { Surroundings::ANY };
            let key = ("whole terminal", key, automata, takes_first, surroundings);
            let matches = cx.cached(key, || first_match::compile(&pattern, takes_first, surroundings, cx))?;
            let Matches { language, barred, work } = matches.ok_or_else(|| looks_outside(expr))?;
            if let Pattern::Choice(all) = &mut self.barred {
                all.extend((!barred.ranges().is_empty()).then_some(Pattern::Class(barred)));
            }
            (BoundedLanguage { language, min: 0, max: UNBOUNDED }, work)
        } else {
            cx.cached(("plain terminal", key), || {
                // The allowance that is enough tells roughly how many steps it takes.
                let mut work = 400;
                loop {
                    work *= 8;
                    match pattern.clone().compile_within(work, cx) {
                        Err(_) if work < limits::MAX_PATTERN_WORK => {}
                        texts => return texts.map(|texts| (texts, work / 4)),
                    }
                }
            })?
        };
        self.count(&texts.language, work)?;
        Ok(TextLexeme::new(cx, texts)?)
    }

    fn spend(&mut self, steps: usize) -> Result<(), TooLarge> {
        self.work += steps;
        TooLarge::check(self.work, MAX_WORK, "steps, together with the others")
    }

    /// Counts the size of `language` and the `work` of building it, unless it was in the cache from this compile.
    fn count(&mut self, language: &Language, work: usize) -> Result<(), TooLarge> {
        let is_new = language.as_ref().is_none_or(|dfa| self.counted.insert(dfa.identity()));
        self.spend(if is_new { work + language.as_ref().map_or(0, |dfa| dfa.heap_bytes() / 2) } else { 1 })
    }

    fn combine(&mut self, op: SetOp, left: &Language, right: &Language) -> Result<Language, TooLarge> {
        let language = combine(self.meter.cx, op, left, right)?;
        self.count(&language, 0).map(|()| language)
    }

    fn intersection(
        &mut self,
        left: &Option<TextLexeme>,
        right: &Option<TextLexeme>,
    ) -> Result<Option<TextLexeme>, TooLarge> {
        let (left, right) = (bounded(left), bounded(right));
        let language = self.combine(SetOp::And, &left.language, &right.language)?;
        TextLexeme::new(
            self.meter.cx,
            BoundedLanguage { language, min: left.min.max(right.min), max: left.max.min(right.max) },
        )
    }

    fn unrolled(&self, lexeme: &Option<TextLexeme>) -> Result<Language, TooLarge> {
        lexeme.as_ref().map_or(Ok(None), |lexeme| lexeme.automaton().unrolled(self.meter.cx, COUNTED_ONLY))
    }
}

fn bounded(lexeme: &Option<TextLexeme>) -> BoundedLanguage {
    let automaton = lexeme.as_ref().map(TextLexeme::automaton);
    let (min, max) = automaton.map_or((0, UNBOUNDED), |it| (it.min, it.max));
    BoundedLanguage { language: automaton.map(|it| it.dfa.clone()), min, max }
}

/// If `lazy` is free text up to a marker, the texts that have begun that marker and not finished it.
fn inside_marker(cx: &CompileContext<'_>, lazy: &Dfa) -> Result<Language, TooLarge> {
    let waiting = (0..lazy.state_count() as u32).filter(|&state| lazy.loops(state));
    let marker_length = waiting.map(|state| lazy.shortest(state)).max().unwrap_or(0);
    cx.cached(("inside marker", lazy.identity()), || lazy.ending_in(cx, &|state| lazy.shortest(state) < marker_length))
}

fn looks_outside(terminal: &Expr) -> Fault<'_> {
    let message = "a lookaround, an anchor or a word boundary looks outside this terminal, at text that can differ";
    let help =
        "remove it, and let the rules say what comes before and after; to leave out words, write /[a-z]+/ & ~/if|else/";
    Fault::Unenforceable(terminal, message, help)
}

/// Whether some lazy repeat has nothing after it that would make it go on.
fn ends_lazily(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Repeat { is_lazy: true, min, max, .. } if min != max => true,
        Pattern::Sequence(parts) => {
            let last_needed = parts.iter().rposition(|part| part.lengths().0 > 0 || part.has(Pattern::is_assertion));
            parts[last_needed.unwrap_or(0)..].iter().any(ends_lazily)
        }
        _ => !pattern.is_assertion() && pattern.parts().iter().any(ends_lazily),
    }
}
