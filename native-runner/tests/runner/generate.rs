//! `railmask generate` and `railmask serve` as commands.

use railmask_protocol::{FinishReason, Trace};
use railmask_tiny_model::{Template, TinyModel};
use serde_json::json;

use crate::support::*;

const GENERATE: &str = "generate -m tiny.gguf --seed 1 --max-tokens 30";

fn trace(workdir: &Workdir, more: &str) -> Trace {
    workdir.run(&format!("{GENERATE} --json --trace t.json {more}"), &[]).lines();
    Trace::from_json(&workdir.read("t.json")).unwrap()
}

#[test]
fn the_json_line_has_the_text_its_tokens_and_the_timings() {
    let workdir = Workdir::new(TinyModel::default());
    workdir.write("person.json", person_schema());
    let command = format!("{GENERATE} --schema person.json -n 3 -np 1 Hello");
    let lines = workdir.run(&command, &["--json"]).lines();
    let texts: Vec<&str> = lines.iter().map(|line| line["text"].as_str().unwrap()).collect();
    assert!(texts[0] != texts[1] && texts.len() == 3);
    assert_eq!(workdir.run(&command, &[]).stdout, texts.join("\n") + "\n");
    for line in &lines {
        assert_valid(&person_schema(), line["text"].as_str().unwrap());
        assert!((1..=30).contains(&line["tokens"].as_array().unwrap().len()));
        assert_eq!(line["finish_reason"], if line["steered"] == true { "length" } else { "stop" });
        let timings = line["timings"].as_object().unwrap();
        assert_eq!(Vec::from_iter(timings.keys().take(4)), ["prompt_ms", "decode_ms", "mask_ms", "forward_passes"]);
        assert!(timings.values().all(|value| value.as_f64().unwrap() > 0.0));
    }
}

#[test]
fn a_saved_trace_holds_the_prompt_and_every_step() {
    let workdir = Workdir::new(TinyModel::default());
    workdir.write("prompt.txt", "\u{feff}From a file");
    let trace = trace(&workdir, "--system Terse --prompt-file prompt.txt --choice yes --choice no");
    assert_eq!(
        trace.header.prompt,
        "<|im_start|>system\nTerse\n\nAnswer with exactly one of these:\nyes\nno<|im_end|>\n<|im_start|>user\nFrom a file<|im_end|>\n<|im_start|>assistant\n"
    );
    assert!(trace.steps.iter().all(|step| step.odds.is_some()) && trace.steps.last().unwrap().token.special);
    assert_eq!((trace.header.model.name.as_str(), trace.end.unwrap().reason), ("tiny", FinishReason::Stop));
}

#[test]
fn a_model_without_a_template_names_the_two_ways_out() {
    let workdir = Workdir::new(TinyModel { template: Template::Missing, ..TinyModel::default() });
    workdir.run(GENERATE, &["Hello"]).fails(2, &["--raw", "--chat-template"]);
    assert_eq!(trace(&workdir, "--raw <|im_start|>a").header.prompt_tokens, 2);
    workdir.write("own.jinja", "Q: {{ messages[0].content }}");
    assert_eq!(trace(&workdir, "--chat-template own.jinja Hello").header.prompt, "Q: Hello");
    workdir.write("own.jinja", "{% if %}");
    workdir.run(GENERATE, &["--chat-template", "own.jinja", "Hello"]).fails(2, &["chat template", "syntax"]);
}

#[test]
fn thinking_goes_to_standard_error() {
    let workdir = Workdir::new(TinyModel { template: Template::OpensThinking, ..TinyModel::default() });
    let command = format!("{GENERATE} --choice yes --think-budget 8 Hello");
    let (ran, line) = (workdir.run(&command, &[]), workdir.run(&command, &["--json"]).lines().remove(0));
    assert_eq!((ran.stdout.as_str(), &line["text"]), ("yes\n", &json!("yes")));
    assert_says(ran.stderr, &[line["reasoning"].as_str().unwrap()]);
    assert!(workdir.run(&command, &["--json", "--think", "off"]).lines()[0].get("reasoning").is_none());
}

