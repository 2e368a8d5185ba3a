//! Chooses the device that a model runs on, and tests that it computes correctly.
//!
//! A GPU with a stale driver or kernel rarely reports an error: it returns NaN, or finite nonsense. So a model is tried
//! before it is used. Under `--device auto` whatever goes wrong ends in fewer layers or on the CPU, with a warning; a
//! device that was named is used as asked or not at all.

pub(crate) mod hardware;
pub(crate) mod probe;
#[cfg(test)]
pub(crate) mod tests;

use std::convert::Infallible;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use indicatif::HumanBytes;

use crate::model::llama::{self, LoadError, LoadOptions};
use crate::model::{Decoder, Model};
use crate::runner::Fallback;
use hardware::Device;
use probe::{ProbeResult, TOLERANCE};

/// Up to this size the self-test runs on the CPU as well. Beyond it, that would delay the start by many seconds.
const MAX_COMPARED_MODEL_BYTES: u64 = 2 << 30;
/// Back ends have other kernels for a batch than for one token, and the self-test must reach both.
const SELF_TEST_PROMPT: usize = 16;
const SELF_TEST_STEPS: usize = 2;

pub(crate) type Loaded = (Model, Box<dyn Decoder>);
type Load = dyn Fn(&LoadOptions) -> Result<Loaded, LoadError> + Send + Sync;

/// The value of `--device`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Choice {
    Auto,
    Cpu,
    /// Devices such as `CUDA0`, or back ends such as `cuda`, with commas between them.
    Named(String),
}

impl FromStr for Choice {
    type Err = Infallible;

    fn from_str(word: &str) -> Result<Self, Infallible> {
        Ok(match word.to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            // llama-server spells it `none`.
            "cpu" | "none" => Self::Cpu,
            _ => Self::Named(word.to_owned()),
        })
    }
}

/// Why a model is not running.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DeviceError {
    #[error("there is no device {name:?}; this build has {available}\nhelp: `railmask doctor` lists its back ends")]
    Unknown { name: String, available: String },
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(
        "the model ({}) and its context do not fit: {free}\n{cause}\n\
         help: offload fewer layers with -ngl, or let `--device auto` find how many fit",
        HumanBytes(*model_bytes)
    )]
    NoRoom { cause: Box<LoadError>, model_bytes: u64, free: String },
    #[error(
        "{device} failed its self-test: {fault}\nhelp: `railmask doctor` tells a broken device from a broken model"
    )]
    SelfTest { device: String, fault: String },
}

/// A model's file and the GPUs that were chosen for it.
pub(crate) struct Placement {
    /// Empty for the CPU.
    pub gpus: Vec<Device>,
    /// Whether the user named the GPUs, in which case there is no fallback.
    named: bool,
    pub model_bytes: u64,
    options: LoadOptions,
    load: Arc<Load>,
}

impl Placement {
    pub fn new(path: &Path, choice: &Choice, options: LoadOptions) -> Result<Self, DeviceError> {
        let gpus = hardware::choose(choice, &hardware::devices())?;
        let (model_bytes, path) = (crate::hub::model_bytes(path), path.to_owned());
        let load = Arc::new(move |options: &LoadOptions| llama::load(&path, options));
        Ok(Self { gpus, named: *choice != Choice::Auto, model_bytes, options, load })
    }

    /// The place of a second model that works with this one: on the same GPUs, with a context of this many tokens.
    pub fn beside(&self, path: &Path, name: Option<String>, context: u32) -> Self {
        let (model_bytes, path) = (crate::hub::model_bytes(path), path.to_owned());
        let options = LoadOptions { name, context: Some(context), gpu_layers: None, ..self.options.clone() };
        let load = Arc::new(move |options: &LoadOptions| llama::load(&path, options));
        Self { gpus: self.gpus.clone(), named: self.named, model_bytes, options, load }
    }

