//! Decoding with every layer on a GPU. `make test-gpu` runs these, in a build that has a back end for one.
//!
//! They use tiny models, so that a software driver gets through them, and need no network.

use std::io::{BufRead, BufReader, Read};
use std::process::Child;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use railmask_protocol::Trace;
use railmask_tiny_model::{Architecture, Nan, TinyModel};
use serde_json::{Value, json};

use crate::support::{Folder, Run, binary};

const ALL_LAYERS: &str = "3 of 3 layers offloaded";

/// The first GPU's name. It is always passed by name, so that nothing can fall back to the CPU.
static GPU: LazyLock<String> = LazyLock::new(|| {
    let report = Folder::new().run(&["doctor", "-m", "tiny.gguf", "--json"]).json_lines().remove(0);
    let is_gpu = |device: &&Value| device["kind"].as_str().unwrap().ends_with("gpu");
    let gpu = report["devices"].as_array().unwrap().iter().find(is_gpu).expect("llama.cpp finds no GPU");
    println!("on {} ({})", gpu["name"], gpu["description"]);
    gpu["name"].as_str().unwrap().to_owned()
});

fn with_model(model: TinyModel) -> Folder {
    let folder = Folder::new();
    model.write(&folder.path("tiny.gguf")).unwrap();
    folder
}