#[test]
fn llama_cpps_flags_work_and_the_default_context_fits() {
    let workdir = Workdir::new(TinyModel { context: Some(1 << 30), ..TinyModel::default() });
    assert_eq!(trace(&workdir, "Hello").header.model.context, 16_384);
    assert_eq!(trace(&workdir, "-c 300 -ngl -1 -np 2 -t 1 -fa on -ctk q8_0 -ctv q8_0 Hello").header.model.context, 300);
    assert_eq!(workdir.run("generate -hf tiny.gguf --max-tokens 1 -fa Hello", &[]).code, Some(0));
    workdir.run(GENERATE, &["-fa", "off", "-ctv", "q8_0", "Hello"]).fails(3, &["flash"]);
}

#[test]
fn bad_input_is_exit_2_and_a_bad_model_exit_3() {
    let workdir = Workdir::new(TinyModel::default());
    workdir.run(GENERATE, &["--top-p", "2", "Hello"]).fails(2, &["top_p must be from 0 to 1"]);
    workdir.run(GENERATE, &["--regex", "x{40}", "Hello"]).fails(2, &["30 tokens", "needs 40"]);
    workdir.run(GENERATE, &["-c", "8", "Hello, there"]).fails(2, &["the context holds 8"]);
    workdir.run(GENERATE, &["--trace", "no/such/folder", "Hello"]).fails(2, &["no/such/folder"]);
    let mut bytes = std::fs::read(workdir.path("tiny.gguf")).unwrap();
    let name = bytes.windows(5).position(|word| word == b"llama").unwrap();
    bytes[name] = b'x';
    std::fs::write(workdir.path("tiny.gguf"), bytes).unwrap();
    workdir.run(GENERATE, &["Hello"]).fails(3, &["tiny.gguf", "xlama"]);
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let workdir = Workdir::new(TinyModel::default());
    let mut running = workdir.spawn("generate -m tiny.gguf -n 100000 --max-tokens 50 Hello", &[]);
    drop(running.0.stdout.take());
    let ran = running.finish();
    assert!(ran.code == Some(0) && !ran.stderr.contains("error"), "{}", ran.stderr);
}

#[cfg(unix)]
#[test]
fn serve_logs_no_prompt_and_ends_on_a_signal() {
    let workdir = Workdir::new(TinyModel::default());
    let (server, log, client) = workdir.serve("-m tiny.gguf --steered-as-stop --whitespace compact");
    workdir.run(&format!("serve -m tiny.gguf --port {}", client.port), &[]).fails(3, &["cannot listen", "--port"]);
    let secret = json!([{"role": "user", "content": "confidential"}]);
    let answer = client.chat(&ask(json!({"messages": secret, "json_schema": score_schema()})));
    assert_eq!(answer.content.len(), r#"{"score":1}"#.len());
    client.post(CHAT, &ask(json!({"messages": secret, "guided_regex": "(confidential"}))).error(400);
    server.signal("TERM");
    let log = std::io::read_to_string(log).unwrap();
    assert!(server.finish().code == Some(0) && !log.contains("confidential"), "{log}");
}

#[cfg(unix)]
#[test]
fn a_trace_that_cannot_be_saved_costs_neither_the_output_nor_the_earlier_trace() {
    let workdir = Workdir::new(TinyModel::default());
    workdir.run(GENERATE, &["--regex", "x{40}", "--trace", "t.json", "Hello"]).fails(2, &["needs 40"]);
    workdir.run(GENERATE, &["--trace", "-", "Hello"]).fails(2, &["name a file"]);
    assert!(!workdir.path("t.json").exists() && !workdir.path("-").exists());
    let earlier = trace(&workdir, "Hello");
    let ran = workdir.shell(&format!("{SMALL_DISK} railmask {GENERATE} --choice yes --json --trace t.json Hello"));
    ran.fails(2, &["cannot write the trace"]);
    assert_eq!(json_lines(&ran.stdout)[0]["text"], "yes");
    assert_eq!(Trace::from_json(&workdir.read("t.json")).unwrap(), earlier);
    let piped = workdir.run(GENERATE, &["--choice", "yes", "--trace", "/dev/stdout", "Hello"]).stdout;
    assert!(Trace::from_json(piped.strip_prefix("yes\n").unwrap()).is_ok());
}
