//! Prefix reuse where a model cannot be rewound: recurrent state, and sliding windows in a small cache.

use railmask::model::llama::LoadOptions;
use railmask::model::{BatchEntry, Decoder};
use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;
use railmask_tiny_model::Architecture::{self, DeltaNet, Hybrid, Recurrent, SlidingWindow};
use railmask_tiny_model::{Template, TinyModel};
use serde_json::{Value, json};

use crate::support::*;

const ARCHITECTURES: [Architecture; 4] = [DeltaNet, Hybrid, Recurrent, SlidingWindow];

/// A server, held against a decoder of the same model that reads every prompt from its start.
struct Checked {
    served: Served,
    reference: Box<dyn Decoder>,
    architecture: Architecture,
}

impl Checked {
    fn new(architecture: Architecture, options: LoadOptions) -> Self {
        let recipe = TinyModel { architecture, template: Template::OpensThinking, ..TinyModel::default() };
        let served = Served::with(load_tiny(recipe, options), RunnerOptions::default(), ServerOptions::default());
        Self { served, reference: load_tiny(recipe, LoadOptions::default()).1, architecture }
    }

    fn with_slots(architecture: Architecture, slots: u32) -> Self {
        Self::new(architecture, LoadOptions { slots, ..LoadOptions::default() })
    }

    /// The log probability of the likeliest token after `prompt`.
    fn expected(&mut self, prompt: &[u32]) -> f64 {
        self.reference.wipe();
        let entry = |(position, &token)| BatchEntry { slot: 0, token, position, logits: position + 1 == prompt.len() };
        let entries = Vec::from_iter(prompt.iter().enumerate().map(entry));
        entries.chunks(512).for_each(|batch| self.reference.decode(batch).unwrap());
        let logits = self.reference.logits((prompt.len() - 1) % 512);
        let best = logits.iter().copied().fold(f32::MIN, f32::max);
        -logits.iter().map(|&logit| f64::from(logit - best).exp()).sum::<f64>().ln()
    }

    /// Completes each prompt `n` times by one token, checks the results, and returns how many tokens the model read.
    #[track_caller]
    fn read_all(&mut self, prompts: &[Vec<u32>], n: usize) -> usize {
        let before = self.served.runner.metrics().evaluated_tokens.get();
        let body =
            json!({"prompt": prompts, "n": n, "temperature": 0, "max_tokens": 1, "ignore_eos": true, "logprobs": 1});
        let reply = self.served.post(COMPLETIONS, &body).ok();
        for (prompt, choices) in prompts.iter().zip(reply["choices"].as_array().unwrap().chunks(n)) {
            let expected = self.expected(prompt);
            for choice in choices {
                let top = choice["logprobs"]["top_logprobs"][0].as_object().unwrap().values();
                let found = top.filter_map(Value::as_f64).fold(f64::MIN, f64::max);
                assert!((found - expected).abs() < 0.02, "{:?}: {found} for {expected}", self.architecture);
            }
        }
        (self.served.runner.metrics().evaluated_tokens.get() - before) as usize
    }

    #[track_caller]
    fn read(&mut self, prompt: &[u32]) -> usize {
        self.read_all(&[prompt.to_vec()], 1)
    }
}

fn noise(seed: u64, len: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.u32(32..127)).collect()
}

#[test]
fn a_prompt_is_read_once_for_all_its_choices_and_for_a_repeat() {
    for architecture in ARCHITECTURES {
        let (mut model, prompt) = (Checked::with_slots(architecture, 3), noise(1, 900));
        // Each choice reads the prompt's last token itself, for the logits after it.
        assert_eq!(model.read_all(std::slice::from_ref(&prompt), 8), 900 + 7, "{architecture:?}");
        assert_eq!(model.read(&prompt), 1, "{architecture:?}");
    }
}

#[test]
fn a_prompt_that_branches_off_anywhere_costs_its_new_tokens_and_at_most_a_tenth() {
    for architecture in ARCHITECTURES {
        let (mut model, prompt) = (Checked::with_slots(architecture, 2), noise(1, 900));
        model.read(&prompt);
        // The last token before each branch is in the old part, so that a wrong state shows in a short memory too.
        for (seed, kept, new) in [(2, 897, 2), (3, 720, 1), (4, 555, 40), (5, 100, 3)] {
            let read = model.read(&[&prompt[..kept], &[200 + seed], &noise(seed.into(), new - 1)].concat());
            assert!((new..new + 90).contains(&read), "{architecture:?} read {read} after {kept}");
        }
    }
}

