//! The values of `format`, each written from its RFC's grammar and built once in a process.

use std::sync::OnceLock;

use super::dfa::{Language, SetOp, UNBOUNDED, combine};
use super::number::MAX_PLAIN_DIGITS;
use super::pattern::BoundedLanguage;
use super::{calendar, ecma, punycode};
use crate::util::context::CompileContext;

/// The texts of a format. Where it is not a regular language, `surely` is a subset of its texts and `at_most` a
/// superset.
pub(crate) struct Format {
    pub surely: BoundedLanguage,
    pub at_most: Option<BoundedLanguage>,
    /// Where it has a run of digits that can go on for ever: the texts in which none does.
    plain: Option<OnceLock<BoundedLanguage>>,
}

impl Format {
    /// The texts that the plain spelling keeps, unless that is all of them.
    pub fn plain(&self) -> Option<&BoundedLanguage> {
        Some(self.plain.as_ref()?.get_or_init(|| {
            let short_runs = compile(&format!(r"(?![^]*\d{{{}}})[^]*", MAX_PLAIN_DIGITS + 1), UNBOUNDED);
            join(SetOp::And, self.surely.clone(), &short_runs.language)
        }))
    }
}

/// Every format that draft 2020-12 defines.
pub(crate) const NAMES: [&str; 19] = [
    "date-time",
    "date",
    "time",
    "duration",
    "email",
    "idn-email",
    "hostname",
    "idn-hostname",
    "ipv4",
    "ipv6",
    "uri",
    "uri-reference",
    "iri",
    "iri-reference",
    "uuid",
    "uri-template",
    "json-pointer",
    "relative-json-pointer",
    "regex",
];

/// The format of this name, built on first use. `None` unless the name is one of [`NAMES`].
pub(crate) fn find(name: &str) -> Option<&'static Format> {
    static BUILT: [OnceLock<Format>; NAMES.len()] = [const { OnceLock::new() }; NAMES.len()];
    let index = NAMES.iter().position(|known| *known == name)?;
    Some(BUILT[index].get_or_init(|| build(name)))
}

/// `hostname` as drafts 4 and 6 define it, by RFC 1034 alone. Punycode is a label like any other there.
pub(crate) fn old_hostname() -> &'static Format {
    static BUILT: OnceLock<Format> = OnceLock::new();
    BUILT.get_or_init(|| Format { surely: compile(&hostname(false), 253), at_most: None, plain: None })
}

const BUILT_IN: &str = "the built-in formats are well formed and small, as their tests show";

fn build(name: &str) -> Format {
    let regular = |surely| Format { surely, at_most: None, plain: None };
    let between = |surely, at_most| Format { surely, at_most: Some(at_most), plain: None };
    let whole = |source: &str| compile(source, UNBOUNDED);
    let dated =
        |language: Result<_, _>| BoundedLanguage { language: language.expect(BUILT_IN), min: 0, max: UNBOUNDED };
    let format = match name {
        "date-time" => regular(dated(calendar::date_time())),
        "date" => regular(dated(calendar::date())),
        "time" => regular(dated(calendar::time())),
        "duration" => regular(whole(&duration())),
        "email" => between(compile(&email(&hostname(true)), 254), whole(&email_at_most())),
        "idn-email" => {
            // The limits count bytes, so few characters beyond ASCII are sure to fit.
            let international = format!(r"[a-zA-Z0-9_+\-{IDN_LETTERS}]{{1,20}}@(?=.{{1,48}}$){}", idn_hostname());
            between(compile(&format!("{}|{international}", email(&hostname(true))), 254), whole("[^]+@[^]+"))
        }
        "hostname" => between(known_hostnames(), old_hostname().surely.clone()),
        "idn-hostname" => between(join(SetOp::Or, known_hostnames(), &whole(&idn_hostname()).language), whole("[^]+")),
        "ipv4" => regular(whole(&ipv4())),
        "ipv6" => regular(whole(&ipv6())),
        "uri" => regular(whole(&uri(false, false))),
        "uri-reference" => regular(whole(&uri(false, true))),
        "iri" => regular(whole(&uri(true, false))),
        "iri-reference" => regular(whole(&uri(true, true))),
        "uuid" => regular(whole(&format!("{HEX}{{8}}(-{HEX}{{4}}){{3}}-{HEX}{{12}}"))),
        "uri-template" => regular(whole(&uri_template())),
        "json-pointer" => regular(whole(POINTER)),
        "relative-json-pointer" => regular(whole(&format!("(0|[1-9][0-9]*)(#|{POINTER})"))),
        _ => between(whole(&regex()), whole("[^]*")),
    };
    Format { plain: matches!(name, "date-time" | "time" | "duration").then(OnceLock::new), ..format }
}

