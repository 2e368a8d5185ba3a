//! Files as people save them give the same result as clean ones.

use std::io::Write;

use railmask_protocol::Trace;

use crate::support::Folder;

/// The text as editors, PowerShell and gzip would save it.
fn savings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(marked.as_bytes()).unwrap();
    vec![
        text.into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        gzip.finish().unwrap(),
    ]
}

#[test]
fn schemas_and_texts_in_any_encoding() {
    let folder = Folder::new();
    for (schema, text) in savings("{\n\"const\": \"é😀\"\n}\n").into_iter().zip(savings("\"é😀\"\n")) {
        folder.write("schema.json", schema).pipe(text, &["check", "--schema", "schema.json", "-"]).exits(0);
        folder.pipe("\"e😀\"", &["check", "--schema", "schema.json", "-"]).exits(1);
    }
}

#[test]
fn case_files_in_any_encoding_and_with_blank_lines() {
    let folder = Folder::new();
    let cases = "\n{\"regex\": \"é\", \"accept\": [\"é\"]}\n  \n{\"regex\": \"😀\",\n\"reject\": [\"é\"]}\n\n";
    for file in savings(cases) {
        folder.pipe(file, &["test", "-", "--vocab", "tiny.gguf"]).exits(0).prints("2 of 2 cases pass");
    }
}

#[test]
fn another_encoding_is_named_and_not_guessed() {
    let check = |schema: &[u8]| Folder::new().pipe(schema, &["check", "--schema", "-"]).exits(2);
    check(b"{\n\"const\": \"caf\xE9\"}").says("not UTF-8: line 2 has the byte 0xE9");
    check(b"\xFF\xFE{\0}").says("damaged UTF-16");
    check(b"\xFE\xFF\xD8\0\0{").says("damaged UTF-16");
    check(b"\xEF\xBB\xBF\n\n\xE9").says("not UTF-8: line 3 has the byte 0xE9");
    check(b"\x1F\x8B\x08\0").says("gzip");
}

#[test]
fn utf_32_and_unmarked_utf_16_do_not_pass_for_text_with_zeros() {
    let folder = Folder::new();
    for file in [&b"a\0b\0"[..], b"\0a\0b", b"\xFF\xFE\0\0a\0\0\0b\0\0\0", b"\0\0\xFE\xFF\0\0\0a\0\0\0b"] {
        folder.pipe(file, &["generate", "-m", "tiny.gguf", "-"]).exits(2).says("not UTF-8").says("byte-order mark");
        folder.pipe(file, &["check", "--regex", "ab", "-"]).exits(1).says("byte-order mark");
    }
    folder.pipe("a\0b", &["check", "--regex", r"a\x00b", "-"]).exits(0);
}

#[test]
fn a_text_is_matched_unchanged_first_and_any_change_is_reported() {
    let folder = Folder::new();
    let check = |regex, text: &[u8]| folder.pipe(text, &["check", "--regex", regex, "-"]);
    assert_eq!(check(r"a\n", b"a\n").exits(0).err, "");
    assert_eq!(check(r"a\r\n", b"a\r\n").exits(0).err, "");
    check("a", b"a\n").exits(0).says("without its final line break");
    check("a", b"a\r\n").exits(0).says("without its final line break");
    check(r"a\nb\n", b"a\r\nb\r\n").exits(0).says("LF in place of CRLF");
    check("a", b"a \n").exits(1).prints("input:1:2");
    // The fault to show is the real one, not the line end before it.
    check(r"a\nb", b"a\r\nc\r\n").exits(1).prints("input:2:1");
    check("ab", b"a\n").exits(1).prints("the text ends here");
    check(".*", b"a\xFFb").exits(1).prints("input:1:2");
}

#[test]
fn prompts_templates_and_grammars_in_any_encoding() {
    let folder = Folder::new();
    let prompt = |more: &str| {
        let line = format!("generate -m tiny.gguf --grammar g.gbnf --prompt-file p.txt --trace t.json {more}");
        assert_eq!(folder.run(&Vec::from_iter(line.split(' '))).exits(0).out, "éb\n");
        Trace::from_json(&std::fs::read_to_string(folder.path("t.json")).unwrap()).unwrap().header.prompt
    };
    let files = [
        ("p.txt", "aé\n\nb \n\n"),
        ("c.jinja", "Q:\n{{ messages[0].content }}\nA:\n"),
        ("g.gbnf", "root ::= \"é\" b\nb ::= \"b\"\n"),
    ];
    for saving in 0..savings("").len() {
        files.iter().for_each(|(name, text)| _ = folder.write(name, &savings(text)[saving]));
        assert_eq!(prompt("--chat-template c.jinja"), "Q:\naé\n\nb\nA:");
    }
    assert_eq!(prompt("--raw"), "aé\r\n\r\nb \r\n\r\n");
    folder.pipe("\n", &["generate", "-m", "tiny.gguf", "-"]).exits(2).says("standard input holds no prompt");
}

#[test]
fn batches_in_any_encoding() {
    for file in savings("\n{\"id\": \"é\", \"prompt\": \"a\"}\n\n") {
        let folder = Folder::new();
        folder.pipe(file, &["generate", "-m", "tiny.gguf", "--choice", "a", "--batch", "-", "--out", "out"]).exits(0);
        let results = std::fs::read_to_string(folder.path("out")).unwrap();
        assert!(results.starts_with(r#"{"id":"é","text":"a","#) && results.lines().count() == 1, "{results}");
    }
}

#[test]
fn a_schema_may_have_comments_trailing_commas_and_a_wrapper() {
    let folder = Folder::new();
    for saved in [
        "// The score.\n{\"maximum\": 5, /* of five */ \"type\": \"integer\",}",
        r#"{"type": "json_schema", "json_schema": {"name": "score", "strict": true, "schema": {"maximum": 5}}}"#,
        r#"{"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": {"maximum": 5}}}}"#,
        r#"{"type": "function", "function": {"name": "score", "parameters": {"maximum": 5}}}"#,
    ] {
        folder.write("s.json", saved).pipe("5", &["check", "--schema", "s.json", "-"]).exits(0);
        folder.pipe("6", &["check", "--schema", "s.json", "-"]).exits(1).prints("maximum");
    }
}