    /// The model, on a device that has passed its self-test or else on the CPU.
    pub fn open(&self, warn: &mut dyn FnMut(String)) -> Result<Loaded, DeviceError> {
        if self.gpus.is_empty() {
            return Ok(self.on_cpu()?);
        }
        let mut loaded = self.fit(warn)?;
        if loaded.0.info.layers_offloaded == 0 {
            return Ok(loaded);
        }
        let Err(fault) = self.self_test(&mut loaded) else { return Ok(loaded) };
        let error = DeviceError::SelfTest { device: loaded.0.info.device.clone(), fault };
        if self.named {
            return Err(error);
        }
        drop(loaded);
        warn(format!("FALLING BACK TO THE CPU, which is much slower. {error}"));
        Ok(self.on_cpu()?)
    }

    pub fn on_cpu(&self) -> Result<Loaded, LoadError> {
        (self.load)(&LoadOptions { devices: Some(Vec::new()), ..self.options.clone() })
    }

    /// The loader of the CPU copy on which `--on-nan cpu` continues a sequence.
    pub fn into_fallback(self) -> Fallback {
        Box::new(move || self.on_cpu().map(|(model, cpu)| (cpu, model.info.device)).map_err(|error| error.to_string()))
    }

    /// The model with as many of the wanted layers on the GPUs as they hold, untested.
    pub fn fit(&self, warn: &mut dyn FnMut(String)) -> Result<Loaded, DeviceError> {
        let devices = Some(self.gpus.iter().map(|gpu| gpu.index).collect::<Vec<_>>());
        let load =
            |gpu_layers| (self.load)(&LoadOptions { devices: devices.clone(), gpu_layers, ..self.options.clone() });
        let cause = match load(self.options.gpu_layers) {
            Ok(loaded) => return Ok(loaded),
            Err(cause) => Box::new(cause),
        };
        // llama.cpp does not say whether memory or the file is at fault. A bad file fails on the CPU too.
        let all = self.small_on_cpu()?.0.info.layers;
        let free = self.gpus.iter().map(|gpu| format!("{} has {} free", gpu.name, HumanBytes(gpu.memory_free)));
        let free = free.collect::<Vec<_>>().join(", ");
        if self.named {
            return Err(DeviceError::NoRoom { cause, model_bytes: self.model_bytes, free });
        }
        // Each attempt reads the weights, so the first is an estimate: a tenth of the memory is left for the rest.
        let room: u64 = self.gpus.iter().map(|gpu| gpu.memory_free / 10 * 9).sum();
        let estimate = (room.saturating_mul(all.into()) / self.model_bytes.max(1)).min(all.into()) as u32;
        let mut layers = estimate.min(self.options.gpu_layers.unwrap_or(all).min(all).saturating_sub(1));
        let loaded = loop {
            match load(Some(layers)) {
                Err(_) if layers > 0 => layers = layers * 3 / 4,
                loaded => break loaded?,
            }
        };
        let size = HumanBytes(self.model_bytes);
        warn(format!("only {layers} of {all} layers of the model ({size}) fit on the GPU with their context: {free}"));
        Ok(loaded)
    }

    fn small_on_cpu(&self) -> Result<Loaded, LoadError> {
        (self.load)(&LoadOptions { devices: Some(Vec::new()), context: Some(512), slots: 1, ..self.options.clone() })
    }

    fn self_test(&self, (model, decoder): &mut Loaded) -> Result<(), String> {
        let tokens = probe::prompt(model, SELF_TEST_PROMPT + SELF_TEST_STEPS);
        let (prompt, steps) = tokens.split_at(tokens.len().saturating_sub(SELF_TEST_STEPS));
        let result = ProbeResult::measure(model, decoder.as_mut(), prompt, steps)?;
        let (reference, whose) = if self.model_bytes <= MAX_COMPARED_MODEL_BYTES {
            // A CPU that cannot give a second opinion is no evidence against the GPU.
            let Ok((model, mut cpu)) = self.small_on_cpu() else { return Ok(()) };
            let Ok(reference) = ProbeResult::measure(&model, cpu.as_mut(), prompt, steps) else { return Ok(()) };
            (reference, "the CPU's")
        } else {
            // The logits of all the tokens in one batch must match those from feeding the last ones singly.
            (ProbeResult::measure(model, decoder.as_mut(), &tokens, &[])?, "its own for the same tokens in one batch")
        };
        match result.difference(&reference) {
            difference if difference <= TOLERANCE => Ok(()),
            difference => {
                Err(format!("its logits differ from {whose} by {difference:.2}, where {TOLERANCE} is allowed"))
            }
        }
    }
}
