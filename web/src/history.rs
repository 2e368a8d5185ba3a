//! Undo and redo within one document.
//!
//! What is kept of an action is the [`Change`] that reverses it, and never a snapshot. So undoing it leaves alone all
//! that has been done to other parts of the document since. Typing has the history of its own text box.

use std::mem::{replace, swap};

use railmask_engine::Source;
use railmask_protocol::site::Test;
use railmask_protocol::{Chat, Message, Prompt, Request, Tool};

use crate::paths::{BranchId, Paths, Removed};
use crate::setup::{Kind, Setup};

const MAX_ACTIONS: usize = 100;

/// One change to a document. Where it has an `Option`, `Some` is inserted and `None` removes.
#[derive(Clone)]
pub enum Change {
    Test(usize, Option<Test>),
    Message(usize, Option<Message>),
    Tool(usize, Option<Tool>),
    Branch(BranchId, Option<Box<Removed>>),
    Prompt(Prompt),
    /// Another constraint, with the drafts of the other kinds.
    Constraint(Option<Source>, Vec<Source>),
    /// Another request, with the drafts of the other kinds of constraint.
    Request(Box<Request>, Vec<Source>),
}

impl Change {
    /// Puts a constraint in the editor. The one that is there stays as a draft, if it is of another kind.
    pub fn constraint(setup: &Setup, source: Option<Source>) -> Self {
        let mut setup = setup.clone();
        setup.switch(Kind::of(source.as_ref()));
        Self::Constraint(source, setup.drafts)
    }

    pub fn request(setup: &Setup, request: Request) -> Self {
        let mut setup = setup.clone();
        setup.adopt(request);
        Self::Request(Box::new(setup.request), setup.drafts)
    }

    /// Makes the change, and returns the one that reverses it. `None` if what it is about is no longer there.
    fn apply(self, setup: &mut Setup, paths: &mut Paths) -> Option<Self> {
        fn chat(setup: &mut Setup) -> Option<&mut Chat> {
            if let Prompt::Chat(chat) = &mut setup.request.prompt { Some(chat) } else { None }
        }
        Some(match self {
            Self::Test(at, test) => Self::Test(at, toggle(&mut setup.tests, at, test)?),
            Self::Message(at, message) => Self::Message(at, toggle(&mut chat(setup)?.messages, at, message)?),
            Self::Tool(at, tool) => Self::Tool(at, toggle(&mut chat(setup)?.tools, at, tool)?),
            Self::Branch(id, None) => Self::Branch(id, Some(Box::new(paths.remove(id)?))),
            Self::Branch(id, Some(removed)) => {
                paths.restore(*removed);
                Self::Branch(id, None)
            }
            Self::Prompt(prompt) => Self::Prompt(replace(&mut setup.request.prompt, prompt)),
            Self::Constraint(source, drafts) => {
                Self::Constraint(replace(&mut setup.request.constraint, source), replace(&mut setup.drafts, drafts))
            }
            Self::Request(mut request, drafts) => {
                swap(&mut setup.request, &mut request);
                Self::Request(request, replace(&mut setup.drafts, drafts))
            }
        })
    }
}

/// Inserts `item`, or without one removes the item at `at` and returns it.
fn toggle<T>(list: &mut Vec<T>, at: usize, item: Option<T>) -> Option<Option<T>> {
    let Some(item) = item else { return (at < list.len()).then(|| Some(list.remove(at))) };
    list.insert(at.min(list.len()), item);
    Some(None)
}

/// The two ways through a history.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Undo,
    Redo,
}

/// For each [`Direction`], the actions by name with the changes that go that way, the next one last.
#[derive(Clone, Default)]
pub struct History([Vec<(String, Change)>; 2]);

impl History {
    /// Makes a change, under a name such as "remove the test".
    pub fn act(&mut self, name: String, change: Change, setup: &mut Setup, paths: &mut Paths) {
        let [done, undone] = &mut self.0;
        done.extend(change.apply(setup, paths).map(|reverse| (name, reverse)));
        done.drain(..done.len().saturating_sub(MAX_ACTIONS));
        undone.clear();
    }

    /// The name of the action that is next in this direction.
    pub fn next(&self, direction: Direction) -> Option<&str> {
        self.0[direction as usize].last().map(|(name, _)| name.as_str())
    }

    /// Undoes or redoes one action, and returns the branch that this has brought back, if any.
    pub fn go(&mut self, direction: Direction, setup: &mut Setup, paths: &mut Paths) -> Option<BranchId> {
        let (name, change) = self.0[direction as usize].pop()?;
        let reverse = change.apply(setup, paths)?;
        let restored = if let Change::Branch(id, None) = reverse { Some(id) } else { None };
        self.0[1 - direction as usize].push((name, reverse));
        restored
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::paths::tests::recorded;
    use crate::paths::{Link, Origin};

    #[test]
    fn undo_reverses_one_action_and_keeps_later_edits() {
        let tests = ["a", "b"].map(|text| Test { text: text.into(), accept: true }).to_vec();
        let (mut setup, mut paths) = (Setup { tests: tests.clone(), ..Setup::default() }, Paths::default());
        let mut history = History::default();
        history.act("remove".into(), Change::Test(0, None), &mut setup, &mut paths);
        setup.request.prompt = Prompt::Raw("later".into());
        history.go(Direction::Undo, &mut setup, &mut paths);
        assert_eq!((&setup.tests, &setup.request.prompt), (&tests, &Prompt::Raw("later".into())));
        history.go(Direction::Redo, &mut setup, &mut paths);
        assert_eq!((&setup.tests[..], history.next(Direction::Redo)), (&tests[1..], None));
    }

    #[test]
    fn a_branch_comes_back_with_its_place_and_its_children() {
        let (mut setup, mut paths, mut history) = (Setup::default(), Paths::default(), History::default());
        for parent in [None, Some((1, Link::Fork(1))), Some((2, Link::Fork(2))), Some((2, Link::Unconstrained)), None] {
            paths.add(Origin::Live, parent, recorded(&[]).trace);
        }
        let before = paths.clone();
        for id in [2, 1] {
            history.act("remove".into(), Change::Branch(id, None), &mut setup, &mut paths);
        }
        assert_eq!([1, 2].map(|_| history.go(Direction::Undo, &mut setup, &mut paths)), [Some(1), Some(2)]);
        assert_eq!(paths, before);
    }

    #[test]
    fn a_file_that_replaced_a_draft_gives_it_back() {
        let (mut setup, mut paths, mut history) = (Setup::default(), Paths::default(), History::default());
        setup.request.constraint = Kind::Regex.source("mine");
        setup.switch(Kind::Schema);
        let before = setup.clone();
        history.act("open".into(), Change::constraint(&setup, Kind::Regex.source("file")), &mut setup, &mut paths);
        history.go(Direction::Undo, &mut setup, &mut paths);
        assert_eq!(setup, before);
    }
}