fn generate(folder: &Folder, device: &str, more: &[&str]) -> Run {
    folder.run(&[&["generate", "-m", "tiny.gguf", "--device", device], more].concat())
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn poems_and_scores_are_valid() {
    let poem = json!({"type": "string", "minLength": 150, "maxLength": 200});
    for (key, value) in [("poem", poem), ("score", json!({"type": "integer", "minimum": 1, "maximum": 5}))] {
        let (schema, folder) =
            (json!({"type": "object", "properties": {key: value}, "required": [key]}), Folder::new());
        folder.write("schema.json", schema.to_string());
        let run = generate(&folder, &GPU, &["--schema", "schema.json", "-n", "2", "--seed", "1", "--json", "Write."]);
        let outputs = run.exits(0).says(ALL_LAYERS).json_lines();
        assert_eq!(outputs.len(), 2);
        for output in outputs {
            let value = serde_json::from_str(output["text"].as_str().unwrap()).unwrap();
            assert!(output["finish_reason"] == "stop" && jsonschema::is_valid(&schema, &value), "{output}");
        }
    }
}

/// Greedy output on the GPU is the CPU's, up to a step where the CPU itself all but tied.
fn check_greedy(folder: &Folder, model: &str, tokens: &str, offloaded: &str) {
    let [cpu, gpu] = [("cpu", "on CPU, 0 of"), (&GPU, offloaded)].map(|(device, place)| {
        let settings = ["--temperature", "0", "--max-tokens", tokens, "--trace", "trace.json"];
        let prompt = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n";
        folder
            .run(&[&["generate", "-m", model, "--device", device, "--raw", prompt], &settings[..]].concat())
            .exits(0)
            .says(place);
        serde_json::from_slice::<Trace>(&std::fs::read(folder.path("trace.json")).unwrap()).unwrap().steps
    });
    let same = cpu.iter().zip(&gpu).take_while(|(cpu, gpu)| cpu.token == gpu.token).count();
    println!("{model}: {same} of {} greedy tokens are the CPU's", cpu.len());
    if let Some(step) = cpu.get(same) {
        let likeliest = &step.odds.as_ref().unwrap().before;
        let taken = likeliest.iter().find(|candidate| candidate.token == gpu[same].token);
        assert!(taken.is_some_and(|taken| likeliest[0].logprob - taken.logprob < 0.05), "step {same}: {likeliest:?}");
    }
    assert!(same > 0);
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn greedy_output_is_the_cpus() {
    use Architecture::{Attention, Hybrid, Recurrent, SlidingWindow};
    for architecture in [Attention, Recurrent, Hybrid, SlidingWindow] {
        check_greedy(&with_model(TinyModel { architecture, ..TinyModel::default() }), "tiny.gguf", "32", ALL_LAYERS);
    }
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn the_default_model_agrees_for_a_few_tokens() {
    let cached = Run::of(std::process::Command::new(binary()).arg("pull").env("HF_HUB_OFFLINE", "1"));
    if cached.code == Some(0) {
        check_greedy(&Folder::new(), cached.out.trim_end(), "7", "31 of 31 layers offloaded");
    } else {
        println!("skipped: the default model is not in the cache; `railmask pull` fetches it");
    }
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn doctor_compares_the_gpu_with_the_cpu() {
    let doctor = |folder: Folder| folder.run(&["doctor", "-m", "tiny.gguf", "--device", &GPU, "--json"]);
    let report = doctor(Folder::new()).exits(0).json_lines().remove(0);
    assert_eq!((&report["model"]["layers_offloaded"], &report["verdict"]), (&json!(3), &json!("ok")));
    for trial in report["trials"].as_array().unwrap() {
        // No difference at all would mean that the CPU had computed both.
        assert!((1e-9..0.05).contains(&trial["difference"].as_f64().unwrap()), "{trial}");
    }
    doctor(with_model(TinyModel { nan: Nan::Always, ..TinyModel::default() })).exits(3).prints("broken_model");
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn nan_fails_the_self_test() {
    let folder = with_model(TinyModel { nan: Nan::Always, ..TinyModel::default() });
    generate(&folder, &GPU, &["hi"]).exits(3).says(&GPU).says("failed its self-test: it gave NaN logits at step 1");
    generate(&folder, "auto", &["hi"]).exits(3).says("FALLING BACK TO THE CPU").says("NaN logits at step 1 on CPU");
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn a_gpu_that_overflows_is_left_for_the_cpu() {
    let folder = with_model(TinyModel { nan: Nan::InHalfPrecision, ..TinyModel::default() });
    let doctor = folder.run(&["doctor", "-m", "tiny.gguf", "--device", &GPU]);
    if doctor.code == Some(0) && !doctor.out.contains("llvmpipe") {
        return println!("skipped: this GPU has the range for the model");
    }
    doctor.exits(3).prints("Verdict: the device is broken");
    let arguments = ["--temperature", "0", "--max-tokens", "8", "hi"];
    generate(&folder, &GPU, &arguments).exits(3).says("failed its self-test");
    let fallen = generate(&folder, "auto", &arguments).exits(0).says("FALLING BACK TO THE CPU");
    assert_eq!(fallen.out, generate(&folder, "cpu", &arguments).out);
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn on_nan_cpu_hands_the_request_to_the_cpu() {
    // This model is at fault, so the CPU fails too, and shows by its name that it was asked.
    let folder = with_model(TinyModel { nan: Nan::AfterByte(b'~'), ..TinyModel::default() });
    let run = generate(&folder, &GPU, &["--on-nan", "cpu", "~"]).exits(3).says(ALL_LAYERS);
    run.says(&format!("warning: the model gave NaN logits at step 1 on {}", *GPU)).says("at step 1 on CPU");
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn the_layers_are_as_asked_and_the_cpu_touches_no_gpu() {
    let folder = Folder::new();
    for (layers, place) in [("-1", ALL_LAYERS), ("2", "2 of 3 layers offloaded"), ("0", "on CPU, 0 of 3")] {
        generate(&folder, "auto", &["-ngl", layers, "--max-tokens", "2", "hi"]).exits(0).says(place);
    }
    let report =
        folder.run(&["doctor", "-m", "tiny.gguf", "--device", "cpu", "--json"]).exits(0).json_lines().remove(0);
    assert!(report["devices"].as_array().unwrap().iter().all(|device| device["name"] != *GPU), "{report}");
}

#[cfg(feature = "vulkan")]
#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn a_context_that_does_not_fit_costs_layers_or_is_an_error() {
    let folder = Folder::new();
    // Only this back end can be told to refuse memory. The cache of one layer is 1 MiB.
    let generate = |device| {
        let arguments = ["generate", "-m", "tiny.gguf", "--device", device, "-c", "8192", "--max-tokens", "2", "hi"];
        Run::of(folder.command(binary()).args(arguments).env("GGML_VK_FORCE_MAX_BUFFER_SIZE", "1500000"))
    };
    generate("auto").exits(0).says("warning: only 2 of 3 layers").says("2 of 3 layers offloaded");
    generate(&GPU).exits(3).says("do not fit").says(" free").says("8192 tokens");
}

struct Server {
    child: Child,
    url: String,
}

impl Server {
    fn start(folder: &Folder) -> Self {
        let arguments = ["serve", "-m", "tiny.gguf", "--device", &GPU, "--port", "0", "-np", "4"];
        let mut server = Self { child: folder.command(binary()).args(arguments).spawn().unwrap(), url: String::new() };
        let mut log = BufReader::new(server.child.stderr.take().unwrap()).lines().map_while(Result::ok);
        server.url = log.find_map(|line| Some(line.strip_prefix("Playground: ")?.to_owned())).unwrap();
        let health: Value = serde_json::from_str(&server.get("health")).unwrap();
        assert!(health["model"]["device"].as_str().unwrap().starts_with(&*GPU), "{health}");
        assert_eq!(health["model"]["layers_offloaded"], 3);
        server
    }

    fn agent() -> ureq::Agent {
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
    }

    fn get(&self, path: &str) -> String {
        Self::agent().get(format!("{}{path}", self.url)).call().unwrap().body_mut().read_to_string().unwrap()
    }

    fn metric(&self, name: &str) -> u64 {
        let name = format!("railmask_{name} ");
        self.get("metrics").lines().find_map(|line| line.strip_prefix(&name)).unwrap().parse().unwrap()
    }

    fn post(&self, body: Value) -> impl Read {
        let request = Self::agent().post(format!("{}v1/completions", self.url)).content_type("application/json");
        request.send(body.to_string()).unwrap().into_body().into_reader()
    }

    /// Twenty-four greedy letters, or the error.
    fn complete(&self, prompt: &str) -> Result<String, String> {
        let body = json!({"prompt": prompt, "temperature": 0, "max_tokens": 24, "guided_regex": "[a-z]{24}"});
        let reply: Value = serde_json::from_reader(self.post(body)).unwrap();
        reply["choices"][0]["text"].as_str().map(str::to_owned).ok_or_else(|| reply["error"]["message"].to_string())
    }

    fn complete_together<const N: usize>(&self, prompts: [&str; N]) -> [Result<String, String>; N] {
        std::thread::scope(|scope| {
            prompts.map(|it| scope.spawn(move || self.complete(it))).map(|it| it.join().unwrap())
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn a_batch_gives_each_request_what_it_gets_alone() {
    let server = Server::start(&Folder::new());
    let prompts = ["one", "the second prompt", "3", "and a fourth, which is longer than the others"];
    let alone = prompts.map(|prompt| server.complete(prompt));
    let passes = server.metric("forward_passes_total");
    assert_eq!(server.complete_together(prompts), alone);
    assert!(alone.iter().all(Result::is_ok) && alone[0] != alone[1], "{alone:?}");
    assert!(server.metric("forward_passes_total") - passes < passes, "no forward pass was shared");
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn a_cancelled_request_frees_its_slot_and_leaves_no_trace() {
    let server = Server::start(&Folder::new());
    let before = Ok(server.complete("one").unwrap());
    let mut stream = server.post(json!({"prompt": "one", "max_tokens": 4000, "min_tokens": 4000, "stream": true}));
    stream.read_exact(&mut [0; 300]).unwrap();
    drop(stream);
    let deadline = Instant::now() + Duration::from_secs(60);
    while server.metric("slots_busy") > 0 {
        assert!(Instant::now() < deadline, "the slot is still busy");
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(server.metric("tokens_generated_total") < 4000);
    assert_eq!(server.complete("one"), before);
}

#[test]
#[ignore = "needs a GPU: make test-gpu"]
fn nan_in_one_request_fails_that_one_alone() {
    let server = Server::start(&with_model(TinyModel { nan: Nan::AfterByte(b'~'), ..TinyModel::default() }));
    let before = Ok(server.complete("one").unwrap());
    let [beside, failed] = server.complete_together(["one", "one ~"]);
    let failed = failed.unwrap_err();
    assert!(
        failed.contains(&format!("NaN logits at step 1 on {}", *GPU)) && failed.contains("railmask doctor"),
        "{failed}"
    );
    assert_eq!([beside, server.complete("one")], [before.clone(), before]);
    assert!(server.metric("non_finite_logits_total") > 0);
}