fn compile(source: &str, max: u32) -> BoundedLanguage {
    let counted = ecma::parse(source).expect(BUILT_IN).pattern.compile(&CompileContext::built_in()).expect(BUILT_IN);
    BoundedLanguage { max: counted.max.min(max), ..counted }
}

/// Joins two languages within the lengths of the first.
fn join(op: SetOp, left: BoundedLanguage, right: &Language) -> BoundedLanguage {
    BoundedLanguage {
        language: combine(&CompileContext::built_in(), op, &left.language, right).expect(BUILT_IN),
        ..left
    }
}

/// The host names that have no punycode, or only such as is known to be valid.
fn known_hostnames() -> BoundedLanguage {
    join(SetOp::And, old_hostname().surely.clone(), &punycode::known_names().expect(BUILT_IN))
}

const HEX: &str = "[0-9a-fA-F]";
const POINTER: &str = "(/([^~/]|~[01])*)*";
/// Letters that are valid in a label wherever they stand: Latin, Greek, Cyrillic, kana, Han and Hangul.
const IDN_LETTERS: &str = "à-öø-ÿα-ρσ-ωа-яぁ-ゖァ-ヺ一-龥가-힣";
/// RFC 3987's `ucschar`.
const UCS: &str = r"\u{A0}-\u{D7FF}\u{F900}-\u{FDCF}\u{FDF0}-\u{FFEF}\u{10000}-\u{1FFFD}\u{20000}-\u{2FFFD}\u{30000}-\u{3FFFD}\u{40000}-\u{4FFFD}\u{50000}-\u{5FFFD}\u{60000}-\u{6FFFD}\u{70000}-\u{7FFFD}\u{80000}-\u{8FFFD}\u{90000}-\u{9FFFD}\u{A0000}-\u{AFFFD}\u{B0000}-\u{BFFFD}\u{C0000}-\u{CFFFD}\u{D0000}-\u{DFFFD}\u{E1000}-\u{EFFFD}";
/// RFC 3987's `iprivate`.
const PRIVATE: &str = r"\u{E000}-\u{F8FF}\u{F0000}-\u{FFFFD}\u{100000}-\u{10FFFD}";

/// RFC 3339, appendix A.
fn duration() -> String {
    let time = r"T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)";
    format!(r"P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({time})?|{time}|\d+W)")
}

/// RFC 1123. A label with hyphens in its third and fourth places is valid only if it is good punycode.
fn hostname(without_punycode: bool) -> String {
    let guard = if without_punycode { "(?![^.]{2}--)" } else { "" };
    let label = format!("{guard}[a-zA-Z0-9]([a-zA-Z0-9-]{{0,61}}[a-zA-Z0-9])?");
    format!(r"{label}(\.{label})*")
}

/// Names short enough that their punycode is sure to fit.
fn idn_hostname() -> String {
    let label = format!("[a-z0-9{IDN_LETTERS}]{{1,11}}");
    format!(r"{label}(\.{label}){{0,3}}")
}

const ATOM: &str = r"[a-zA-Z0-9!#$%&'*+/=?^_`{|}~\-]+";

