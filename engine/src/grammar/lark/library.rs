//! The terminals that `%import` can bring in, each as a plain regex for the same texts as Lark's.

pub(super) const MODULES: [&str; 2] = ["common", "unicode"];

const COMMON: &[(&str, &str)] = &[
    ("DIGIT", "[0-9]"),
    ("HEXDIGIT", "[0-9A-Fa-f]"),
    ("INT", "[0-9]+"),
    ("SIGNED_INT", "[+-]?[0-9]+"),
    ("DECIMAL", r"[0-9]+\.[0-9]*|\.[0-9]+"),
    ("_EXP", "[Ee][+-]?[0-9]+"),
    ("FLOAT", r"(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[Ee][+-]?[0-9]+)?|[0-9]+[Ee][+-]?[0-9]+"),
    ("SIGNED_FLOAT", r"[+-]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[Ee][+-]?[0-9]+)?|[0-9]+[Ee][+-]?[0-9]+)"),
    ("NUMBER", r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[Ee][+-]?[0-9]+)?"),
    ("SIGNED_NUMBER", r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[Ee][+-]?[0-9]+)?"),
    ("ESCAPED_STRING", r#""(?:[^"\\\n]|\\.)*""#),
    // This one is in the `common` that Outlines has.
    ("UNESCAPED_STRING", r#""[^"]*""#),
    ("LCASE_LETTER", "[a-z]"),
    ("UCASE_LETTER", "[A-Z]"),
    ("LETTER", "[A-Za-z]"),
    ("WORD", "[A-Za-z]+"),
    ("CNAME", "[A-Za-z_][A-Za-z0-9_]*"),
    ("WS_INLINE", r"[ \t]+"),
    ("WS", r"[ \t\n\f\r]+"),
    ("CR", r"\r"),
    ("LF", r"\n"),
    ("NEWLINE", r"(?:\r?\n)+"),
    ("SH_COMMENT", "#.*"),
    ("CPP_COMMENT", "//.*"),
    ("SQL_COMMENT", "--.*"),
    ("C_COMMENT", r"/\*(?:[^*]|\*+[^*/])*\*+/"),
];

const UNICODE: &[(&str, &str)] = &[("WS_INLINE", r"[ \t\u00A0]+"), ("WS", r"[ \t\n\f\r\u00A0]+")];

fn terminals(module: &str) -> &'static [(&'static str, &'static str)] {
    if module == "unicode" { UNICODE } else { COMMON }
}

pub(super) fn pattern(module: &str, name: &str) -> Option<&'static str> {
    terminals(module).iter().find(|(other, _)| *other == name).map(|(_, pattern)| *pattern)
}

pub(super) fn names(module: &str) -> Vec<&'static str> {
    terminals(module).iter().map(|(name, _)| *name).collect()
}
