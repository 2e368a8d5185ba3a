//! Tells a broken device from a broken model, by running the same tokens on the GPU and on the CPU.

mod model_checks;
mod report;
#[cfg(test)]
mod tests;

use railmask_engine::TokenId;
use railmask_protocol::Prompt;

use crate::device::probe::{self, ProbeResult, TOLERANCE};
use crate::device::{Loaded, Placement};
use crate::model::Model;
use report::{Check, Measurement, Outcome, Trial, Verdict};
pub(crate) use report::{Machine, Report};

const SHORT_PROMPT: usize = 16;
/// The long prompt's tokens. They fill more than one batch: some faults show only in the kernels for large batches, or
/// once the cache has grown.
const LONG_PROMPT: usize = 600;

/// What to run.
pub(crate) struct DoctorOptions {
    /// The user's prompt, in place of the short and the long one.
    pub prompt: Option<Prompt>,
    /// A chat template in place of the model's own.
    pub template: Option<String>,
    /// The tokens to decode after each prompt.
    pub steps: usize,
}

/// A prompt that cannot be run. That says nothing about the model or the device.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadPrompt(String);

/// A prompt, and what the CPU made of it.
struct Reference {
    name: &'static str,
    tokens: Vec<TokenId>,
    result: Result<ProbeResult, String>,
}

impl Report {
    /// Adds the findings about a model. One copy of it is in memory at a time.
    pub fn examine(&mut self, placement: &Placement, options: &DoctorOptions) -> Result<(), BadPrompt> {
        let (mut model, mut decoder) = match placement.on_cpu() {
            Ok(loaded) => loaded,
            Err(error) => {
                self.reject_file(&error);
                return Ok(());
            }
        };
        if let Some(template) = &options.template {
            model.set_template(template.clone());
        }
        let size = indicatif::HumanBytes(placement.model_bytes);
        self.checks.push(Check::new("file", Outcome::Ok, format!("{size}, {} layers", model.info.layers)));
        self.checks.extend(model_checks::run(&model));
        let mut references = Vec::new();
        for (name, tokens) in options.prompts(&model)? {
            let result = ProbeResult::greedy(&model, decoder.as_mut(), &tokens, options.steps);
            references.push(Reference { name, tokens, result });
        }
        self.model = Some(model.info.clone());
        drop((model, decoder));

        let mut gpu = self.load_on_gpu(placement);
        self.trials = references.iter().map(|reference| reference.trial(gpu.as_mut(), options.steps)).collect();
        self.conclude();
        Ok(())
    }

    /// Records that the model's file is of no use.
    pub fn reject_file(&mut self, error: &dyn std::fmt::Display) {
        self.checks.push(Check::new("file", Outcome::Failed, error.to_string()));
        self.conclude();
    }

    fn load_on_gpu(&mut self, placement: &Placement) -> Option<Loaded> {
        if placement.gpus.is_empty() {
            return None;
        }
        let mut warning = None;
        let loaded = placement.fit(&mut |text| warning = Some(text));
        let (outcome, detail) = match (&loaded, warning) {
            (Err(error), _) => (Outcome::Failed, error.to_string()),
            (Ok(_), Some(warning)) => (Outcome::Warning, warning),
            (Ok((Model { info, .. }, _)), None) => {
                (Outcome::Ok, format!("{} of {} layers on {}", info.layers_offloaded, info.layers, info.device))
            }
        };
        self.checks.push(Check::new("offload", outcome, detail));
        let loaded = loaded.ok().filter(|(model, _)| model.info.layers_offloaded > 0)?;
        self.model = Some(loaded.0.info.clone());
        Some(loaded)
    }

