//! The delimiters of each markup.
//!
//! [`json::markup`](crate::json::markup) reads any form that [`Delimiters`] can describe, so a new form is a new value.

/// In a delimiter: whitespace, as the style allows it.
pub(crate) const GAP: u8 = b'~';
/// In a delimiter: a line break next to a string, which is no part of its value and may be left out.
pub(crate) const PAD: u8 = b'^';
/// In a delimiter: the key of the member that ends, or [`Delimiters::item_key`] for an item.
pub(crate) const KEY: u8 = b'$';
/// In a delimiter: the name that [`Delimiters::types`] has for the value's type.
pub(crate) const TYPE: u8 = b'%';

/// The delimiters with which an object is written. Strings and keys stand in it as they are, with no escapes.
///
/// A member is `before_key`, its key, `after_key`, and then its value between the two delimiters of its type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Delimiters<'a> {
    /// Its name, as a `style` in a structural tag has it. Empty for a pattern.
    pub name: &'a str,
    /// Around the whole object.
    pub whole: [&'a str; 2],
    /// Between two members or items.
    pub separator: &'a str,
    pub before_key: &'a str,
    pub after_key: &'a str,
    pub string: [&'a str; 2],
    /// Around any other value that is written as JSON.
    pub json: [&'a str; 2],
    /// How the objects and arrays inside are written. `None` if they are JSON.
    pub nested: Option<Nested<'a>>,
    /// The names of a string, a number, a boolean, null, an object and an array, with a space between two.
    pub types: &'a str,
    /// The text that ends a string, and that no string or key may therefore hold. No end of it is also its start.
    /// Empty if strings are written as JSON, like any other value.
    pub terminator: &'a str,
    /// The characters that a key cannot hold, beside those that JSON escapes.
    pub not_in_keys: &'a str,
}

/// The delimiters of the containers in a markup that has them at every depth.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Nested<'a> {
    pub object: [&'a str; 2],
    pub array: [&'a str; 2],
    /// What stands in place of a key before the first item's value, and before each later one.
    pub before_item: [&'a str; 2],
    /// The key that an item counts as having.
    pub item_key: &'a str,
}

const MINIMAX: Delimiters<'_> = Delimiters {
    name: "minimax_xml",
    whole: ["", "~"],
    separator: "",
    before_key: "~<parameter name=\"",
    after_key: "\">",
    string: ["", "</parameter>"],
    json: ["~", "~</parameter>"],
    nested: None,
    types: "",
    terminator: "</parameter>",
    not_in_keys: "",
};

const DEEPSEEK: Delimiters<'_> = Delimiters {
    name: "deepseek_xml",
    before_key: "~<｜DSML｜parameter name=\"",
    after_key: "\" string=\"%\">",
    string: ["", "</｜DSML｜parameter>"],
    json: ["~", "~</｜DSML｜parameter>"],
    types: "true false false false false false",
    terminator: "</｜DSML｜parameter>",
    ..MINIMAX
};

/// The keyword arguments of a Python call.
const PYTHON: Delimiters<'_> = Delimiters {
    name: "python",
    whole: ["(", "~)"],
    separator: "~,",
    before_key: "~",
    after_key: "=",
    string: ["", ""],
    json: ["", ""],
    nested: None,
    types: "",
    terminator: "",
    not_in_keys: "=,()",
};

const GEMMA: Delimiters<'_> = Delimiters {
    name: "gemma",
    whole: ["{", "~}"],
    separator: "~,",
    before_key: "~",
    after_key: "~:~",
    string: ["<|\"|>", "<|\"|>"],
    json: ["", ""],
    nested: Some(Nested { object: ["{", "~}"], array: ["[", "~]"], before_item: ["~"; 2], item_key: "" }),
    types: "",
    terminator: "<|\"|>",
    not_in_keys: ":,<[]{}",
};

/// Gemma 4's form, with the quote of FunctionGemma.
const FUNCTION_GEMMA: Delimiters<'_> =
    Delimiters { name: "function_gemma", string: ["<escape>"; 2], terminator: "<escape>", ..GEMMA };

/// The most bytes of the pattern of a member.
const MAX_PATTERN_BYTES: usize = 256;

impl<'a> Delimiters<'a> {
    pub fn named() -> impl Iterator<Item = Self> {
        Delimiters::STYLES.iter().copied().chain([FUNCTION_GEMMA, PYTHON])
    }

