//! The patterns of a [`CallFormat`]: fixed text with `{name}`, `{id}` and `{index}` in it. Here they are constrained,
//! matched and filled in, so that the three cannot disagree.

use railmask_engine::{ConstraintSpec, Source, Style};
use railmask_protocol::CallFormat;

pub(crate) const NAME: &str = "{name}";
pub(crate) const ID: &str = "{id}";
pub(crate) const INDEX: &str = "{index}";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece<'a> {
    Text(&'a str),
    Name,
    Id,
    Index,
}

fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    const PLACEHOLDERS: [(&str, Piece<'_>); 3] = [(NAME, Piece::Name), (ID, Piece::Id), (INDEX, Piece::Index)];
    let placeholder = |text: &str| PLACEHOLDERS.into_iter().find(|placeholder| text.starts_with(placeholder.0));
    std::iter::from_fn(move || {
        let (piece, length) = placeholder(rest).map(|(text, piece)| (piece, text.len())).or_else(|| {
            let next = rest.match_indices('{').map(|found| found.0).find(|&at| placeholder(&rest[at..]).is_some());
            let length = next.unwrap_or(rest.len());
            (length > 0).then(|| (Piece::Text(&rest[..length]), length))
        })?;
        rest = &rest[length..];
        Some(piece)
    })
}

/// The text that `pattern` starts with, before its first placeholder.
pub(crate) fn fixed_start(pattern: &str) -> &str {
    if let Some(Piece::Text(text)) = pieces(pattern).next() { text } else { "" }
}

/// `name` as it stands in `pattern`: between quotes, with JSON's escapes.
pub(crate) fn spelt(pattern: &str, name: &str) -> String {
    if pattern.contains("\"{name}\"") { escaped(name) } else { name.into() }
}

/// `text` as the content of a JSON string.
pub(crate) fn escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// The spec of the texts of `pattern`, in which the function is `name`, already [`spelt`].
pub(crate) fn spec(pattern: &str, name: &str) -> Vec<ConstraintSpec> {
    let regex = |regex: &str| ConstraintSpec::new(Source::Regex(regex.into()), Style::default());
    let spec = |piece| match piece {
        Piece::Text(text) => ConstraintSpec::marked(text),
        Piece::Name => ConstraintSpec::literal(name),
        Piece::Id => regex("[0-9A-Za-z_-]{1,40}"),
        Piece::Index => regex("[0-9]{1,6}"),
    };
    pieces(pattern).map(spec).collect()
}

/// The text of `pattern` for the call at `index`.
pub(crate) fn fill(pattern: &str, name: &str, index: usize) -> String {
    let text = |piece| match piece {
        Piece::Text(text) => text.into(),
        Piece::Name => spelt(pattern, name),
        // Mistral's templates insist on nine characters.
        Piece::Id => format!("call{index:05}"),
        Piece::Index => index.to_string(),
    };
    pieces(pattern).map(text).collect()
}

/// Whether a text starts with a pattern.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Match {
    No,
    /// The text is too short to tell.
    Undecided,
    /// It does, for this many bytes.
    Yes(usize),
}

impl Match {
    /// Whether `text` starts with the fixed text `start`.
    pub fn fixed(start: &str, text: &str) -> Self {
        match (text.starts_with(start), start.starts_with(text)) {
            (true, _) => Self::Yes(start.len()),
            (false, true) => Self::Undecided,
            (false, false) => Self::No,
        }
    }

    /// Whether `text` starts with `pattern`, in which the function is `name`, already [`spelt`].
    pub fn pattern(pattern: &str, name: &str, text: &str) -> Self {
        let mut used = 0;
        for piece in pieces(pattern) {
            let rest = &text[used..];
            let run = |is_part: fn(u8) -> bool| match rest.bytes().position(|byte| !is_part(byte)) {
                Some(0) => Self::No,
                Some(length) => Self::Yes(length),
                None => Self::Undecided,
            };
            let found = match piece {
                Piece::Text(fixed) => Self::fixed(fixed, rest),
                Piece::Name => Self::fixed(name, rest),
                Piece::Id => run(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)),
                Piece::Index => run(|byte| byte.is_ascii_digit()),
            };
            let Self::Yes(length) = found else { return found };
            used += length;
        }
        Self::Yes(used)
    }
}

/// Whether each call of `format` is whole by itself, so that free text may stand between and after calls.
pub(crate) fn has_separate_calls(format: &CallFormat) -> bool {
    let between =
        |next: &str| Some(next.strip_prefix(&format.end)?.trim_start() == format.starts.first()?.trim_start());
    format.trigger.is_some() && format.next.as_deref().and_then(between) == Some(true)
}

/// What follows the arguments of every call of `format`, as far as that is fixed.
pub(crate) fn after_arguments(format: &CallFormat) -> &str {
    let (end, next) = (fixed_start(&format.end), fixed_start(format.next.as_ref().unwrap_or(&format.end)));
    &end[..end.floor_char_boundary(end.bytes().zip(next.bytes()).take_while(|(a, b)| a == b).count())]
}
