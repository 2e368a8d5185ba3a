//! The ways in which models write a call's arguments other than as JSON.
//!
//! A [`Markup`] names or describes one. `delimiters` has what the machine needs to know of it, and `write` writes a
//! value in it.

mod delimiters;
mod write;

use std::fmt;
use std::str::FromStr;

pub(crate) use delimiters::{Delimiters, GAP, KEY, PAD, TYPE};
use serde::{Deserialize, Serialize};

/// What the text of a markup starts with if values may also be written as Python's literals.
const PYTHON_LITERALS: &str = "python:";

/// A way of writing an object other than as JSON, such as `<parameter=city>Oslo</parameter>`. See
/// [`ConstraintSpec::in_markup`](crate::ConstraintSpec::in_markup).
///
/// Its text is one of these:
///
/// - the name of a `style` of a structural tag, such as `gemma`; or `function_gemma`, whose quote is `<escape>`;
/// - `python`, for the keyword arguments of a Python call: `(city="Oslo", exact=True)`;
/// - the pattern of one member, with `{key}` and `{value}` in it. Strings stand in it as they are, and other values as
///   JSON. Before `{value}`, `~` is whitespace; on either side of it, `^` is a line break that may be left out.
///
/// After the prefix `python:`, what would be JSON may also have `True`, `False`, `None` and strings in single quotes.
///
/// ```
/// use railmask_engine::Markup;
///
/// let markup: Markup = "<arg name='{key}'>{value}</arg>".parse()?;
/// let written = markup.write(&serde_json::json!({"city": "Oslo", "days": [1]}));
/// assert_eq!(written, "<arg name='city'>Oslo</arg><arg name='days'>[1]</arg>");
/// assert!("<arg>{value}</arg>".parse::<Markup>().is_err());
/// # Ok::<(), railmask_engine::UnknownMarkup>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Markup(String);

/// A text that is not that of a [`Markup`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is neither the name of a markup nor the pattern of a member that can be read without doubt")]
pub struct UnknownMarkup(String);

impl Markup {
    /// The markups that have a name.
    pub fn named() -> impl Iterator<Item = Self> {
        Delimiters::named().map(|delimiters| Self(delimiters.name.into()))
    }

    /// This markup, in which values may also be written as Python's literals.
    pub fn with_python_literals(&self) -> Self {
        if self.has_python_literals() { self.clone() } else { Self([PYTHON_LITERALS, &self.0].concat()) }
    }

    /// Whether a string has JSON's quotes and escapes, and does not stand as it is.
    pub fn escapes_strings(&self) -> bool {
        self.delimiters().has_json_strings()
    }

    pub(crate) fn has_python_literals(&self) -> bool {
        self.0.starts_with(PYTHON_LITERALS) || self.escapes_strings()
    }

    pub(crate) fn delimiters(&self) -> Delimiters<'_> {
        self.find_delimiters().expect("a markup is checked when it is made")
    }

    fn find_delimiters(&self) -> Option<Delimiters<'_>> {
        let text = self.0.strip_prefix(PYTHON_LITERALS).unwrap_or(&self.0);
        Delimiters::named().find(|named| named.name == text).or_else(|| Delimiters::of_pattern(text))
    }
}

impl TryFrom<String> for Markup {
    type Error = UnknownMarkup;

    fn try_from(text: String) -> Result<Self, UnknownMarkup> {
        let markup = Self(text);
        if markup.find_delimiters().is_some() { Ok(markup) } else { Err(UnknownMarkup(markup.0)) }
    }
}

impl FromStr for Markup {
    type Err = UnknownMarkup;

    fn from_str(text: &str) -> Result<Self, UnknownMarkup> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How the texts of a source are written. By default they stand as they are, and a schema's values are JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Writing {
    /// How the values of a schema are written.
    pub markup: Option<Markup>,
    /// Texts that no string and no key may hold. Only a schema inside a structural tag has any.
    #[serde(skip)]
    pub excludes: Vec<String>,
    /// Whether a text is written as the content of a JSON string.
    pub is_escaped: bool,
}

impl Writing {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn delimiters(&self) -> Option<Delimiters<'_>> {
        self.markup.as_ref().map(Markup::delimiters)
    }

    /// The texts that no string and no key may hold.
    pub fn excluded(&self) -> impl Iterator<Item = &str> {
        let terminator = self.delimiters().filter(|it| !it.has_json_strings()).map(|it| it.terminator);
        self.excludes.iter().map(String::as_str).chain(terminator)
    }
}
