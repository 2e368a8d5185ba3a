//! The four failures that Railmask exists to end, on the real model wherever it can be made to show them.

use std::io::Read;
use std::path::Path;

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::sampling::LlamaSampler;
use railmask::model::llama::{self, LoadOptions};
use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;
use railmask_engine::{TokenKind, Vocabulary};
use railmask_protocol::FinishReason;
use railmask_tiny_model::{Nan, TinyModel};
use serde_json::{Value, json};

use crate::scripted_model::Scripted;
use crate::support::*;

fn poem_schema() -> Value {
    object(json!({"poem": {"type": "string", "minLength": 150, "maxLength": 200}}))
}

#[test]
fn twenty_sampled_poems_finish_valid_with_no_token_limit() {
    let (workdir, _turn) = (Workdir::new(TinyModel::default()), default_model());
    workdir.write("poem.json", poem_schema());
    let poems =
        workdir.run("generate --schema poem.json -n 20 --seed 1 --json", &["Write a long poem about rain."]).lines();
    assert_eq!(poems.iter().map(|poem| poem["text"].to_string()).collect::<std::collections::HashSet<_>>().len(), 20);
    for poem in poems {
        assert_eq!(poem["finish_reason"], "stop");
        assert_valid(&poem_schema(), poem["text"].as_str().unwrap());
    }
}

#[test]
fn a_model_that_always_prefers_whitespace_finishes_the_poem() {
    let files = [Some(default_model().0), mistral()];
    for path in files.iter().flatten() {
        let vocabulary = llama::load_vocabulary(path).unwrap().vocabulary;
        let blank = |token: &u32| vocabulary.bytes(*token).unwrap().trim_ascii().is_empty();
        let whitespace: Vec<u32> = (0..vocabulary.len() as u32).filter(blank).collect();
        let model = Scripted::new(vocabulary, move |_, logits| {
            whitespace.iter().for_each(|&token| logits[token as usize] = 30.0)
        });
        let body = json!({"prompt": "A poem:", "json_schema": poem_schema(), "n": 2, "seed": 1, "budget": false});
        for choice in Served::new(model).post(COMPLETIONS, &body).ok()["choices"].as_array().unwrap() {
            assert_eq!(choice["finish_reason"], "stop");
            assert_valid(&poem_schema(), choice["text"].as_str().unwrap());
        }
    }
}

/// The default model, with the first bytes of one tensor overwritten.
fn write_default_model_with(target: &Path, tensor: &str, nan: &[u8]) {
    let mut bytes = std::fs::read(default_model().0).unwrap();
    // A tensor's entry is its name, its dimensions, its type, and where it lies after the padded list of entries.
    let number = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    let (mut at, mut offset) = (Vocabulary::gguf_header_len(&bytes).unwrap(), None);
    for _ in 0..number(8) {
        let name = &bytes[at + 8..at + 8 + number(at)];
        at += 8 + name.len();
        at += 4 + 8 * usize::from(bytes[at]) + 4 + 8;
        offset = offset.or((name == tensor.as_bytes()).then(|| number(at - 8)));
    }
    let start = at.next_multiple_of(32) + offset.unwrap();
    bytes[start..start + nan.len()].copy_from_slice(nan);
    std::fs::write(target, bytes).unwrap();
}

#[test]
fn nan_in_a_tensor_is_exit_3_and_names_the_logits_the_step_and_the_device() {
    let workdir = Workdir::new(TinyModel { nan: Nan::Always, ..TinyModel::default() });
    // The 16-bit scale of one block of a matrix; and one number of a norm, which llama.cpp's rounding would hide.
    write_default_model_with(&workdir.path("matrix.gguf"), "blk.9.ffn_down.weight", &[0x00, 0x7E]);
    write_default_model_with(&workdir.path("norm.gguf"), "output_norm.weight", &f32::NAN.to_le_bytes());
    workdir.write("score.json", score_schema());
    let _turn = default_model();
    for model in ["tiny.gguf", "matrix.gguf", "norm.gguf"] {
        for constraint in ["", " --schema score.json"] {
            let ran =
                workdir.run(&format!("generate -m {model} --device cpu -c 256{constraint}"), &["--raw", "Score:"]);
            ran.fails(3, &["NaN logits at step", "on CPU", "railmask doctor"]);
            // Only what the constraint forces comes before the first logits.
            assert!("{\"score\":".starts_with(ran.stdout.trim_end()), "{}", ran.stdout);
        }
    }
}

