//! A style as the bindings take it.

use railmask_engine::{ExtraKeys, KeyOrder, Spelling, Style, Whitespace};
use serde::Deserialize;

/// The options of a [`Style`], each of which may be left out.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "each field is the style's option of that name")]
pub struct StyleOptions {
    /// An option that is left out is at its widest, and not at its default.
    pub exact: bool,
    pub whitespace: Option<Whitespace>,
    pub key_order: Option<KeyOrder>,
    pub extra_keys: Option<ExtraKeys>,
    pub spelling: Option<Spelling>,
}

impl StyleOptions {
    /// `base`, with the options that are given.
    pub fn over(self, base: Style) -> Style {
        Style {
            whitespace: self.whitespace.unwrap_or(base.whitespace),
            key_order: self.key_order.unwrap_or(base.key_order),
            extra_keys: self.extra_keys.unwrap_or(base.extra_keys),
            spelling: self.spelling.unwrap_or(base.spelling),
        }
    }
}

impl From<StyleOptions> for Style {
    fn from(options: StyleOptions) -> Self {
        let base = if options.exact { Self::exact() } else { Self::default() };
        options.over(base)
    }
}
