//! `railmask diagnose`.

use serde_json::json;

use crate::support::Folder;

#[test]
fn it_names_the_cause_and_its_place_and_exits_with_the_verdict() {
    let (folder, schema) = (Folder::new(), json!({"properties": {"age": {"maximum": 120}}}));
    let body =
        json!({"messages": [{"role": "user", "content": "Who?"}], "format": schema, "options": {"num_predict": 8}});
    folder.write("request.json", format!("\u{feff}{body:#}\r\n"));
    let diagnose =
        |reply: &str, more: &[&str]| folder.pipe(reply, &[&["diagnose", "request.json", "-"], more].concat());

    diagnose("{\"age\": 34}\r\n", &[]).exits(0).prints("the output is valid");
    diagnose(r#"{"age": 340}"#, &[]).exits(1).prints("The output breaks `maximum`").prints("the output:1:");
    let cut = json!({"message": {"content": "{\"a"}, "done": true, "done_reason": "length", "eval_count": 8});
    let report = diagnose(&cut.to_string(), &["--json"]).exits(1).json_lines().remove(0);
    assert_eq!((&report["max_tokens"], &report["findings"][0]["cause"]), (&json!(8), &json!("token_limit")));
    folder.pipe("[]", &["diagnose", "-", "request.json"]).exits(2).says("the request: this is not a JSON object");
}
