//! `railmask doctor` and `--device`, with tiny models on the CPU.

use railmask_tiny_model::{Architecture, Nan, Template, TinyModel};
use serde_json::Value;

use crate::support::{Folder, Run};

fn doctor(model: TinyModel, more: &[&str]) -> Run {
    let folder = Folder::new();
    folder.write("prompt.txt", "a secret ~");
    model.write(&folder.path("m.gguf")).unwrap();
    folder.run(&[&["doctor", "-m", "m.gguf", "--device", "cpu"], more].concat())
}

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    &report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()["outcome"]
}

#[test]
fn a_sound_model_of_any_architecture_is_well() {
    use Architecture::{Attention, Hybrid, Recurrent, SlidingWindow};
    for architecture in [Attention, Recurrent, Hybrid, SlidingWindow] {
        let run = doctor(TinyModel { architecture, ..TinyModel::default() }, &[]).exits(0);
        run.prints("back ends     cpu").prints("CPU features").prints("600 tokens").prints("Verdict: all is well");
    }
}

#[test]
fn the_json_report_has_the_build_the_checks_and_the_speed() {
    let report = doctor(TinyModel::default(), &["--json"]).exits(0).json_lines().remove(0);
    assert_eq!((&report["verdict"], &report["backends"][0]), (&"ok".into(), &"cpu".into()));
    assert!(report["llama_cpp"].is_string() && report["tolerance"].is_f64(), "{report}");
    assert_eq!(report["devices"][0]["name"], "CPU");
    for name in ["file", "chat template", "end tokens", "vocabulary"] {
        assert_eq!(check(&report, name), "ok", "{name}");
    }
    assert!(report.to_string().contains("tool calls are in the format fallback"), "{report}");
    assert!(report["trials"][1]["cpu"]["decode_tokens_per_second"].as_f64().unwrap() > 0.0);
}

#[test]
fn nan_on_the_cpu_is_a_broken_model() {
    let run = doctor(TinyModel { nan: Nan::Always, ..TinyModel::default() }, &[]).exits(3);
    run.prints("NaN logits at step 1").prints("Verdict: the model is broken");
}

#[test]
fn the_users_prompt_reproduces_a_fault_and_stays_out_of_the_report() {
    let model = TinyModel { nan: Nan::AfterByte(b'~'), ..TinyModel::default() };
    doctor(model, &[]).exits(0);
    for more in [&["--json"][..], &["--json", "--raw"]] {
        let run = doctor(model, &[&["--prompt-file", "prompt.txt"], more].concat()).exits(3).prints("broken_model");
        assert!(!run.out.contains("secret"));
    }
    doctor(model, &["--prompt-file", "prompt.txt", "-c", "16"]).exits(2).says("do not fit the context of 16");
}

#[test]
fn chat_templates_are_tried() {
    for (template, code, name, outcome) in [
        (Template::Missing, 0, "chat template", "warning"),
        (Template::Custom("{% if %}"), 3, "chat template", "failed"),
        (Template::Custom("hello"), 3, "chat template", "failed"),
        (Template::Custom("{% for m in messages %}{{ m.content }}{% endfor %}"), 0, "end tokens", "warning"),
    ] {
        let report =
            doctor(TinyModel { template, ..TinyModel::default() }, &["--json"]).exits(code).json_lines().remove(0);
        assert_eq!(check(&report, name), outcome, "{template:?}");
    }
}

#[test]
fn a_damaged_file_is_a_broken_model_and_a_missing_one_is_not() {
    let folder = Folder::new();
    let whole = std::fs::read(folder.path("tiny.gguf")).unwrap();
    folder.write("half.gguf", &whole[..whole.len() / 2]);
    folder.run(&["doctor", "-m", "half.gguf"]).exits(3).prints("cut short").prints("the model is broken");
    let run = folder.run(&["doctor", "-m", "absent.gguf"]).exits(3).prints("back ends").says("absent.gguf");
    assert!(!run.out.contains("Verdict"));
}

#[test]
fn a_device_that_is_not_there_is_an_error() {
    let folder = Folder::new();
    let generate =
        |more: &[&str]| folder.run(&[&["generate", "-m", "tiny.gguf", "--max-tokens", "1", "hi"], more].concat());
    generate(&["--device", "CUDA9"]).exits(3).says("there is no device \"CUDA9\"");
    generate(&["--device", "cpu", "-ngl", "-1"]).exits(0).says("on CPU, 0 of 3 layers offloaded").says("llama.cpp ");
}
