//! The back ends of a build with the feature `loadable-backends`, which are libraries in the binary's own folder.
//!
//! **Invariant: no other folder is searched.** llama.cpp's own search takes in the working directory, where a library
//! may be anyone's, and it starts that search whenever it finds itself with no back end. So the libraries are named to
//! it one by one, and without one for the CPU it is never started.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use super::ffi;

/// The CPU's libraries, the fastest first. llama.cpp refuses one whose instructions this processor lacks.
const CPU_LIBRARIES: [&str; 4] = ["cpu-skylakex", "cpu-haswell", "cpu-x64", "cpu"];
/// Each GPU back end, and the name of its library.
const GPU_LIBRARIES: [(&str, &str); 3] = [("cuda", "cuda"), ("rocm", "hip"), ("vulkan", "vulkan")];

const IS_LOADABLE: bool = cfg!(feature = "loadable-backends");

static SKIPS_GPUS: AtomicBool = AtomicBool::new(false);

/// What went wrong in loading the libraries.
#[derive(Default)]
pub(super) struct LibraryFaults {
    /// Why there is no back end at all.
    pub cpu: Option<String>,
    /// Why each GPU back end that has a library offers no device.
    pub gpus: Vec<String>,
}

fn folder() -> Option<PathBuf> {
    let binary = std::env::current_exe().and_then(std::fs::canonicalize).ok()?;
    Some(binary.parent()?.to_owned())
}

fn find(library: &str) -> Option<PathBuf> {
    let path = folder().filter(|_| IS_LOADABLE)?.join(format!("{DLL_PREFIX}ggml-{library}{DLL_SUFFIX}"));
    path.is_file().then_some(path)
}

/// Whether the binary's folder holds the library of this GPU back end. Nothing is loaded.
pub(crate) fn has_library(backend: &str) -> bool {
    GPU_LIBRARIES.iter().any(|&(name, library)| name == backend && find(library).is_some())
}

/// Leaves the GPU back ends unloaded, if llama.cpp has not been started yet.
pub(crate) fn skip_gpu_libraries() {
    SKIPS_GPUS.store(true, Ordering::Relaxed);
}

pub(super) fn load() -> LibraryFaults {
    let mut faults = LibraryFaults::default();
    if !IS_LOADABLE {
        return faults;
    }
    let mut cause = "there is none for this processor".to_owned();
    let mut cpus = CPU_LIBRARIES.into_iter().filter_map(find);
    if !cpus.any(|path| ffi::load_backend(&path).map_err(|error| cause = error).is_ok()) {
        let folder = folder().unwrap_or_default();
        faults.cpu = Some(format!(
            "no library {DLL_PREFIX}ggml-cpu*{DLL_SUFFIX} could be loaded from {}: {cause}\n\
             help: keep the binary in the folder that it came in, and link to it from elsewhere",
            folder.display()
        ));
    } else if !SKIPS_GPUS.load(Ordering::Relaxed) {
        let load = |(backend, library)| {
            let cause = ffi::load_backend(&find(library)?).err()?;
            let lacks_driver = cause.contains("libcuda.so.1: cannot open");
            let cause = if lacks_driver { "NVIDIA's driver (libcuda.so.1) is not installed" } else { &cause };
            Some(format!("the {backend} back end offers no GPU: {cause}"))
        };
        faults.gpus = GPU_LIBRARIES.into_iter().filter_map(load).collect();
    }
    faults
}
