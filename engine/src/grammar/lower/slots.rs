//! The symbols for the terminals of a grammar whose ignored text is restricted. See
//! [`crate::matcher::earley::adjacency`].

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Lowering, Purpose};
use crate::grammar::spacing::{Gap, Occurrence, Spacing};
use crate::grammar::tree::{Node, NodeId};
use crate::matcher::earley::Leaf;
use crate::matcher::earley::adjacency::{Adjacency, ClassId, PieceId, Role, VariantId, WHOLE_PIECE};
use crate::matcher::earley::{Definition, SymbolId};

/// The slots that have been made so far, and the symbols that they share.
pub(super) struct Slots {
    spacing: Rc<Spacing>,
    /// For each [`Gap`], the choice among its variants.
    gaps: [Option<SymbolId>; Gap::ALL.len()],
    /// The symbol for each role. For explanations, the key also has the node that the terminal was written as.
    terminals: FxHashMap<(Role, Option<NodeId>), SymbolId>,
    by_occurrence: FxHashMap<Occurrence, SymbolId>,
    choices: FxHashMap<SymbolId, bool>,
}

impl Slots {
    pub fn into_adjacency(self) -> Adjacency {
        Adjacency {
            roles: self.terminals.into_iter().map(|((role, _), symbol)| (symbol, role)).collect(),
            restrictions: self.spacing.restrictions.clone(),
            at_start: self.spacing.at_start,
            choices: self.choices,
        }
    }
}

impl Lowering<'_> {
    /// The symbol for the whole output of a grammar with `%ignore`: its root, with ignored text around its terminals.
    pub(super) fn spaced_root(&mut self, spacing: Spacing) -> SymbolId {
        let (terminals, by_occurrence, choices) = Default::default();
        let spacing = Rc::new(spacing);
        let mut slots = Slots { spacing: spacing.clone(), gaps: [None; 3], terminals, by_occurrence, choices };
        let ignored = self.tree.ignored.unwrap_or(self.tree.root);
        for gap in Gap::ALL {
            let Some(piece) = spacing.gap(gap) else { continue };
            let variants = self.variants(&mut slots, piece, None, ignored);
            let choice = self.add(Definition::Choice(variants), ignored);
            slots.choices.insert(choice, false);
            slots.gaps[gap as usize] = Some(choice);
        }
        let last = slots.gaps[Gap::Last as usize];
        self.slots = Some(slots);
        let last = last.map(|item| self.add(Definition::Repeat { item, min: 0, max: 1 }, ignored));
        let start = self.symbol(self.tree.start);
        self.add(Definition::Choice(vec![[start].into_iter().chain(last).collect()]), self.tree.root)
    }

    /// The slot for `node`, if it is a terminal in a rule and ignored text is restricted.
    pub(super) fn slot(&mut self, node: NodeId) -> Option<SymbolId> {
        let Node::Spaced(inner) = self.tree.nodes[node] else { return None };
        let mut slots = self.slots.take()?;
        let spacing = slots.spacing.clone();
        let slot = match spacing.occurrences.get(&node) {
            Some(occurrence) => match slots.by_occurrence.get(occurrence).filter(|_| self.purpose == Purpose::Masks) {
                Some(&known) => known,
                None => {
                    let alternatives = self.slot_alternatives(&mut slots, occurrence, self.tree.resolve(inner));
                    let slot = self.add(Definition::Choice(alternatives), node);
                    slots.by_occurrence.insert(occurrence.clone(), slot);
                    slot
                }
            },
            None => {
                let token = self.symbol(inner);
                let gap = slots.gaps[Gap::Closed as usize].filter(|_| !spacing.is_only_where_needed);
                let alternatives = [vec![token]].into_iter().chain(gap.map(|gap| vec![gap, token])).collect();
                self.add(Definition::Choice(alternatives), node)
            }
        };
        slots.choices.insert(slot, true);
        self.slots = Some(slots);
        Some(slot)
    }

    /// The alternatives of a slot: each variant of each piece, and each piece after each kind of gap.
    fn slot_alternatives(&mut self, slots: &mut Slots, occurrence: &Occurrence, body: NodeId) -> Vec<Vec<SymbolId>> {
        let spacing = slots.spacing.clone();
        let mut alternatives = Vec::from_iter(occurrence.can_be_empty.then(Vec::new));
        for &(piece, class) in &occurrence.pieces {
            alternatives.extend(self.variants(slots, piece, Some(class), body));
            for gap in [Gap::Closed, Gap::Open] {
                if let Some((gap, variant)) = slots.gaps[gap as usize].zip(spacing.variant_after(gap, piece)) {
                    alternatives
                        .push(vec![gap, self.terminal(slots, Role { piece, variant, class: Some(class) }, body)]);
                }
            }
        }
        alternatives
    }

    /// One alternative for each variant of `piece`.
    fn variants(
        &mut self,
        slots: &mut Slots,
        piece: PieceId,
        class: Option<ClassId>,
        node: NodeId,
    ) -> Vec<Vec<SymbolId>> {
        let variants = WHOLE_PIECE..slots.spacing.piece(piece).variants.len() as VariantId;
        variants.map(|variant| vec![self.terminal(slots, Role { piece, variant, class }, node)]).collect()
    }

    fn terminal(&mut self, slots: &mut Slots, role: Role, node: NodeId) -> SymbolId {
        let piece = slots.spacing.piece(role.piece);
        *slots.terminals.entry((role, (self.purpose == Purpose::Explanations).then_some(node))).or_insert_with(|| {
            let leaf = match &piece.schema {
                Some(schema) => Leaf::Part(schema.clone()),
                None => Leaf::text(piece.variants[role.variant as usize].clone(), piece.max_tokens),
            };
            self.add(Definition::Terminal(leaf), node)
        })
    }
}