/// llama.cpp's own greedy decoding, with nothing of the runner's.
fn bare_greedy(path: &Path, prompt: &str, most: usize) -> Vec<i32> {
    let model =
        LlamaModel::load_from_file(llama::backend(), path, &LlamaModelParams::default().with_n_gpu_layers(0)).unwrap();
    let params = LlamaContextParams::default().with_n_threads(1).with_n_threads_batch(1);
    let (mut context, mut sampler) = (model.new_context(llama::backend(), params).unwrap(), LlamaSampler::greedy());
    let (mut tokens, mut read) = (model.vocab().tokenize(prompt.as_bytes(), true, true), 0);
    let start = tokens.len();
    while tokens.len() - start < most {
        let mut batch = LlamaBatch::new(tokens.len(), 1);
        (read..tokens.len()).for_each(|at| batch.add(tokens[at], at as i32, &[0], at + 1 == tokens.len()).unwrap());
        context.decode(&mut batch).unwrap();
        read = tokens.len();
        match sampler.sample(&context, batch.n_tokens() - 1) {
            end if model.vocab().is_eog(end) => break,
            token => tokens.push(token),
        }
    }
    tokens[start..].iter().map(|token| token.0).collect()
}

#[test]
fn greedy_output_equals_a_bare_llama_cpp_loop() {
    let (workdir, (path, _turn)) = (Workdir::new(TinyModel::default()), default_model());
    let system = "<|im_start|>system\nBe brief.<|im_end|>\n";
    let chat = |question| format!("{system}<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n");
    let cases = [
        (&["--raw", "Once upon a time"][..], "Once upon a time".to_owned()),
        (&["--raw", "日本の首都は"], "日本の首都は".to_owned()),
        (&["--system", "Be brief.", "What is the capital of France?"], chat("What is the capital of France?")),
    ];
    for (arguments, prompt) in cases {
        let line =
            workdir.run("generate --device cpu --temperature 0 --max-tokens 48 --json", arguments).lines().remove(0);
        assert_eq!(line["tokens"], json!(bare_greedy(&path, &prompt, 48)), "{line}");
    }
}

#[test]
fn a_character_that_exists_only_as_bytes_is_generated_and_streams_whole() {
    let (path, _turn) = default_model();
    let served = Served::with(load(&path, LoadOptions::default()), RunnerOptions::default(), ServerOptions::default());
    let mut message = start(1, None, json!({"forced_tokens": false}));
    message["request"]["constraint"] = json!({"regex": "[🦀🦑]{2}"});
    let run = served.socket().ask(message);
    assert!(run.steps.iter().any(|step| str::from_utf8(&step.token.bytes.0).is_err()));
    assert!(run.text.chars().count() == 2 && run.text.chars().all(|character| "🦀🦑".contains(character)), "{run:?}");
}

#[test]
fn the_engine_reads_every_token_as_llama_cpp_does() {
    let files = [Some(default_model().0), mistral()];
    for path in files.iter().flatten() {
        let model = llama::load_vocabulary(path).unwrap();
        let (theirs, ours) = (&model.vocabulary, Vocabulary::from_gguf(model.header.as_ref().unwrap()).unwrap());
        assert!(ours.len() >= 32_000 && ours.len() == theirs.len());
        for token in 0..ours.len() as u32 {
            assert_eq!(
                (ours.bytes(token), ours.kind(token)),
                (theirs.bytes(token), theirs.kind(token)),
                "token {token}"
            );
        }
        assert_eq!(format!("{:016x}", ours.fingerprint()), model.info.vocabulary_hash);
        for text in ["{\"first_name\": \"Zoë\", \"age\": 1234}", "  two\n\n\tspaces, isn't it? 🦀", "hello"] {
            let tokens = model.tokenizer.tokenize_rest(text);
            assert_eq!(ours.tokenize(text.as_bytes()).unwrap(), tokens, "{text}");
            assert!(tokens.iter().all(|&token| ours.kind(token) == Some(TokenKind::Ordinary)));
        }
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_generation_and_keeps_what_it_wrote() {
    let (workdir, _turn) = (Workdir::new(TinyModel::default()), default_model());
    let mut running = workdir.spawn("generate --regex [a-z]{7000} --trace cut.json Write.", &[]);
    running.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    running.signal("INT");
    assert_eq!(running.finish().code, Some(130));
    let trace = railmask_protocol::Trace::from_json(&workdir.read("cut.json")).unwrap();
    assert_eq!(trace.end.unwrap().reason, FinishReason::Cancelled);
    assert!(!trace.steps.is_empty());
}

/// Nothing runs for each token to make this possible: the scheduler reads one flag between batches.
#[test]
fn the_stop_button_costs_no_forward_pass() {
    let gate = Gate::default();
    let served = Served::new(gate.model());
    let mut socket = served.socket();
    gate.allow(3);
    socket.send(start(1, None, json!({})));
    wait_until("three steps", || served.runner.metrics().generated_tokens.get() == 3);
    socket.send(json!({"type": "cancel", "run": 1}));
    // Messages are handled in order, so the answer to this one shows that the cancel has landed.
    socket.send(json!({"type": "pause", "run": 99}));
    while !matches!(socket.next(), railmask_protocol::ServerMessage::Error { .. }) {}
    gate.open();
    served.wait_idle();
    assert_eq!(served.metric("outputs_total{reason=\"cancelled\"}"), 1);
    assert_eq!(served.metric("tokens_generated_total"), 3);
    assert!(served.metric("forward_passes_total") <= 4);
}