    fn conclude(&mut self) {
        let failed = |check: &Check| check.outcome == Outcome::Failed;
        let gpu_is_sound = |trial: &Trial| trial.gpu.as_ref().is_some_and(|gpu| gpu.fault.is_none());
        let cpu_fails = |trial: &&Trial| trial.cpu.fault.is_some();
        let gpu_is_off = |trial: &Trial| trial.gpu.is_some() && trial.difference.is_none_or(|by| by > TOLERANCE);
        let (verdict, advice) = if self.checks.iter().any(|check| failed(check) && check.name != "offload") {
            (
                Verdict::BrokenModel,
                "Fetch the file again, or try another conversion of this model. The failed check says why.",
            )
        } else if self.trials.iter().filter(cpu_fails).any(|trial| !gpu_is_sound(trial)) {
            (
                Verdict::BrokenModel,
                "It fails on the CPU, so no GPU is to blame. Fetch the file again, or try another quant or conversion. \
                 A model that is newer than this llama.cpp can fail like this too.",
            )
        } else if self.trials.iter().any(|trial| cpu_fails(&trial)) {
            (
                Verdict::BrokenDevice,
                "The GPU is fine and the CPU is not. Offload all layers, and report this with `railmask doctor --json`.",
            )
        } else if self.checks.iter().any(failed) || self.trials.iter().any(gpu_is_off) {
            (
                Verdict::BrokenDevice,
                "The CPU is fine and the GPU is not. For now, use `--device cpu`, or `--on-nan cpu` if only some prompts \
                 give NaN. Then update the driver, try `-fa off` or another back end, or move to a newer llama.cpp. \
                 For a bug report, attach `railmask doctor --json`.",
            )
        } else {
            (Verdict::Ok, "If one prompt misbehaves, try it with `railmask doctor --prompt-file FILE`.")
        };
        (self.verdict, self.advice) = (verdict, advice);
    }
}

impl DoctorOptions {
    fn prompts(&self, model: &Model) -> Result<Vec<(&'static str, Vec<TokenId>)>, BadPrompt> {
        let (context, steps) = (model.info.context as usize, self.steps);
        let prompts = match &self.prompt {
            Some(Prompt::Raw(text)) => vec![("given", model.with_bos(model.tokenizer.tokenize(text)))],
            Some(Prompt::Chat(chat)) => {
                vec![("given", model_checks::render(model, chat).map_err(|fault| BadPrompt(fault.message))?)]
            }
            Some(Prompt::Tokens(tokens)) => vec![("given", tokens.clone())],
            None => {
                let long = LONG_PROMPT.min(context.saturating_sub(steps)).max(SHORT_PROMPT);
                vec![("short", probe::prompt(model, SHORT_PROMPT)), ("long", probe::prompt(model, long))]
            }
        };
        match prompts.last().map_or(0, |(_, tokens)| tokens.len()) {
            0 if self.prompt.is_some() => Err(BadPrompt("the prompt is empty".into())),
            len if len.saturating_add(steps) > context => Err(BadPrompt(format!(
                "a prompt of {len} tokens and {steps} more do not fit the context of {context}\nhelp: raise it with -c"
            ))),
            _ => Ok(prompts),
        }
    }
}

impl Reference {
    /// Runs the prompt on the GPU and compares. The GPU is given the tokens that the CPU chose, so that one near tie
    /// cannot make the two drift apart.
    fn trial(&self, gpu: Option<&mut Loaded>, steps: usize) -> Trial {
        let on_gpu = gpu.map(|(model, decoder)| match &self.result {
            Ok(result) => ProbeResult::measure(model, decoder.as_mut(), &self.tokens, &result.steps),
            Err(_) => ProbeResult::greedy(model, decoder.as_mut(), &self.tokens, steps),
        });
        let measure = |result: &Result<ProbeResult, String>| {
            let (fine, fault) = (result.as_ref().ok(), result.as_ref().err().cloned());
            Measurement {
                fault,
                prompt_tokens_per_second: fine.map(|it| self.tokens.len() as f64 / it.prompt_time.as_secs_f64()),
                decode_tokens_per_second: fine.map(|it| it.steps.len() as f64 / it.steps_time.as_secs_f64()),
            }
        };
        let difference = match (&on_gpu, &self.result) {
            // JSON has no infinity.
            (Some(Ok(gpu)), Ok(cpu)) => Some(gpu.difference(cpu).min(1e6)),
            _ => None,
        };
        let (cpu, gpu) = (measure(&self.result), on_gpu.as_ref().map(measure));
        Trial { prompt: self.name, tokens: self.tokens.len(), cpu, gpu, difference }
    }
}
