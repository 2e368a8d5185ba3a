//! `railmask export-site`. The browser tests open what it writes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Folder, Run};

const TRACE: &str = include_str!("../../../web/gallery/rating.trace.json");

/// Exports into `site`, offline, so with the tiny model's vocabulary alone.
fn export(folder: &Folder, more: &[&str]) -> Run {
    folder.run(&[&["export-site", "site", "--vocab", "tiny.gguf"], more].concat())
}

fn read_json(folder: &Folder, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.path(name)).unwrap()).unwrap()
}

fn lesson(show: Value) -> String {
    let step = json!({"show": show, "highlight": "path", "say": "Look.", "ask": "And?", "predict": "ending"});
    format!("{{\"version\": 1, \"title\": \"Mine\", \"steps\": [\n  {step}]}}")
}

/// Every file under a folder.
fn contents(path: &Path) -> BTreeMap<String, Vec<u8>> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| contents(&entry.unwrap().path())).collect(),
        Err(_) => [(path.display().to_string(), fs::read(path).unwrap())].into(),
    }
}

#[test]
fn what_is_added_is_listed_under_names_that_are_free_and_plain() {
    let folder = Folder::new();
    let utf16: Vec<u8> = format!("\u{feff}{TRACE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    folder.write("poem.trace.json", TRACE).write("Week #1.json", utf16).write("runs/a.json", TRACE);
    folder.write("course/masks.lesson.json", format!("\u{feff}{}", lesson(json!({"trace": "../runs/a.json"}))));
    let more = ["--trace", "poem.trace.json", "--trace", "Week #1.json", "--lesson", "course/masks.lesson.json"];
    let run = export(&folder, &[&more[..], &["--vocab", "tiny.gguf"]].concat()).exits(0).prints("site");
    run.says("lacks the default model's vocabulary").says("poem.trace.json opens, but its masks");

    let site = read_json(&folder, "site/site.json");
    let ids: Vec<_> = site["examples"].as_array().unwrap()[..3].iter().map(|example| &example["id"]).collect();
    assert_eq!(ids, ["poem-2", "week-1", "poem"]);
    assert_eq!(site["examples"][1]["title"], "Week #1");
    assert_eq!(site["lessons"][9], json!({"id": "masks-2", "title": "Mine", "summary": ""}));
    let copied = read_json(&folder, "site/lessons/masks-2.lesson.json")["steps"][0]["show"]["trace"].clone();
    for name in ["gallery/week-1.trace.json", &format!("lessons/{}", copied.as_str().unwrap())] {
        assert_eq!(read_json(&folder, &format!("site/{name}")), serde_json::from_str::<Value>(TRACE).unwrap());
    }
    assert_eq!(site["vocabularies"].as_array().unwrap().len(), 1);
    assert_eq!(site["vocabularies"][0]["name"], "tiny");
}

#[test]
fn a_bad_input_is_named_with_its_place_and_nothing_is_written() {
    let folder = Folder::new();
    for (flag, text, message) in [
        (
            "--lesson",
            lesson(json!({"example": "pome"})),
            "bad:2:3: step 1: there is no example \"pome\"; there are poem,",
        ),
        ("--lesson", lesson(json!({"trace": "gone.json"})), "bad:2:3: step 1: cannot read gone.json"),
        ("--lesson", lesson(json!({"regx": "a"})), "bad:2:17: unknown field `regx`"),
        ("--lesson", "title: Mine".into(), "bad:1:2: "),
        ("--trace", TRACE[..500].into(), "bad: this is not a Railmask trace, or it is damaged"),
        ("--vocab", "{}".into(), "bad: "),
    ] {
        export(folder.write("bad", text), &[flag, "bad"]).exits(2).says(message);
    }
    folder.run(&["export-site", "site"]).exits(3).says("with --vocab");
    assert!(!folder.path("site").exists());
    folder.run(&["export-site", "bad", "--vocab", "tiny.gguf"]).exits(2).says("bad is not a folder");
}

#[test]
fn exporting_again_replaces_and_removes_only_its_own_unchanged_files() {
    let folder = Folder::new();
    folder.write("site/CNAME", "mine").write("site/gallery/notes.txt", "mine");
    folder.write("old.json", TRACE).write("edited.json", TRACE);
    export(&folder, &["--trace", "old.json", "--trace", "edited.json"]).exits(0);
    folder.write("site/gallery/edited.trace.json", "mine");

    export(&folder, &[]).exits(0);
    assert!(!folder.path("site/gallery/old.trace.json").exists());
    assert_eq!(read_json(&folder, "site/site.json")["examples"][0]["id"], "poem");
    for name in ["site/CNAME", "site/gallery/notes.txt", "site/gallery/edited.trace.json"] {
        assert_eq!(fs::read_to_string(folder.path(name)).unwrap(), "mine");
    }
}

#[test]
fn a_users_own_copy_of_a_file_stays_theirs() {
    let folder = Folder::new();
    export(folder.write("mine.json", TRACE), &["--trace", "mine.json"]).exits(0);
    fs::remove_file(folder.path("site/.railmask-site.json")).unwrap();
    export(&folder, &["--trace", "mine.json"]).exits(0);
    for list in ["site/site.json", "site/offline.json"] {
        fs::remove_file(folder.path(list)).unwrap();
    }
    export(&folder, &[]).exits(0);
    assert!(folder.path("site/gallery/mine.trace.json").exists());
}

#[test]
fn whatever_is_in_the_way_stops_the_export_before_it_writes() {
    let refused = |prepare: &dyn Fn(&Folder), message: &str| {
        let folder = Folder::new();
        prepare(&folder);
        let before = contents(&folder.path(""));
        export(&folder, &[]).exits(2).says(message);
        assert!(contents(&folder.path("")) == before, "{message}");
    };
    let holding = |name: &'static str, text: &'static str| move |folder: &Folder| _ = folder.write(name, text);
    refused(&holding("site/index.html", "my course"), "index.html");
    refused(&holding("site/gallery", "a file"), "poem.trace.json");
    refused(&holding("site/style.css/notes", "a folder"), "style.css");
    refused(&holding("site/.railmask-site.json", r#"{"version": 2, "files": {}}"#), "a newer Railmask");
    refused(&holding("site/.railmask-site.json", r#"{"version": 1, "files": {"../tiny.gguf": []}}"#), "damaged");
    let edited = |folder: &Folder| {
        export(folder, &[]).exits(0);
        folder.write("site/style.css", "my colours");
    };
    refused(&edited, "style.css");
    #[cfg(unix)]
    let linked = |folder: &Folder| {
        folder.write("elsewhere/notes", "mine").write("site/CNAME", "mine");
        std::os::unix::fs::symlink("../elsewhere", folder.path("site/lessons")).unwrap();
    };
    #[cfg(unix)]
    refused(&linked, "masks.lesson.json");
}

#[test]
fn a_teachers_lesson_means_the_teachers_trace_and_may_name_its_vocabulary() {
    let folder = Folder::new();
    let more = ["--trace", "rating.trace.json", "--lesson", "Übung.lesson.json"];
    folder.write(more[1], TRACE).write(more[3], lesson(json!({"example": "rating", "vocabulary": "large"})));
    export(&folder, &more).exits(2).says(r#"needs the vocabulary "large", and the site has ["tiny"]"#);
    folder.write(more[3], lesson(json!({"example": "rating", "vocabulary": "tiny"})));
    export(&folder, &more).exits(0).says("rating.trace.json is #example=rating-2");
    assert_eq!(read_json(&folder, "site/lessons/ubung.lesson.json")["steps"][0]["show"]["example"], "rating-2");
}
