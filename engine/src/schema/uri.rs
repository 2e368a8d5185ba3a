//! URI references, as far as `$id` and `$ref` need them.
//!
//! `oxiri` resolves them by RFC 3986, without validating: real schemas have spaces and other unescaped characters in
//! their references.

use oxiri::IriRef;
use percent_encoding::percent_decode_str;

/// The part before `#`, and the part after it with its percent escapes decoded.
pub(super) fn split_fragment(reference: &str) -> (&str, String) {
    let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    (address, String::from_utf8_lossy(&Vec::from_iter(percent_decode_str(fragment))).into_owned())
}

/// Resolves `reference` against `base`. Neither has a fragment. `base` may be relative or empty, as for a file; then
/// the result is relative too, and keeps the `..` that lead out of its folder.
pub(super) fn resolve(base: &str, reference: &str) -> String {
    let resolved = IriRef::parse_unchecked(base).resolve_unchecked(&IriRef::parse_unchecked(reference));
    if resolved.is_absolute() || resolved.starts_with('/') {
        return resolved.into_inner();
    }
    let (path, query) = resolved.split_at(resolved.path().len());
    normalize_relative_path(path) + query
}

/// Removes `.` and each `folder/..`, so that one file has one name. The RFC does that only under an absolute base.
fn normalize_relative_path(path: &str) -> String {
    let mut kept: Vec<&str> = Vec::new();
    for segment in path.split('/') {
        match (segment, &kept[..]) {
            (".", _) => {}
            ("..", [.., last]) if *last != ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        kept.push("");
    }
    kept.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_resolve_against_absolute_and_relative_bases() {
        let cases = [
            ("https://example.org/a/b.json?v=1", "c.json", "https://example.org/a/c.json"),
            ("https://example.org/a/b.json?v=1", "", "https://example.org/a/b.json?v=1"),
            ("https://example.org/a/b.json", "../../../c", "https://example.org/c"),
            ("https://example.org/a/b.json", "/c/./d", "https://example.org/c/d"),
            ("https://example.org/a/b.json", "//other.example/c", "https://other.example/c"),
            ("https://example.org", "c", "https://example.org/c"),
            ("urn:example:a", "urn:example:b", "urn:example:b"),
            ("", "./parts/a.json", "parts/a.json"),
            ("", "../a.json?v=../1", "../a.json?v=../1"),
            ("parts/a.json", "../../shared.json", "../shared.json"),
            ("../a.json", "../b.json", "../../b.json"),
            ("/schemas/a.json", "../../b.json", "/b.json"),
            // None of these is a valid URI.
            (
                "https://example.org/my schemas/a.json",
                "./größe {2}.json",
                "https://example.org/my schemas/größe {2}.json",
            ),
            ("http://{host}:port/a/b", "../100%.json", "http://{host}:port/100%.json"),
            ("my parts/a.json", "../Page<User>.json", "Page<User>.json"),
        ];
        for (base, reference, expected) in cases {
            assert_eq!(resolve(base, reference), expected, "{reference} against {base}");
        }
    }

    #[test]
    fn a_fragment_is_decoded_where_it_has_valid_escapes() {
        assert_eq!(split_fragment("a%20b#/c%20d/%C3%A9 é/100%/%zz#"), ("a%20b", "/c d/é é/100%/%zz#".into()));
        assert_eq!(split_fragment("#%FF"), ("", "\u{FFFD}".into()));
    }

    /// `oxiri` is told that its input is valid, so this also shows that it does not panic on any that is not.
    #[test]
    fn every_jumble_of_delimiters_resolves_and_keeps_its_file_name() {
        let pieces = ["", "/", ":", "?", ".", "..", "é"];
        let jumble = |code: usize| [1, 7, 49].map(|weight| pieces[code / weight % 7]).concat();
        for (base, reference) in (0..343 * 343).map(|code| (jumble(code % 343), jumble(code / 343))) {
            resolve(&base, &reference);
            assert!(resolve(&base, &format!("{reference}/a b")).ends_with("a b"), "{reference} against {base}");
        }
    }
}
