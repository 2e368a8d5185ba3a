//! GGUF models, through llama.cpp.

mod decoder;
mod ffi;
mod file;
mod libraries;
mod memory;
mod norms;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use llama_cpp_2::context::params::{KvCacheType, LlamaContextParams};
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::{LlamaBackendDevice, LlamaBackendDeviceType};
use railmask_engine::Vocabulary;
use railmask_protocol::ModelInfo;

use super::{CheckpointLimits, Decoder, DecoderLimits, Model, gguf};
use decoder::LlamaDecoder;
pub(crate) use ffi::exit_at_once;
pub use ffi::{backend, version};
use file::LlamaFile;
pub(crate) use libraries::{has_library, skip_gpu_libraries};

const BATCH: u32 = 512;

/// The fewest tokens between evenly spaced checkpoints on the CPU, where a batch of this size is nearly as fast for each
/// token as a full one. On a GPU it is a full batch.
const CPU_CHECKPOINT_SPACING: usize = 32;

/// The size up to which a model on the CPU decodes two or three tokens one by one. A CPU multiplies by one column much
/// faster than by two or three, which outweighs reading the weights again only while they are small.
const SMALL_MODEL_BYTES: u64 = 512 << 20;

/// How to load a model.
#[derive(Clone, Debug)]
pub struct LoadOptions {
    /// What to call it. `None` is its file's name.
    pub name: Option<String>,
    /// The GPUs to use, by their index among llama.cpp's devices. `None` is all; an empty list is the CPU alone.
    pub devices: Option<Vec<usize>>,
    /// The layers to put on them. `None` is all.
    pub gpu_layers: Option<u32>,
    /// The tokens that all slots may hold together. `None` is the model's own context, as far as it fits in memory.
    pub context: Option<u32>,
    /// The sequences to decode at once.
    pub slots: u32,
    /// The number of compute threads. `None` is one for each physical core.
    pub threads: Option<u32>,
    /// Whether to use flash attention. `None` lets llama.cpp decide.
    pub flash_attention: Option<bool>,
    /// The data type of the keys in the KV cache.
    pub key_type: KvCacheType,
    /// The data type of the values in the KV cache.
    pub value_type: KvCacheType,
    /// The most bytes for checkpoints of recurrent state and sliding windows. `None` is a share of the free memory.
    pub checkpoint_memory: Option<u64>,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            name: None,
            devices: None,
            gpu_layers: None,
            context: None,
            slots: 1,
            threads: None,
            flash_attention: None,
            key_type: KvCacheType::F16,
            value_type: KvCacheType::F16,
            checkpoint_memory: None,
        }
    }
}

/// A model that llama.cpp cannot run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum LoadError {
    #[error("cannot load {}: {reason}", path.display())]
    Model { path: PathBuf, reason: String },
    #[error(
        "cannot make a context of {tokens} tokens (a cache of about {} MiB) on {device}: {reason}\n\
         help: try a smaller one with -c",
        bytes >> 20
    )]
    Context { tokens: u32, bytes: u64, device: String, reason: String },
}

/// The threads that llama.cpp gets by default. Its threads spin, so more than there are cores is several times slower.
pub fn default_threads() -> u32 {
    num_cpus::get_physical().min(num_cpus::get()) as u32
}

/// Loads a GGUF file; of a split model, the first part.
pub fn load(path: &Path, options: &LoadOptions) -> Result<(Model, Box<dyn Decoder>), LoadError> {
    let refused = |reason: String| LoadError::Model { path: path.to_owned(), reason };
    let header = read_header(path).map_err(|error| refused(error.to_string()))?;
    let backend = usable_backend().map_err(refused)?;
    let (gpus, available) = (gpus(options), memory::available());

    let layers = if gpus.is_empty() { 0 } else { options.gpu_layers.unwrap_or(u32::MAX) };
    let indices: Vec<usize> = gpus.iter().map(|gpu| gpu.index).collect();
    let params = LlamaModelParams::default().with_n_gpu_layers(layers).with_devices(&indices);
    let params = params.map_err(|error| refused(error.to_string()))?;
    ffi::take_log();
    let loaded = LlamaModel::load_from_file(backend, path, &params);
    let log = ffi::take_log();
    let weights = Arc::new(loaded.map_err(|error| refused(log.cause(error)))?);
    gguf::check_writes_text(&LlamaFile(Arc::clone(&weights))).map_err(refused)?;

    let layers_offloaded = if gpus.is_empty() { 0 } else { log.offloaded.unwrap_or(0) };
    let on_gpu = layers_offloaded > 0;
    let names: Vec<String> = gpus.iter().map(|gpu| format!("{} ({})", gpu.name, gpu.description)).collect();
    let device = if on_gpu { names.join(", ") } else { "CPU".to_owned() };
    let free = if on_gpu { gpus.iter().map(|gpu| gpu.memory_free as u64).sum() } else { available };
    let bytes_per_token = memory::bytes_per_token(&weights);
    let context = options.context.unwrap_or_else(|| {
        // Weights that overflow a GPU leave it nothing spare, but then most of the cache is in main memory too.
        let spare = free.checked_sub(weights.size()).unwrap_or(available.saturating_sub(weights.size()).min(free / 2));
        memory::default_context(weights.n_ctx_train(), bytes_per_token, spare)
    });
    let bytes = u64::from(context) * bytes_per_token;
    let no_room = |reason| LoadError::Context { tokens: context, bytes, device: device.clone(), reason };
    // llama.cpp's small cache holds a window for each slot, and a batch. Slots cannot share its cells, so it is used
    // only where it is the smaller one.
    let window = ffi::sliding_window(&weights);
    let has_small_window_cache = window > 0 && window * options.slots as usize + (BATCH as usize) < context as usize;
    // The system overcommits memory, and would kill the process when llama.cpp clears the cache. The estimate is an
    // upper one, by a factor of four for the smallest cache type, and of up to eight more where only a few layers
    // attend to the whole context.
    let least_bytes = bytes / if has_small_window_cache { 32 } else { 4 };
    if !on_gpu && !weights.is_recurrent() && !weights.is_hybrid() && least_bytes > available {
        return Err(no_room(format!("{} MiB of memory are available", available >> 20)));
    }
    let min_batch = if !on_gpu && weights.size() < SMALL_MODEL_BYTES { 4 } else { 1 };
    // One core is the model's own thread, which waits for the GPU.
    let spare_cores = if layers_offloaded > weights.n_layer() { num_cpus::get() - 1 } else { 0 };
    let (slots, batch) = (options.slots as usize, BATCH as usize);
    let limits = DecoderLimits { slots, context: context as usize, batch, min_batch, spare_cores };
    let params = context_params(options, context).with_op_offload(on_gpu).with_swa_full(!has_small_window_cache);
    let mut decoder = LlamaDecoder::new(Arc::clone(&weights), params, limits).map_err(no_room)?;
    if !on_gpu {
        decoder.enable_swapping();
    }
    let spare = available.saturating_sub(if layers_offloaded > weights.n_layer() { 0 } else { weights.size() });
    decoder.enable_checkpoints(CheckpointLimits {
        min_spacing: if on_gpu { batch } else { CPU_CHECKPOINT_SPACING },
        max_bytes: options.checkpoint_memory.unwrap_or(memory::for_checkpoints(spare)).try_into().unwrap_or(usize::MAX),
    });
    if let Some(tensor) = norms::find_nan(path) {
        tracing::warn!("the tensor {tensor:?} of {} holds NaN, so every logit is NaN", path.display());
        decoder.mark_logits_as_nan();
    }

    let file_name = || path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let info = ModelInfo {
        name: options.name.clone().unwrap_or_else(file_name),
        device,
        layers_offloaded,
        layers: weights.n_layer() + 1,
        llama_cpp: version(),
        context,
        ..ModelInfo::default()
    };
    let model = describe(weights, info).map_err(refused)?;
    Ok((Model { header, ..model }, Box::new(decoder)))
}

