//! The ways in which models write a call's arguments other than as JSON, each as its delimiters.
//!
//! [`json::markup`](crate::json::markup) reads any form that a [`Markup`] can describe, so a new form is a new value.

/// How the values of a schema are written. The default is JSON, with no string ruled out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Writing {
    pub markup: Option<&'static Markup>,
    /// Texts that no string and no key may hold.
    pub excludes: Vec<String>,
}

/// In a delimiter: whitespace, as the style allows it.
pub(crate) const GAP: u8 = b'~';
/// In a delimiter: a line break next to a string, which is no part of its value and may be left out.
pub(crate) const PAD: u8 = b'^';
/// In a delimiter: the key of the member that ends, or [`Markup::item_key`] for an item.
pub(crate) const KEY: u8 = b'$';
/// In a delimiter: the name that [`Markup::types`] has for the value's type.
pub(crate) const TYPE: u8 = b'%';

/// The delimiters with which an object is written. Strings and keys stand in it as they are, with no escapes.
///
/// A member is `before_key`, its key, `after_key`, and then its value between the two delimiters of its type.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Markup {
    /// Its name as a `style` in a structural tag.
    pub name: &'static str,
    /// Around the whole object.
    pub whole: [&'static str; 2],
    /// Between two members or items.
    pub separator: &'static str,
    pub before_key: &'static str,
    pub after_key: &'static str,
    pub string: [&'static str; 2],
    /// Around any other value that is written as JSON.
    pub json: [&'static str; 2],
    /// How the objects and arrays inside are written. `None` if they are JSON.
    pub nested: Option<Nested>,
    /// The names of a string, a number, a boolean, null, an object and an array, with a space between two.
    pub types: &'static str,
    /// The text that ends a string, and that no string or key may therefore hold. No end of it is also its start.
    pub terminator: &'static str,
    /// The characters that a key cannot hold, beside those that JSON escapes.
    pub not_in_keys: &'static str,
}

/// The delimiters of the containers in a [`Markup`] that has them at every depth.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Nested {
    pub object: [&'static str; 2],
    pub array: [&'static str; 2],
    /// What stands in place of a key before the first item's value, and before each later one.
    pub before_item: [&'static str; 2],
    /// The key that an item counts as having.
    pub item_key: &'static str,
}

const MINIMAX: Markup = Markup {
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

const DEEPSEEK: Markup = Markup {
    name: "deepseek_xml",
    before_key: "~<｜DSML｜parameter name=\"",
    after_key: "\" string=\"%\">",
    string: ["", "</｜DSML｜parameter>"],
    json: ["~", "~</｜DSML｜parameter>"],
    types: "true false false false false false",
    terminator: "</｜DSML｜parameter>",
    ..MINIMAX
};

impl Writing {
    /// The texts that no string and no key may hold.
    pub fn excluded(&self) -> impl Iterator<Item = &str> {
        self.excludes.iter().map(String::as_str).chain(self.markup.map(|markup| markup.terminator))
    }
}

impl Markup {
    /// Whether nothing shows if a value inside is a string, an object or an array.
    pub fn hides_containers(&self) -> bool {
        self.types.is_empty() && self.nested.as_ref().is_some_and(|nested| nested.object[0] == self.string[0])
    }

    /// The forms that XGrammar has a `style` for. Qwen's is the first.
    pub const ALL: &[Self] = &[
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
        Self {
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
        },
    ];
}