#[test]
fn prompts_with_a_common_start_read_it_once() {
    for architecture in ARCHITECTURES {
        let (mut model, start) = (Checked::with_slots(architecture, 4), noise(1, 333));
        let prompts = Vec::from_iter((0..6).map(|index| [&start[..], &[200 + index], &noise(2, 9)].concat()));
        // A prompt that arrives after the first has passed the branch goes back to a checkpoint, a tenth at most.
        let read = model.read_all(&prompts, 1) - (333 + 6 * 10);
        assert!(read <= 34, "{architecture:?} read {read} tokens again");
    }
}

#[test]
fn a_later_turn_reads_only_what_the_template_changed() {
    for architecture in ARCHITECTURES {
        let served = Checked::with_slots(architecture, 2).served;
        let mut messages = vec![json!({"role": "system", "content": "A long instruction. ".repeat(40)})];
        let mut last_prompt = 0;
        for turn in 0..4 {
            messages.push(json!({"role": "user", "content": format!("Question {turn}")}));
            let body = json!({"messages": messages, "max_tokens": 70, "ignore_eos": true, "seed": 1});
            let usage = served.post(CHAT, &body).ok()["usage"].take();
            // The template takes back the `<think>` and the line break that ended the last prompt.
            let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap();
            assert_eq!(cached, u64::saturating_sub(last_prompt, 2), "{architecture:?}, turn {turn}");
            last_prompt = usage["prompt_tokens"].as_u64().unwrap();
            messages.push(json!({"role": "assistant", "content": "An answer."}));
        }
    }
}

#[test]
fn results_stay_right_whatever_is_cached_and_however_little_memory_there_is() {
    let settings = [(3, 1024, None), (2, 512, Some(30_000)), (1, 2048, Some(0))];
    for (architecture, (slots, context, checkpoint_memory)) in
        ARCHITECTURES.into_iter().flat_map(|architecture| settings.map(|setting| (architecture, setting)))
    {
        let options = LoadOptions { slots, context: Some(context), checkpoint_memory, ..LoadOptions::default() };
        let (mut model, mut random) = (Checked::new(architecture, options), fastrand::Rng::with_seed(7));
        let mut earlier = vec![noise(1, 400)];
        for _ in 0..8 {
            let mut branch = || {
                let source = &earlier[random.usize(..earlier.len())];
                let kept = source.len() - random.usize(..source.len()) / random.usize(1..20);
                let new = if kept < 200 { 200 } else { random.usize(..4) };
                [&source[..kept], &noise(random.u64(..), new)].concat()
            };
            let prompts = [branch(), branch()];
            model.read_all(&prompts, 2);
            earlier.extend(prompts);
        }
    }
}

#[test]
fn a_sliding_window_gets_a_cache_of_its_own_size() {
    let recipe = TinyModel { architecture: SlidingWindow, ..TinyModel::default() };
    let (_, mut decoder) = load_tiny(recipe, LoadOptions { slots: 4, ..LoadOptions::default() });
    let entries = Vec::from_iter((0..2000).map(|position| BatchEntry { slot: 0, token: 65, position, logits: false }));
    entries.chunks(100).for_each(|batch| decoder.decode(batch).unwrap());
    // A cache of the whole context of 4,096 tokens would still hold the start.
    assert!(decoder.can_rewind(0, 1990) && !decoder.can_rewind(0, 1000));
}

#[test]
fn many_long_outputs_of_one_prompt_fit_a_small_cache() {
    let served = Checked::with_slots(SlidingWindow, 4).served;
    let body = json!({"prompt": noise(1, 1500), "n": 4, "max_tokens": 300, "ignore_eos": true});
    assert_eq!(served.post(COMPLETIONS, &body).ok()["usage"]["completion_tokens"], 1200);
    let metrics = served.runner.metrics();
    assert_eq!((metrics.preemptions.get(), metrics.evaluated_tokens.get()), (0, 1499 + 1200));
}