/// The vocabulary and tokenizer of a GGUF file, which need have no weights.
pub fn load_vocabulary(path: &Path) -> Result<Model, LoadError> {
    let refused = |reason: String| LoadError::Model { path: path.to_owned(), reason };
    let header = read_header(path).map_err(|error| refused(error.to_string()))?;
    let backend = usable_backend().map_err(refused)?;
    let weights = LlamaModel::load_from_file(backend, path, &LlamaModelParams::default().with_vocab_only(true))
        .map_err(|error| refused(ffi::take_log().cause(error)))?;
    Ok(Model { header, ..describe(Arc::new(weights), ModelInfo::default()).map_err(refused)? })
}

/// Why each GPU back end that is a library of its own offers no device.
pub(crate) fn gpu_library_faults() -> &'static [String] {
    &ffi::library_faults().gpus
}

fn usable_backend() -> Result<&'static LlamaBackend, String> {
    ffi::library_faults().cpu.clone().map_or_else(|| Ok(backend()), Err)
}

fn gpus(options: &LoadOptions) -> Vec<LlamaBackendDevice> {
    if options.gpu_layers == Some(0) || options.devices.as_ref().is_some_and(Vec::is_empty) {
        return Vec::new();
    }
    let devices = llama_cpp_2::list_llama_ggml_backend_devices();
    if let Some(indices) = &options.devices {
        return devices.into_iter().filter(|device| indices.contains(&device.index)).collect();
    }
    let discrete = devices.iter().any(|device| device.device_type == LlamaBackendDeviceType::Gpu);
    let wanted = if discrete { LlamaBackendDeviceType::Gpu } else { LlamaBackendDeviceType::IntegratedGpu };
    devices.into_iter().filter(|device| device.device_type == wanted).collect()
}

fn context_params(options: &LoadOptions, context: u32) -> LlamaContextParams {
    let threads = options.threads.unwrap_or_else(default_threads) as i32;
    LlamaContextParams::default()
        // llama.cpp limits a batch to the context, and wants room in it for every slot.
        .with_n_ctx(NonZeroU32::new(context.max(BATCH)))
        .with_n_batch(BATCH)
        .with_n_ubatch(BATCH)
        .with_n_seq_max(options.slots)
        .with_kv_unified(true)
        .with_n_threads(threads)
        .with_n_threads_batch(threads)
        .with_type_k(options.key_type)
        .with_type_v(options.value_type)
        .with_flash_attention_policy(match options.flash_attention {
            None => llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_AUTO,
            Some(true) => llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_ENABLED,
            Some(false) => llama_cpp_sys_2::LLAMA_FLASH_ATTN_TYPE_DISABLED,
        })
}

fn describe(weights: Arc<LlamaModel>, info: ModelInfo) -> Result<Model, String> {
    let (weight_bytes, parameters) = (weights.size(), weights.n_params());
    Ok(Model { weight_bytes, parameters, ..gguf::describe(Arc::new(LlamaFile(weights)), info)? })
}

/// The metadata at the start of a GGUF file; `None` if the engine cannot read it, which llama.cpp may still do.
fn read_header(path: &Path) -> std::io::Result<Option<Arc<[u8]>>> {
    let header = crate::hub::read_header(path)?;
    Ok(Vocabulary::gguf_header_len(&header).is_ok().then(|| header.into()))
}
