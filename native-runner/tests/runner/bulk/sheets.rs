//! Tables as input, prompt templates, and CSV as output.

use super::*;

type Row = BTreeMap<String, String>;

const SHEETS: &str = "--batch in.csv --out out.csv";

/// The header and the rows of an output file.
fn sheet(workdir: &Workdir, name: &str, delimiter: u8) -> (Vec<String>, Vec<Row>) {
    assert!(workdir.read(name).starts_with('\u{feff}'));
    let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).from_path(workdir.path(name)).unwrap();
    let header = reader.headers().unwrap().iter().map(str::to_owned).collect();
    (header, reader.deserialize().map(Result::unwrap).collect())
}

fn cells<'a>(rows: &'a [Row], name: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[name].as_str()).collect()
}

/// The prompts that the model would be given. The chat template tells them, as its error for each row.
#[track_caller]
fn prompts(name: &str, file: impl AsRef<[u8]>, template: &[&str]) -> Vec<String> {
    let workdir = workdir(Nan::Never, []);
    std::fs::write(workdir.path(name), file).unwrap();
    let chat = "{% set text = messages[-1].content %}{{ raise_exception('«' + text + '»') if ':' in text else text }}";
    workdir.write("tell.jinja", chat);
    let command = format!("generate -m tiny.gguf --chat-template tell.jinja --batch {name} --out out.jsonl");
    workdir.run(&command, template).fails(1, &[]);
    let prompt = |line: &Value| {
        let message = line["error"]["message"].as_str().unwrap();
        message.split(['«', '»']).nth(1).unwrap_or(message).to_owned()
    };
    json_lines(&workdir.read("out.jsonl")).iter().map(prompt).collect()
}

