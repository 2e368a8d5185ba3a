//! Style: how much of a constraint's exact language generation may use.
//!
//! A constraint says which texts are valid; style says how they may be written. It never admits an invalid text, and it
//! yields where it would leave nothing to write. Of the options, `spelling` applies to regexes too, and `spelling` and
//! `whitespace` to Lark grammars.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The four style options. [`Style::default`] suits generation; [`Style::exact`] admits every valid text.
///
/// ```
/// use railmask_engine::{KeyOrder, Style};
///
/// let style = Style { key_order: KeyOrder::Any, whitespace: "compact".parse()?, ..Style::default() };
/// assert_ne!(style, Style::exact());
/// # Ok::<(), railmask_engine::UnknownStyleValue>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Style {
    /// What may stand between two JSON tokens, and how much of a grammar's ignored text between two terminals.
    pub whitespace: Whitespace,
    /// The order of an object's keys.
    pub key_order: KeyOrder,
    /// Whether keys that the schema does not mention may appear.
    pub extra_keys: ExtraKeys,
    /// How numbers, keys and enum values are spelt, and how regexes and terminals are read.
    pub spelling: Spelling,
}

impl Style {
    /// Every option at its widest.
    pub fn exact() -> Self {
        Self {
            whitespace: Whitespace::Any,
            key_order: KeyOrder::Any,
            extra_keys: ExtraKeys::Allow,
            spelling: Spelling::Any,
        }
    }

    /// This style with one option at its widest.
    pub fn widened(&self, option: StyleOption) -> Self {
        let mut style = self.clone();
        match option {
            StyleOption::Whitespace => style.whitespace = Whitespace::Any,
            StyleOption::KeyOrder => style.key_order = KeyOrder::Any,
            StyleOption::ExtraKeys => style.extra_keys = ExtraKeys::Allow,
            StyleOption::Spelling => style.spelling = Spelling::Any,
        }
        style
    }

    /// One option as it is written on the command line, such as `--key-order declared`.
    pub fn flag(&self, option: StyleOption) -> String {
        match option {
            StyleOption::Whitespace => format!("--whitespace {}", self.whitespace),
            StyleOption::KeyOrder => format!("--key-order {}", self.key_order),
            StyleOption::ExtraKeys => format!("--extra-keys {}", self.extra_keys),
            StyleOption::Spelling => format!("--spelling {}", self.spelling),
        }
    }
}

/// Names one field of [`Style`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StyleOption {
    /// [`Style::whitespace`].
    Whitespace,
    /// [`Style::key_order`].
    KeyOrder,
    /// [`Style::extra_keys`].
    ExtraKeys,
    /// [`Style::spelling`].
    Spelling,
}

/// A word that is not a value of the style option it was given for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown value {found:?}; expected {expected}")]
pub struct UnknownStyleValue {
    found: String,
    expected: &'static str,
}

/// What may stand between two JSON tokens. Nothing may stand around the whole document.
///
/// Under Lark's `%ignore` it bounds the ignored text between two terminals, as `docs/grammars.md` lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Whitespace {
    /// Nothing, one space, or a line break and up to 40 spaces or tabs.
    #[default]
    Bounded,
    /// Nothing.
    Compact,
    /// One space after each comma and colon, and nothing elsewhere.
    Spaced,
    /// Any run of JSON whitespace. A model can pad for ever.
    Any,
    /// Runs of JSON whitespace that match this regex.
    Regex(String),
}

impl Whitespace {
    /// The regex of [`Self::Bounded`] in JSON, and the length of its longest text.
    pub(crate) const BOUNDED: &str = r" ?|\r?\n[ \t]{0,40}";
    pub(crate) const LONGEST_BOUNDED: u32 = 42;
}

impl FromStr for Whitespace {
    type Err = UnknownStyleValue;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        Ok(match word {
            "bounded" => Self::Bounded,
            "compact" => Self::Compact,
            "spaced" => Self::Spaced,
            "any" => Self::Any,
            _ => match word.strip_prefix("regex:") {
                Some(regex) => Self::Regex(regex.to_owned()),
                None => {
                    let expected = "bounded, compact, spaced, any or regex:PATTERN";
                    return Err(UnknownStyleValue { found: word.to_owned(), expected });
                }
            },
        })
    }
}

impl fmt::Display for Whitespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bounded => f.write_str("bounded"),
            Self::Compact => f.write_str("compact"),
            Self::Spaced => f.write_str("spaced"),
            Self::Any => f.write_str("any"),
            Self::Regex(regex) => write!(f, "regex:{regex}"),
        }
    }
}

impl TryFrom<String> for Whitespace {
    type Error = UnknownStyleValue;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        word.parse()
    }
}

impl From<Whitespace> for String {
    fn from(whitespace: Whitespace) -> Self {
        whitespace.to_string()
    }
}

/// Declares an option with two values, the first being the default.
macro_rules! two_valued {
    ($(#[$doc:meta])* $name:ident { $(#[$a_doc:meta])* $a:ident = $a_word:literal, $(#[$b_doc:meta])* $b:ident = $b_word:literal }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $(#[$a_doc])*
            #[default]
            #[serde(rename = $a_word)]
            $a,
            $(#[$b_doc])*
            #[serde(rename = $b_word)]
            $b,
        }

        impl FromStr for $name {
            type Err = UnknownStyleValue;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $a_word => Ok(Self::$a),
                    $b_word => Ok(Self::$b),
                    _ => Err(UnknownStyleValue { found: word.to_owned(), expected: concat!($a_word, " or ", $b_word) }),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    Self::$a => $a_word,
                    Self::$b => $b_word,
                })
            }
        }
    };
}

two_valued! {
    /// The order of an object's keys.
    KeyOrder {
        /// No key before a required one that is declared ahead of it. An optional key that was skipped may still come.
        Declared = "declared",
        /// Any order.
        Any = "any"
    }
}

two_valued! {
    /// Whether keys that the schema does not mention may appear.
    ExtraKeys {
        /// Only declared keys, if the object has at least one in `properties` and says nothing of others.
        /// Keywords that an older draft ignores, such as those beside `$ref`, count too.
        Auto = "auto",
        /// Whatever the schema allows, as its draft reads it.
        Allow = "allow"
    }
}

two_valued! {
    /// How numbers, keys and enum values are spelt, and how regexes and terminals are read.
    Spelling {
        /// Bounded digits, integers without fraction or exponent, no needless escapes. In a regex `\d` is ASCII. In
        /// Lark, terminals that would run together are kept apart, and a lazy repeat stops at the first chance.
        Plain = "plain",
        /// Every spelling that JSON has, and every text that a regex or a grammar derives.
        Any = "any"
    }
}
