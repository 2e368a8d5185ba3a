//! The back ends of this build, and the devices of this machine.

use std::path::Path;

use llama_cpp_2::LlamaBackendDeviceType;
use serde::Serialize;

use super::{Choice, DeviceError};
use crate::model::llama;

/// One of llama.cpp's devices.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Device {
    #[serde(skip)]
    pub index: usize,
    /// What `--device` calls it.
    pub name: String,
    pub description: String,
    pub backend: String,
    pub kind: Kind,
    pub memory_total: u64,
    pub memory_free: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Cpu,
    Gpu,
    IntegratedGpu,
    Other,
}

pub(crate) fn devices() -> Vec<Device> {
    llama::backend();
    let convert = |device: llama_cpp_2::LlamaBackendDevice| Device {
        index: device.index,
        name: device.name,
        description: device.description,
        backend: device.backend,
        kind: match device.device_type {
            LlamaBackendDeviceType::Cpu => Kind::Cpu,
            LlamaBackendDeviceType::Gpu => Kind::Gpu,
            LlamaBackendDeviceType::IntegratedGpu => Kind::IntegratedGpu,
            _ => Kind::Other,
        },
        memory_total: device.memory_total as u64,
        memory_free: device.memory_free as u64,
    };
    llama_cpp_2::list_llama_ggml_backend_devices().into_iter().map(convert).collect()
}

/// The GPUs that a choice means.
pub(super) fn choose(choice: &Choice, devices: &[Device]) -> Result<Vec<Device>, DeviceError> {
    let gpus = || devices.iter().filter(|device| matches!(device.kind, Kind::Gpu | Kind::IntegratedGpu));
    match choice {
        Choice::Cpu => Ok(Vec::new()),
        Choice::Auto => {
            // An integrated GPU would hold a discrete one back, and two back ends may each list the same card.
            let Some(best) = gpus().min_by_key(|gpu| gpu.kind != Kind::Gpu) else { return Ok(Vec::new()) };
            Ok(gpus().filter(|gpu| gpu.kind == best.kind && gpu.backend == best.backend).cloned().collect())
        }
        Choice::Named(names) => {
            let is = |gpu: &Device, name: &str| {
                let name = if name.eq_ignore_ascii_case("metal") { "MTL" } else { name.trim() };
                gpu.name.eq_ignore_ascii_case(name) || gpu.backend.eq_ignore_ascii_case(name)
            };
            if let Some(name) = names.split(',').find(|name| !gpus().any(|gpu| is(gpu, name))) {
                let available = gpus().map(|gpu| gpu.name.as_str()).chain(["cpu"]).collect::<Vec<_>>().join(", ");
                return Err(DeviceError::Unknown { name: name.to_owned(), available });
            }
            Ok(gpus().filter(|gpu| names.split(',').any(|name| is(gpu, name))).cloned().collect())
        }
    }
}

/// The back ends that were compiled in, or that lie beside the binary as libraries.
pub(crate) fn backends() -> Vec<&'static str> {
    let all = [
        ("cpu", true),
        ("cuda", cfg!(feature = "cuda")),
        ("rocm", cfg!(feature = "rocm")),
        ("vulkan", cfg!(feature = "vulkan")),
        ("metal", cfg!(all(target_os = "macos", target_arch = "aarch64"))),
    ];
    all.into_iter().filter_map(|(name, built)| (built || llama::has_library(name)).then_some(name)).collect()
}

/// The instruction sets that llama.cpp's CPU back end was compiled for.
#[allow(unsafe_code, reason = "llama-cpp-2 does not wrap this call")]
pub(crate) fn cpu_features() -> Vec<String> {
    static CALL: std::sync::Mutex<()> = std::sync::Mutex::new(());
    llama::backend();
    let _alone = crate::lock(&CALL);
    // SAFETY: the string is terminated and lasts until the next call, which the lock holds off.
    let report = unsafe { std::ffi::CStr::from_ptr(llama_cpp_sys_2::llama_print_system_info()) }.to_string_lossy();
    // It reads `CUDA : ARCHS = 890 | CPU : SSE3 = 1 | AVX = 1 | `.
    let cpu = report.split_once("CPU : ").map_or("", |(_, cpu)| cpu);
    cpu.split(" | ").filter_map(|feature| feature.strip_suffix(" = 1")).map(str::to_owned).collect()
}

/// Hides every GPU from llama.cpp, which would otherwise start the driver of each back end that it has, and take memory
/// on each GPU.
#[allow(unsafe_code, reason = "the environment is llama.cpp's only switch for this")]
pub(crate) fn hide_gpus() {
    llama::skip_gpu_libraries();
    for (backend, name, value) in [
        ("vulkan", "GGML_DISABLE_VULKAN", "1"),
        ("cuda", "CUDA_VISIBLE_DEVICES", "-1"),
        ("rocm", "HIP_VISIBLE_DEVICES", "-1"),
        ("metal", "GGML_METAL_DEVICES", "0"),
    ] {
        if backends().contains(&backend) {
            // SAFETY: the commands call this before the process has a second thread that could read the environment.
            unsafe { std::env::set_var(name, value) };
        }
    }
}

/// What to tell someone who has a graphics card, or a library for one, if llama.cpp sees none.
pub(crate) fn unused_gpu_hint() -> Option<String> {
    let unseen = choose(&Choice::Auto, &devices()).is_ok_and(|gpus| gpus.is_empty());
    match llama::gpu_library_faults() {
        _ if !unseen => None,
        [] => graphics_card(Path::new("/")).map(|maker| hint(&backends(), maker)),
        faults => Some(format!("decoding on the CPU, because {}", faults.join(", and "))),
    }
}

pub(super) fn hint(backends: &[&str], maker: &str) -> String {
    let backend = if maker == "NVIDIA" { "cuda" } else { "vulkan" };
    match backends {
        ["cpu"] => format!(
            "this machine has an {maker} GPU, but this build decodes on the CPU only; \
             build it with `make run GPU={backend}`, or cargo's `--features {backend}`"
        ),
        _ => format!(
            "this machine has an {maker} GPU, but this build ({}) finds none; check the driver",
            backends.join(", ")
        ),
    }
}

/// The maker of a graphics card, by the files that its driver puts under `root`. No driver is started.
pub(super) fn graphics_card(root: &Path) -> Option<&'static str> {
    let nvidia = ["proc/driver/nvidia/version", "usr/lib/wsl/lib/libcuda.so", "Windows/System32/nvcuda.dll"];
    if nvidia.iter().any(|file| root.join(file).exists()) {
        return Some("NVIDIA");
    }
    let nodes = std::fs::read_dir(root.join("sys/class/drm")).ok()?.flatten();
    let vendors: Vec<String> = (nodes.filter(|node| node.file_name().to_string_lossy().starts_with("renderD")))
        .filter_map(|node| std::fs::read_to_string(node.path().join("device/vendor")).ok())
        .collect();
    let makers = [("0x10de", "NVIDIA"), ("0x1002", "AMD"), ("0x8086", "Intel")];
    makers.into_iter().find(|(id, _)| vendors.iter().any(|vendor| vendor.trim() == *id)).map(|(_, maker)| maker)
}
