//! Turns arguments in a [`Markup`](crate::Markup) into JSON as they stream, with the machine that constrained them.
//!
//! Where a markup does not show a value's type, only the schema tells whether `12` is a number or a string, and perhaps
//! only once later members are known. The machine follows every reading, so the JSON that comes out is valid.

use crate::Constraint;
use crate::json::markup::State;
use crate::matcher::Store;

/// Reads one object in a markup. See [`Constraint::markup_reader`].
#[derive(Clone, Debug)]
pub struct MarkupReader {
    constraint: Constraint,
    end: String,
    store: Store,
    /// `None` once the object is over.
    state: Option<State>,
    /// The place in the machine's log up to which the JSON has been given out.
    given: u32,
}

impl Constraint {
    /// A reader of one text of this constraint, if it is a schema [in a markup](crate::ConstraintSpec::in_markup). The
    /// object is over at the first place where it is whole and `end` follows. A value that is valid both as a string
    /// and as something else is read as the latter.
    ///
    /// ```
    /// use railmask_engine::{Compiler, ConstraintSpec, Style};
    ///
    /// let schema = r#"{"properties": {"zip": {"type": "string"}, "days": {"type": "integer"}}}"#;
    /// let spec = ConstraintSpec::in_markup(schema, Style::default(), "<{key}>{value}</>".parse()?);
    /// let mut reader = Compiler::default().compile(&spec)?.markup_reader(".").ok_or("no markup")?;
    /// let mut json = String::new();
    /// assert_eq!(reader.read("<zip>12</><days>12</>. Done", &mut json), 21);
    /// assert!(reader.is_over() && json == r#"{"zip":"12","days":12}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn markup_reader(&self, end: &str) -> Option<MarkupReader> {
        let mut store = Store::default();
        (store.markup.log, store.markup.keeps_readings) = (Some(Vec::new()), true);
        let state = Some(store.run(self.0.machine().markup()?).start());
        Some(MarkupReader { constraint: self.clone(), end: end.into(), store, state, given: 0 })
    }
}

impl MarkupReader {
    /// Reads the start of `text`, appends to `json` what is now certain, and returns the number of bytes read. It
    /// stops before what is, or may yet become, the end; give that to it again with the text that follows.
    pub fn read(&mut self, text: &str, json: &mut String) -> usize {
        let (Some(machine), Some(mut state)) = (self.constraint.0.machine().markup(), self.state) else { return 0 };
        let (mut rest, mut out) = (text, Vec::new());
        self.state = loop {
            let may_end = rest.starts_with(&self.end) || self.end.starts_with(rest);
            if may_end && machine.accepts(&self.store.output, &self.store.markup, &state) {
                if rest.len() < self.end.len() {
                    break Some(state);
                }
                self.store.run(machine).whole_json(&state, self.given, &mut out);
                break None;
            }
            if rest.is_empty() {
                break Some(state);
            }
            let char;
            (char, rest) = rest.split_at(rest.ceil_char_boundary(1));
            match char.bytes().try_fold(state, |state, byte| self.store.run(machine).step(&state, byte)) {
                Some(next) => state = next,
                None => break None,
            }
            self.given = self.store.markup.certain_json(&state, self.given, &mut out);
        };
        *json += &String::from_utf8_lossy(&out);
        text.len() - rest.len()
    }

    /// Whether the object is over, or the text has turned out not to be one of the constraint.
    pub fn is_over(&self) -> bool {
        self.state.is_none()
    }
}