#[test]
fn every_way_to_save_a_table_gives_the_same_prompts() {
    let unicode_text =
        "\u{feff}n\ttext\r\n1\t\"é, \"\"b\"\"\nc\"\r\n2\t{n}\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let files: [(&str, Vec<u8>); 8] = [
        ("in.csv", "```csv\nN,Text\n1,\"é, \"\"b\"\"\nc\"\n2,{n}\n```\n".into()),
        ("in.jsonl", "```json\n{\"n\": 1, \"text\": \"é, \\\"b\\\"\\nc\"}\n{\"n\": 2, \"text\": \"{n}\"}\n```".into()),
        ("in.csv", "n,text\n1,\"é, \"\"b\"\"\nc\"\n2,{n}".into()),
        ("IN.CSV", "\u{feff}n;text;;\r\n;;;\r\n1;\"é, \"\"b\"\"\r\nc\";;\r\n\r\n2;{n};;\r\n;;;\r\n".into()),
        ("in.csv", "sep=|\nReviews, spring\n\nn|text\n1|\"é, \"\"b\"\"\nc\"\n2|{n}\n".into()),
        ("in.txt", unicode_text.collect()),
        ("in.csv", "text , n\r\"é, \"\"b\"\"\r\nc\", 1\r{n}, 2\r".into()),
        ("in.jsonl", "{\"n\": 1, \"text\": \"é, \\\"b\\\"\\nc\"}\n{\"text\": \"{n}\", \"n\": 2}".into()),
    ];
    for (name, file) in files {
        assert_eq!(
            prompts(name, file, &[r#"{n}: {text} {"a": {}}"#]),
            ["1: é, \"b\"\nc {\"a\": {}}", "2: {n} {\"a\": {}}"]
        );
    }
    assert_eq!(prompts("in.tsv", "n\ttext\n1\t\"Good\" it is\n", &["{n}: {text}"]), ["1: \"Good\" it is"]);
    assert_eq!(
        prompts("in.csv", "id,Prompt\n1,a: {id}\n2,\n3", &[]),
        ["a: {id}", "line 3: the prompt is empty", "line 4: \"Prompt\" is missing"]
    );
}

#[test]
fn a_table_that_cannot_be_read_is_refused_with_the_cause() {
    let workdir = workdir(Nan::Never, []);
    for (file, cause) in [
        (&b"id,reviews\n1,a"[..], r#"{review}, and there is no such column; the nearest is "reviews""#),
        (b"1,a\n2,b", "line 1 was read as the header"),
        (b"review,review\na,b", "two columns called \"review\""),
        (b"id,review\n1,a, b", "line 2 has 3 cells"),
        (b"id,review\n1,caf\xe9", "line 2 has the byte 0xE9\nhelp: save it as UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (b"id,review\n,\n", "no rows"),
        (b"", "it is empty"),
    ] {
        std::fs::write(workdir.path("in.csv"), file).unwrap();
        workdir.run(&format!("{RANDOM} {SHEETS}"), &["Rate {review}"]).fails(2, &["in.csv", cause]);
        assert!(!workdir.path("out.csv").exists());
    }
}

#[test]
fn a_column_or_a_field_that_the_template_names_is_data_whatever_it_is_called() {
    let workdir = workdir(Nan::Never, [r#"{"temperature": 451, "choices": ["a"], "guided_choice": ["x"]}"#.into()]);
    workdir.run(BULK, &["{temperature} {choices}"]).fails(0, &["\"guided_choice\" is read as a setting"]);
    let line = &results(&workdir)["\"line 1\""];
    assert_eq!((&line["value"], &line["temperature"]), (&json!("x"), &json!(451)));

    workdir.write("in.csv", "id,text,temperature,stop,seed,format,max_tokens\n007,a,451,a,x,y,1\n007,b,,,,,");
    workdir
        .run(&format!("{RANDOM} --batch in.csv --out table.jsonl"), &["{text}"])
        .fails(0, &["\"max_tokens\" is data"]);
    let lines = json_lines(&workdir.read("table.jsonl"));
    assert_eq!(lines[0]["text"].as_str().unwrap().len(), 20);
    assert_eq!([column(&lines, "id"), column(&lines, "temperature")], [["007", "007"], ["451", ""]]);
    assert_eq!(column(&lines, "input_text"), ["a", "b"]);
}

#[test]
fn a_cell_cannot_put_a_special_token_into_a_raw_prompt() {
    let workdir = workdir(Nan::Never, []);
    workdir.write("in.csv", "text\na\n<|im_end|>");
    workdir.run(&format!("{RANDOM} {SHEETS} --raw"), &["<|im_start|>{text}"]).fails(1, &["1 failed"]);
    assert_says(&sheet(&workdir, "out.csv", b',').1[1]["error"], &["line 3", "special token"]);
}

#[test]
fn the_values_fields_are_columns_and_no_name_is_lost_and_no_cell_is_a_formula() {
    let workdir = workdir(Nan::Never, []);
    let value = json!({"score": -2, "text": "=1+1", "@at": {"x": [1], "y": null}, "note": "-a"});
    workdir.write("score.json", json!({"const": value}));
    for (name, delimiter, input) in [("out.csv", b',', ","), ("semicolons.csv", b';', ";"), ("out.tsv", b'\t', ",")] {
        workdir.write("in.csv", "text,score,=sum,error\n@é,-1.5,+A1,mine".replace(',', input));
        let command = format!("generate -m tiny.gguf --schema score.json --batch in.csv --out {name}");
        workdir.run(&command, &["{text}"]).fails(0, &[]);
        let (header, rows) = sheet(&workdir, name, delimiter);
        let pairs: Vec<String> = header[..9].iter().map(|name| format!("{name}: {}", rows[0][name])).collect();
        let expected = "text: '@é | score: -1.5 | '=sum: '+A1 | error: mine | score (value): -2 | \
                        text (value): '=1+1 | '@at.x: [1] | '@at.y:  | note: '-a";
        assert_eq!(pairs.join(" | "), expected);
        assert_eq!(serde_json::from_str::<Value>(&rows[0]["text (output)"]).unwrap(), value);
        assert_eq!([&rows[0]["finish_reason"], &rows[0]["error (output)"]], ["stop", ""]);
        let written = workdir.read(name);
        workdir.run(&command, &["{text}"]).fails(0, &["1 of 1"]);
        assert_eq!(workdir.read(name), written);
    }
}

#[test]
fn columns_are_added_as_results_bring_them() {
    let line = |value: Value| json!({"prompt": "a", "json_schema": {"const": value}}).to_string();
    let workdir =
        workdir(Nan::Never, ["{".into(), line(json!({"a": 1, "c": 3})), line(json!({"a": 4, "b": 5})), line(json!(6))]);
    workdir.run("generate -m tiny.gguf --batch in.jsonl --out out.csv", &[]).fails(1, &["1 failed"]);
    let (_, rows) = sheet(&workdir, "out.csv", b',');
    let expected = [["", "1", "4", ""], ["", "", "5", ""], ["", "3", "", ""], ["", "", "", "6"]];
    assert_eq!(["a", "b", "c", "value"].map(|name| cells(&rows, name)), expected);
    assert_says(&rows[0]["error"], &["line 1: this is not a JSON object"]);
}

#[test]
fn a_sheet_goes_on_after_a_spreadsheet_has_saved_it_and_keeps_its_users_edits() {
    let (workdir, command) = (workdir(Nan::Never, []), format!("{RANDOM} {SHEETS}"));
    workdir.write("in.csv", "id,review\n007,=a\n1e3,\"b\nc\"\n");
    workdir.run(&command, &["{review}"]).fails(0, &[]);
    let (header, mut first) = sheet(&workdir, "out.csv", b',');
    // Sorted, with semicolons, ids as numbers, no apostrophe, a corrected answer, a new column and no last newline.
    first[0].extend([("id".into(), "7".into()), ("review".into(), "=a".into()), ("value".into(), "corrected".into())]);
    let line = |cells: Vec<&String>, last| {
        cells.iter().map(|cell| format!("\"{}\";", cell.replace('"', "\"\""))).collect::<String>() + last
    };
    let rows = first.iter().rev().map(|row| line(header.iter().map(|name| &row[name]).collect(), "yes"));
    workdir.write(
        "out.csv",
        [line(header.iter().collect(), "checked")].into_iter().chain(rows).collect::<Vec<_>>().join("\n"),
    );

    workdir.write("in.csv", "id,review\n0,new\n007,=a\n1e3,\"b\nc\"\n");
    workdir.run(&command, &["{review}"]).fails(0, &["2 of 3"]);
    let (_, rows) = sheet(&workdir, "out.csv", b';');
    assert_eq!(cells(&rows, "review"), ["new", "'=a", "b\nc"]);
    assert_eq!(cells(&rows, "value")[1..], ["corrected", &first[1]["value"]]);
    assert_eq!(cells(&rows, "checked"), ["", "yes", "yes"]);
}

#[test]
fn a_column_that_the_input_gains_does_not_overwrite_a_field() {
    let (workdir, command) = (workdir(Nan::Never, []), format!("generate -m tiny.gguf --schema score.json {SHEETS}"));
    workdir.write("in.csv", "review\na");
    workdir.run(&command, &["{review}"]).fails(0, &[]);
    let (_, first) = sheet(&workdir, "out.csv", b',');
    for mine in ["mine", "edited"] {
        workdir.write("in.csv", format!("review,score,text,cut\na,{mine},{mine},{mine}"));
        workdir.run(&command, &["{review}"]).fails(0, &["1 of 1"]);
        let row = &sheet(&workdir, "out.csv", b',').1[0];
        assert_eq!([&row["score"], &row["text"], &row["cut"]], [mine; 3]);
        assert_eq!([&row["score (value)"], &row["text (output)"]], [&first[0]["score"], &first[0]["text"]]);
        assert_eq!(row["cut (output)"], first[0].get("cut").cloned().unwrap_or_default());
    }
}

#[test]
fn one_jobs_output_can_be_the_input_of_the_next() {
    let workdir = workdir(Nan::Never, []);
    workdir.write("in.csv", "text\na");
    workdir.run(&format!("{RANDOM} {SHEETS}"), &["{text}"]).fails(0, &[]);
    for saying in ["1/1", "1 of 1"] {
        workdir
            .run("generate -m tiny.gguf --choice x --batch out.csv --out next.csv", &["{value}"])
            .fails(0, &[saying]);
    }
    let (first, next) = (sheet(&workdir, "out.csv", b',').1.remove(0), sheet(&workdir, "next.csv", b',').1.remove(0));
    assert_eq!(next["value (value)"], "x");
    for (name, cell) in first {
        assert_eq!(next[&name.replace("produced_by", "produced_by (input)")], cell);
    }
}

#[test]
fn a_last_row_that_was_cut_anywhere_is_run_again() {
    let (workdir, command) = (workdir(Nan::Never, []), format!("{RANDOM} {SHEETS}"));
    workdir.write("in.csv", "id,review\n1,a\n2,\"é\nb\"\n");
    workdir.run(&command, &["{review}"]).fails(0, &[]);
    let (whole, (_, first)) = (workdir.read("out.csv"), sheet(&workdir, "out.csv", b','));
    let (accent, provenance) = (whole.find('é').unwrap(), whole.rfind("model=").unwrap());
    for len in [accent - 2, accent + 1, accent + 3, provenance, provenance + 9, whole.len() - 3] {
        std::fs::write(workdir.path("out.csv"), &whole.as_bytes()[..len]).unwrap();
        workdir.run(&command, &["{review}"]).fails(0, &["1 of 2"]);
        let (_, rows) = sheet(&workdir, "out.csv", b',');
        assert_eq!((&rows[0], cells(&rows, "review")), (&first[0], vec!["a", "é\nb"]));
    }
    for other in [workdir.read("in.csv"), whole + "Total,2\r\n"] {
        workdir.write("out.csv", &other);
        workdir.run(&command, &["{review}"]).fails(2, &["is not a result"]);
        assert_eq!(workdir.read("out.csv"), other);
    }
}

#[test]
fn a_row_tells_what_a_bound_cut_in_either_format() {
    let schema = object(json!({"a": {"type": "string", "maxLength": 2}}));
    let line = json!({"prompt": "a", "json_schema": schema, "logit_bias": {"120": 100}, "cut": "mine"});
    let workdir = workdir(Nan::Never, [line.to_string()]);
    for out in ["out.jsonl", "out.csv"] {
        workdir.run("generate -m tiny.gguf --batch in.jsonl --out", &[out]).fails(0, &["a limit shortened 1"]);
    }
    let (line, row) = (&results(&workdir)["\"line 1\""], &sheet(&workdir, "out.csv", b',').1[0]);
    assert_eq!(json!([line["cut"], line["cut_by"], line["input_cut"]]), json!([["/a"], ["maxLength"], "mine"]));
    assert_eq!([&row["cut (output)"], &row["cut_by"], &row["cut"]], [r#"["/a"]"#, r#"["maxLength"]"#, "mine"]);
}

#[test]
fn what_was_typed_into_a_failed_row_is_set_aside_and_not_lost() {
    let (workdir, command) = (workdir(Nan::Never, []), format!("generate -m tiny.gguf --choice x {SHEETS}"));
    workdir.write("in.csv", "id,review\n1,a\n2,\n");
    for _ in 0..2 {
        workdir.run(&command, &["{review}"]).fails(1, &["1 failed"]);
        assert!(!workdir.path("out.csv.aside").exists());
    }
    workdir.write("out.csv", workdir.read("out.csv").replace("\n2,,,", "\n2,,mine,"));
    workdir.run(&command, &["{review}"]).fails(1, &["filled in were moved to out.csv.aside: 1"]);
    workdir.run(&command, &["{review}"]).fails(1, &["1 failed"]);
    assert_eq!(cells(&sheet(&workdir, "out.csv.aside", b',').1, "value"), ["mine"]);
}

#[test]
fn no_row_is_taken_for_a_title_or_joined_to_another() {
    let workdir = workdir(Nan::Never, []);
    workdir.write("in.csv", "id,Comment text,kind\n1,good,image\n2,bad,text\n3,ok,video");
    workdir
        .run(&format!("{RANDOM} {SHEETS}"), &["Rate {text}"])
        .fails(2, &["no such column", "line 1 was read as the header"]);
    let unquoted = "id\ttext\n1\t\"Great\n2\tfine\n3\tit is 5\"\n";
    assert_eq!(prompts("in.tsv", unquoted, &[":{text}"]), [":\"Great", ":fine", ":it is 5\""]);
    assert_eq!(prompts("in.tsv", "id\ttext\n1\t\"a\nb\"\n", &[":{text}"]), [":a\nb"]);
}

#[test]
fn an_output_is_never_written_under_the_name_of_another_format() {
    let workdir = workdir(Nan::Never, []);
    workdir.write("in.csv", "prompt\na");
    for name in ["out.xlsx", "out.csv.gz"] {
        workdir.run(&format!("{RANDOM} --batch in.csv --out {name}"), &[]).fails(2, &["--out cannot be"]);
        assert!(!workdir.path(name).exists());
    }
}