/// RFC 5321's `Mailbox`, within that RFC's limit of 64 characters before the `@`.
fn email(domain: &str) -> String {
    let local = format!(r#"(?=[^@]{{1,64}}@){ATOM}(\.{ATOM})*|"([ !#-\[\]-~]|\\[ -~]){{1,31}}""#);
    format!(r"({local})@({domain}|\[({}|IPv6:({}))\])", ipv4(), ipv6())
}

fn email_at_most() -> String {
    format!(r#"({ATOM}(\.{ATOM})*|"([ !#-\[\]-~]|\\[ -~])*")@({}|\[[!-Z^-~]+\])"#, hostname(false))
}

fn ipv4() -> String {
    let octet = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
    format!(r"{octet}(\.{octet}){{3}}")
}

/// RFC 3986's `IPv6address`: eight groups, of which `::` stands for at least one.
fn ipv6() -> String {
    let group = format!("{HEX}{{1,4}}");
    let last_two = format!("({group}:{group}|{})", ipv4());
    let mut forms = vec![format!("({group}:){{6}}{last_two}")];
    for after in 0..=7 {
        let before = if after == 7 { String::new() } else { format!("(({group}:){{0,{}}}{group})?", 6 - after) };
        forms.push(match after {
            0 => format!("{before}::"),
            1 => format!("{before}::{group}"),
            _ => format!("{before}::({group}:){{{}}}{last_two}", after - 2),
        });
    }
    forms.join("|")
}

/// RFC 3986, or RFC 3987 if `international`.
fn uri(international: bool, may_be_relative: bool) -> String {
    let (ucs, private) = if international { (UCS, PRIVATE) } else { ("", "") };
    let plain = r"a-zA-Z0-9\-._~!$&'()*+,;=";
    let with = |more: &str| format!("([{plain}{ucs}{more}]|%{HEX}{{2}})");
    let host = format!(r"(\[({}|[vV]{HEX}+\.[{plain}:]+)\]|{}*)", ipv6(), with(""));
    let segments = format!("(/{}*)*", with(":@"));
    let rooted = format!("//({}*@)?{host}(:[0-9]*)?{segments}|/({}+{segments})?", with(":"), with(":@"));
    let absolute = format!(r"[a-zA-Z][a-zA-Z0-9+\-.]*:({rooted}|{}+{segments})?", with(":@"));
    let start = if may_be_relative { format!("({absolute}|{rooted}|{}+{segments})?", with("@")) } else { absolute };
    format!(r"{start}(\?{}*)?(#{}*)?", with(&format!(":@/?{private}")), with(":@/?"))
}

/// RFC 6570.
fn uri_template() -> String {
    let name_char = format!("([a-zA-Z0-9_]|%{HEX}{{2}})");
    let variable = format!(r"{name_char}(\.?{name_char})*(\*|:[1-9][0-9]{{0,3}})?");
    let literal = format!(r"[!#$&(-;=?-\[\]_a-z~{UCS}{PRIVATE}]|%{HEX}{{2}}");
    format!(r"({literal}|\{{[+#./;?&=,!@|]?{variable}(,{variable})*\}})*")
}

/// The regexes of everyday use: literals, classes, counts, anchors, and groups up to four deep.
fn regex() -> String {
    let escape = r"\\[dDwWsSnrt\^$.*+?()[\]{}|/\\]";
    let ranges = [('0', '9'), ('a', 'z'), ('A', 'Z')].into_iter();
    let ranges: Vec<String> =
        ranges.flat_map(|(first, last)| (first..=last).map(move |lo| format!("{lo}-[{lo}-{last}]"))).collect();
    let class = format!(r"\[\^?([^\\[\]\-^&~\n\r]|{escape}|\\-|{})+-?\]", ranges.join("|"));
    let ordered: Vec<String> = (0..=9).map(|least| format!("{least},([{least}-9]|[1-9][0-9]{{1,2}})")).collect();
    let count = format!(r"(([*+?]|\{{([1-9]?[0-9],?|{})\}})\??)?", ordered.join("|"));
    let single = format!(r"[^\\^$*+?()[\]{{}}|\n\r]|{escape}|{class}");
    (0..4).fold(format!(r"(({single}){count}|[\^$|]|\\b)*"), |inner, _| {
        format!(r"(({single}|\((\?:)?{inner}\)){count}|[\^$|]|\\b)*")
    })
}
