//! The arguments that say which model to run and how, under the names that llama.cpp's users know.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use llama_cpp_2::context::params::KvCacheType;

use super::draft_args::DraftArgs;
use super::{Failure, input};
use crate::device::{Choice, Placement, hardware};
use crate::hub;
use crate::model::llama::LoadOptions;
use crate::runner::{Runner, RunnerOptions};

const CACHE_TYPES: [(&str, KvCacheType); 9] = [
    ("f32", KvCacheType::F32),
    ("f16", KvCacheType::F16),
    ("bf16", KvCacheType::BF16),
    ("q8_0", KvCacheType::Q8_0),
    ("q5_1", KvCacheType::Q5_1),
    ("q5_0", KvCacheType::Q5_0),
    ("q4_1", KvCacheType::Q4_1),
    ("q4_0", KvCacheType::Q4_0),
    ("iq4_nl", KvCacheType::IQ4_NL),
];

#[derive(Clone, Copy, ValueEnum)]
enum Switch {
    On,
    Off,
    Auto,
}

impl Switch {
    fn setting(self) -> Option<bool> {
        match self {
            Self::On => Some(true),
            Self::Off => Some(false),
            Self::Auto => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OnNan {
    /// It fails, and the others go on
    Fail,
    /// It is finished on the CPU
    Cpu,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub(super) struct ModelArgs {
    /// A GGUF file, or owner/repo[:quant or file] on Hugging Face. Also -hf
    #[arg(short, long, alias = "hf-repo", default_value = hub::DEFAULT_MODEL)]
    pub model: String,
    /// auto, cpu, or names that `railmask doctor` lists. Only auto falls back when a GPU is too small or broken
    #[arg(long, default_value = "auto")]
    device: Choice,
    /// What becomes of a request whose logits are not finite on a GPU
    #[arg(long, value_name = "ACTION", default_value = "fail")]
    on_nan: OnNan,
    /// The tokens of all prompts and outputs together [default: the model's, up to 16384 and what fits in memory]
    #[arg(short = 'c', long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1 << 24))]
    ctx_size: Option<u32>,
    /// The layers to put on the GPU; -1 is all. Also -ngl [default: all]
    #[arg(long, alias = "gpu-layers", value_name = "N", allow_negative_numbers = true, value_parser = layers)]
    n_gpu_layers: Option<u32>,
    /// The outputs to decode at once. Also -np [default: 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=256))]
    parallel: Option<u32>,
    /// The threads that compute [default: one for each physical core]
    #[arg(short, long, value_name = "N", env = "RAILMASK_THREADS", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-1..=512))]
    threads: Option<i32>,
    /// Flash attention. Also -fa
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    flash_attn: Switch,
    /// How keys are cached. Also -ctk
    #[arg(long, value_name = "TYPE", default_value = "f16", value_parser = cache_type())]
    cache_type_k: KvCacheType,
    /// How values are cached. Also -ctv
    #[arg(long, value_name = "TYPE", default_value = "f16", value_parser = cache_type())]
    cache_type_v: KvCacheType,
    /// A Jinja chat template, in place of the model's own
    #[arg(long, alias = "chat-template-file", value_name = "FILE")]
    chat_template: Option<PathBuf>,
    /// Whether a reasoning model thinks before it answers; auto is its template's default
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    think: Switch,
    /// Close a think block after this many tokens
    #[arg(long, value_name = "N")]
    think_budget: Option<u32>,
    #[command(flatten)]
    drafts: DraftArgs,
}

fn layers(word: &str) -> Result<u32, std::num::ParseIntError> {
    if ["-1", "all", "auto"].contains(&word) { Ok(u32::MAX) } else { word.parse() }
}

fn cache_type() -> impl TypedValueParser<Value = KvCacheType> {
    let find = |word: String| CACHE_TYPES.into_iter().find(|&(name, _)| name == word).map(|(_, kind)| kind);
    PossibleValuesParser::new(CACHE_TYPES.map(|(name, _)| name)).try_map(move |word| find(word).ok_or("unknown type"))
}

impl ModelArgs {
    pub fn wants_gpu(&self) -> bool {
        self.device != Choice::Cpu && self.n_gpu_layers != Some(0)
    }

    /// Keeps llama.cpp from starting GPU drivers if no GPU is wanted. It sets environment variables, so a command must
    /// call it before it has a second thread.
    pub fn hide_unwanted_gpus(&self) {
        if !self.wants_gpu() {
            hardware::hide_gpus();
        }
    }

    pub fn unused_gpu_hint(&self) -> Option<String> {
        self.wants_gpu().then(hardware::unused_gpu_hint).flatten()
    }

    pub fn template(&self) -> Result<Option<String>, Failure> {
        self.chat_template.as_deref().map(input::read_text).transpose()
    }

    /// The flags here that change what a model writes by more than rounding does, each with its value if it is set.
    pub fn output_settings(&self) -> [(&'static str, Option<String>); 4] {
        let quantised = |used| CACHE_TYPES.iter().find(|&&(name, kind)| kind == used && name.contains('q'));
        [
            ("think", self.think.setting().map(|think| think.to_string())),
            ("think_budget", self.think_budget.map(|tokens| tokens.to_string())),
            ("cache_type_k", quantised(self.cache_type_k).map(|(name, _)| name.to_string())),
            ("cache_type_v", quantised(self.cache_type_v).map(|(name, _)| name.to_string())),
        ]
    }

    /// The flags that make another command run this model in the same way. A file is given by its name, or with
    /// `whole_paths` by its absolute path.
    pub fn flags(&self, whole_paths: bool) -> Vec<(String, String)> {
        let file = |path: &Path| match std::path::absolute(path) {
            Ok(absolute) if whole_paths => absolute.display().to_string(),
            _ => path.file_name().unwrap_or_default().display().to_string(),
        };
        let model = Some(Path::new(&self.model)).filter(|path| path.exists()).map_or_else(|| self.model.clone(), file);
        let mut flags = vec![
            ("model", (model != hub::DEFAULT_MODEL).then_some(model)),
            ("chat_template", self.chat_template.as_deref().map(file)),
            ("ctx_size", self.ctx_size.map(|tokens| tokens.to_string())),
            ("think", self.think.setting().map(|think| if think { "on" } else { "off" }.into())),
        ];
        flags.extend(self.output_settings().into_iter().filter(|&(name, _)| name != "think"));
        flags.into_iter().filter_map(|(name, value)| Some((format!("--{}", name.replace('_', "-")), value?))).collect()
    }

    /// Chooses the devices, and no more slots than there will be `outputs`.
    pub fn place(&self, path: &Path, outputs: usize) -> Result<Placement, Failure> {
        let load = LoadOptions {
            name: (path != Path::new(&self.model)).then(|| self.model.clone()),
            gpu_layers: self.n_gpu_layers,
            context: self.ctx_size.filter(|&tokens| tokens > 0),
            slots: (self.parallel.unwrap_or(8) as usize).min(outputs.max(1)) as u32,
            threads: self.threads.filter(|&threads| threads > 0).map(i32::unsigned_abs),
            flash_attention: self.flash_attn.setting(),
            key_type: self.cache_type_k,
            value_type: self.cache_type_v,
            // No later output could use them.
            checkpoint_memory: (outputs == 1).then_some(0),
            ..LoadOptions::default()
        };
        let choice = if self.wants_gpu() { &self.device } else { &Choice::Cpu };
        Placement::new(path, choice, load).map_err(Failure::model)
    }

    /// Fetches the model if need be, loads and tests it, and says where it runs.
    pub fn start(&self, outputs: usize, options: RunnerOptions) -> Result<Arc<Runner>, Failure> {
        let (template, draft_model) = (self.template()?, self.drafts.resolve()?);
        let placement = self.place(&hub::resolve(&self.model)?, outputs)?;
        if let Some(hint) = self.unused_gpu_hint() {
            tracing::info!("note: {hint}");
        }
        let opened = placement.open(&mut |warning| tracing::warn!("{warning}"));
        let (mut model, decoder) = opened.map_err(Failure::model)?;
        if let Some(template) = template {
            model.set_template(template);
        }
        let info = &model.info;
        tracing::info!(
            "{} on {}, {} of {} layers offloaded, context {}, llama.cpp {}",
            info.name,
            info.device,
            info.layers_offloaded,
            info.layers,
            info.context,
            info.llama_cpp
        );
        let drafting = self.drafts.load(draft_model, &placement, (&model, &*decoder))?;
        let fallback = (self.on_nan == OnNan::Cpu && info.layers_offloaded > 0).then(|| placement.into_fallback());
        let options = RunnerOptions {
            think: self.think.setting(),
            think_budget: self.think_budget,
            fallback,
            drafting,
            ..options
        };
        Ok(Runner::start(model, decoder, options))
    }
}
