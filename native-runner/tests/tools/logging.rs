//! The lines on standard error.

use crate::support::{Folder, Run, binary};

const MISSING_FILE: [&str; 4] = ["check", "--regex", "a", "missing.txt"];

#[test]
fn a_line_has_its_level_in_front_and_no_time_target_or_colour() {
    let folder = Folder::new();
    let noted = folder.pipe("a\n", &["check", "--regex", "a", "-"]).exits(0);
    assert_eq!(noted.err, "note: standard input was matched without its final line break\n");
    let warned = folder.pipe(r#"{"regex": "a", "accept": ["a"], "rejekt": []}"#, &["test", "--vocab=tiny.gguf", "-"]);
    assert_eq!(warned.err, "warning: standard input: line 1: \"rejekt\" is read as a note; did you mean \"reject\"?\n");
    let failed = folder.run(&MISSING_FILE).exits(2);
    assert!(
        failed.err.starts_with("error: cannot read missing.txt: ") && failed.err.lines().count() == 1,
        "{failed:?}"
    );
}

#[test]
fn a_closed_standard_error_does_not_change_the_exit_code() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    Run::of(Folder::new().command(binary()).args(MISSING_FILE).stderr(writer)).exits(2);
}
