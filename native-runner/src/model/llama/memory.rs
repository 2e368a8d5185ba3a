//! How large a context fits. Models are trained for contexts whose cache would take tens of gigabytes.

use llama_cpp_2::LlamaBackendDeviceType;
use llama_cpp_2::model::LlamaModel;

/// The largest default context, in tokens. The KV cache is allocated at start, whether or not it is used.
const MAX_DEFAULT_CONTEXT: u64 = 16_384;
const MIN_DEFAULT_CONTEXT: u64 = 512;
const MIN_CHECKPOINT_BYTES: u64 = 64 << 20;
const MAX_CHECKPOINT_BYTES: u64 = 4 << 30;

/// The context to use when the user names none: the model's own, as far as half the `spare` bytes hold its cache.
pub(super) fn default_context(trained: u32, bytes_per_token: u64, spare: u64) -> u32 {
    let fits = (spare / 2 / bytes_per_token.max(1) / 256 * 256).clamp(MIN_DEFAULT_CONTEXT, MAX_DEFAULT_CONTEXT) as u32;
    if trained == 0 { fits } else { fits.min(trained) }
}

/// The memory for checkpoints, given the main memory that the weights leave. It is taken only as they are made.
pub(super) fn for_checkpoints(spare: u64) -> u64 {
    (spare / 4).clamp(MIN_CHECKPOINT_BYTES, MAX_CHECKPOINT_BYTES)
}

/// An upper estimate of the cache for one token, at 16 bits a number.
pub(super) fn bytes_per_token(model: &LlamaModel) -> u64 {
    let architecture = model.meta_val_str("general.architecture").unwrap_or_default();
    let number = |key: &str| model.meta_val_str(&format!("{architecture}.attention.{key}")).ok()?.parse::<u64>().ok();
    let heads = u64::from(model.n_head()).max(1);
    let head = model.n_embd() as u64 / heads;
    // Some files give a list with a count for each layer, which does not parse. Then assume that no head is shared.
    let key_heads = number("head_count_kv").unwrap_or(heads);
    let width = number("key_length").unwrap_or(head) + number("value_length").unwrap_or(head);
    u64::from(model.n_layer()) * key_heads * width * 2
}

/// The bytes of main memory that this process may still take.
pub(super) fn available() -> u64 {
    let read = |path| std::fs::read_to_string(path).ok();
    let linux = || {
        let report = read("/proc/meminfo")?;
        let line = report.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
        Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
    };
    let container = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .map(|path| read(path)?.trim().parse::<u64>().ok());
    let devices = llama_cpp_2::list_llama_ggml_backend_devices();
    let cpu = devices.iter().find(|device| device.device_type == LlamaBackendDeviceType::Cpu);
    let host = linux().or(cpu.map(|cpu| cpu.memory_free as u64));
    container.into_iter().chain([host]).flatten().min().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::default_context;

    const GIB: u64 = 1 << 30;

    #[test]
    fn the_default_context_fits_whatever_the_model_was_trained_for() {
        // Llama 3.1 8B takes 128 KiB a token: 16 GiB for the context that it was trained for.
        assert_eq!(default_context(131_072, 128 << 10, 2 * GIB), 8192);
        assert_eq!(default_context(10_000_000, 128 << 10, 500 * GIB), 16_384);
        assert_eq!(default_context(2048, 128 << 10, 500 * GIB), 2048);
        assert_eq!(default_context(131_072, 128 << 10, 0), 512);
    }
}