    /// Those of a [pattern](super::Markup), unless a text in it could be divided into members in two ways.
    pub fn of_pattern(pattern: &'a str) -> Option<Self> {
        let [gap, pad] = [GAP, PAD].map(char::from);
        let (before_key, rest) = pattern.split_once("{key}").filter(|_| pattern.len() <= MAX_PATTERN_BYTES)?;
        let (between, close) = rest.split_once("{value}")?;
        let (after_key, open) = between.split_at(between.strip_suffix(pad).unwrap_or(between).len());
        let terminator = close.strip_prefix(pad).unwrap_or(close);
        let is_plain = |text: &str| {
            let is_code = |byte: u8| byte < b' ' || [GAP, PAD, KEY, TYPE, b'\\'].contains(&byte);
            // What follows a key, a gap or a value in JSON must not pass for more of it.
            text.starts_with(|char: char| char.is_ascii_punctuation() || !char.is_ascii())
                && !text.starts_with(['+', '-', '.'])
                && !text.bytes().any(is_code)
        };
        let bytes = terminator.as_bytes();
        let is_sound = before_key.strip_prefix(gap).unwrap_or(before_key).split(gap).all(is_plain)
            && after_key.split(gap).all(is_plain)
            && is_plain(terminator)
            && (1..bytes.len()).all(|length| !bytes.ends_with(&bytes[..length]));
        is_sound.then(|| Self {
            name: "",
            whole: ["", if before_key.starts_with(gap) { "~" } else { "" }],
            before_key,
            after_key,
            string: [open, close],
            json: [open, close],
            terminator,
            not_in_keys: &after_key[..after_key.ceil_char_boundary(1)],
            ..MINIMAX
        })
    }

    /// Whether a string is written as JSON, and not as it is.
    pub fn has_json_strings(&self) -> bool {
        self.terminator.is_empty()
    }

    /// Whether nothing shows if a value inside is a string, an object or an array.
    pub fn hides_containers(&self) -> bool {
        self.types.is_empty() && self.nested.as_ref().is_some_and(|nested| nested.object[0] == self.string[0])
    }
}

impl Delimiters<'static> {
    /// The forms that XGrammar has a `style` for. Qwen's is the first.
    pub const STYLES: &'static [Self] = &[
        Self {
            name: "qwen_xml",
            before_key: "~<parameter=",
            after_key: ">",
            string: ["^", "^</parameter>"],
            not_in_keys: ">",
            ..MINIMAX
        },
        MINIMAX,
        Self {
            name: "minimax_m3_xml",
            before_key: "~]<]minimax[>[<",
            after_key: ">",
            string: ["", "]<]minimax[>[</$>"],
            json: ["", "]<]minimax[>[</$>"],
            nested: Some(Nested {
                object: ["", "~]<]minimax[>[</$>"],
                array: ["", "~]<]minimax[>[</$>"],
                before_item: ["~]<]minimax[>[<item>"; 2],
                item_key: "item",
            }),
            terminator: "]<]minimax[>[",
            not_in_keys: "</>",
            ..MINIMAX
        },
        DEEPSEEK,
        Self {
            name: "deepseek_v4_1_xml",
            before_key: "~<｜DSML｜ parameter name=\"",
            string: ["", "</｜DSML｜ parameter>"],
            json: ["~", "~</｜DSML｜ parameter>"],
            terminator: "</｜DSML｜ parameter>",
            ..DEEPSEEK
        },
        Self {
            name: "glm_xml",
            before_key: "~<arg_key>",
            after_key: "</arg_key>~<arg_value>",
            string: ["", "</arg_value>"],
            json: ["~", "~</arg_value>"],
            terminator: "</arg_value>",
            not_in_keys: "<",
            ..MINIMAX
        },
        Self {
            name: "cohere_xml",
            before_key: "~<cofl:value name=\"",
            after_key: "\" type=\"%\">",
            string: ["", "</cofl:value>"],
            json: ["~", "~</cofl:value>"],
            nested: Some(Nested {
                object: ["", "~</cofl:value>"],
                array: ["", "~</cofl:value>"],
                before_item: ["~<cofl:value type=\"%\">", "<cofl:value type=\"%\">"],
                item_key: "",
            }),
            types: "raw json json json dict list",
            terminator: "</cofl:value>",
            not_in_keys: "&<>",
            ..MINIMAX
        },
        Self {
            name: "kimi_k3_xml",
            before_key: "~<|open|>argument key=\"",
            after_key: "\" type=\"%\"<|sep|>",
            string: ["", "<|close|>argument<|sep|>"],
            json: ["~", "~<|close|>argument<|sep|>"],
            types: "string number boolean null object array",
            terminator: "<|close|>argument<|sep|>",
            not_in_keys: "&",
            ..MINIMAX
        },
        GEMMA,
    ];
}
