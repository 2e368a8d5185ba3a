//! The calls that `llama-cpp-2` does not wrap: llama.cpp's version, log and libraries, a model's window, a file's
//! tensors, and `_exit`.
#![allow(unsafe_code, reason = "C calls; each states what makes it sound")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_sys_2 as sys;

use super::libraries::{self, LibraryFaults};

/// What llama.cpp has said since [`take_log`] was last called.
#[derive(Default)]
pub(super) struct Log {
    /// Its latest errors, which are the only account of why a model did not load.
    errors: Vec<String>,
    /// The layers that it put on a GPU.
    pub offloaded: Option<u32>,
}

impl Log {
    /// The first error, which is the cause of the others, or else `otherwise`.
    pub fn cause(&self, otherwise: impl ToString) -> String {
        let without_function = |line: &String| line.split_once(": ").map_or(line.as_str(), |(_, rest)| rest).to_owned();
        self.errors.first().map_or_else(|| otherwise.to_string(), without_function)
    }
}

static LOG: Mutex<Log> = Mutex::new(Log { errors: Vec::new(), offloaded: None });

pub(super) fn take_log() -> Log {
    std::mem::take(&mut crate::lock(&LOG))
}

/// llama.cpp, started once for the process. It is silent unless `RAILMASK_LLAMA_LOG` is set.
pub fn backend() -> &'static LlamaBackend {
    &start().0
}

pub(super) fn library_faults() -> &'static LibraryFaults {
    &start().1
}

fn start() -> &'static (LlamaBackend, LibraryFaults) {
    static BACKEND: OnceLock<(LlamaBackend, LibraryFaults)> = OnceLock::new();
    BACKEND.get_or_init(|| {
        // SAFETY: `record` lives as long as the process, may be called from any thread, and ignores the null pointer.
        unsafe { sys::llama_log_set(Some(record), null_mut()) };
        let faults = libraries::load();
        // The only error says that it has been started already.
        let backend = faults.cpu.is_none().then(LlamaBackend::init).and_then(Result::ok);
        (backend.unwrap_or(LlamaBackend {}), faults)
    })
}

/// Loads the library of a back end. An error says why that gave no device.
pub(super) fn load_backend(path: &Path) -> Result<(), String> {
    let name = CString::new(path.as_os_str().as_encoded_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: the string is terminated, and the back end is checked for null. The library is part of this program.
    let devices = unsafe {
        let backend = sys::ggml_backend_load(name.as_ptr());
        (!backend.is_null()).then(|| sys::ggml_backend_reg_dev_count(backend))
    };
    let log = take_log();
    match devices {
        None => Err(log.cause("it was built for another processor")),
        Some(0) => Err(log.cause("its driver lists none")),
        Some(_) => Ok(()),
    }
}

unsafe extern "C" fn record(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    static ECHO: OnceLock<bool> = OnceLock::new();
    // SAFETY: llama.cpp passes a terminated string that outlives the call.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    if *ECHO.get_or_init(|| std::env::var_os("RAILMASK_LLAMA_LOG").is_some()) {
        let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
    }
    let mut log = crate::lock(&LOG);
    if level == sys::GGML_LOG_LEVEL_ERROR && log.errors.len() < 8 {
        log.errors.push(text.trim().to_owned());
    } else if let Some((_, counts)) = text.split_once(": offloaded ") {
        log.offloaded = counts.split_once('/').and_then(|(layers, _)| layers.parse().ok());
    }
}

/// The version of llama.cpp in this build.
pub fn version() -> String {
    // SAFETY: the function returns a string literal.
    unsafe { CStr::from_ptr(sys::llama_version()) }.to_string_lossy().into_owned()
}

/// The tokens that the model's sliding-window layers attend to; 0 if it has none. The metadata does not tell: llama.cpp
/// sets a window for some architectures and ignores the file's for others.
pub(super) fn sliding_window(model: &LlamaModel) -> usize {
    // SAFETY: in the pinned version of `llama-cpp-2`, `LlamaModel` is a transparent wrapper of the pointer, which is
    // valid while the model is borrowed. The call only reads through it.
    let window =
        unsafe { sys::llama_model_n_swa(*std::mem::transmute::<&LlamaModel, &*const sys::llama_model>(model)) };
    usize::try_from(window).unwrap_or(0)
}

/// The name and the bytes of each tensor of 32-bit numbers in a GGUF file. Empty if the file cannot be read.
pub(super) fn float_tensors(path: &Path) -> Vec<(String, Range<u64>)> {
    let Some(path) = path.to_str().and_then(|path| CString::new(path).ok()) else { return Vec::new() };
    // SAFETY: the context is checked, is used only with indices below its count, and is freed once, after the names
    // that point into it have been copied.
    unsafe {
        let file = sys::gguf_init_from_file(path.as_ptr(), sys::gguf_init_params { no_alloc: true, ctx: null_mut() });
        if file.is_null() {
            return Vec::new();
        }
        let all = 0..sys::gguf_get_n_tensors(file);
        let floats = all.filter(|&index| sys::gguf_get_tensor_type(file, index) == sys::GGML_TYPE_F32).map(|index| {
            let name = CStr::from_ptr(sys::gguf_get_tensor_name(file, index)).to_string_lossy().into_owned();
            let start = (sys::gguf_get_data_offset(file) + sys::gguf_get_tensor_offset(file, index)) as u64;
            (name, start..start + sys::gguf_get_tensor_size(file, index) as u64)
        });
        let floats = floats.collect();
        sys::gguf_free(file);
        floats
    }
}

/// Ends the process in the middle of a batch. An ordinary exit would destroy llama.cpp's statics under its threads.
pub(crate) fn exit_at_once(status: i32) -> ! {
    // SAFETY: every C library has this function, with this signature, and it has no preconditions.
    unsafe extern "C" {
        safe fn _exit(status: i32) -> !;
    }
    _exit(status)
}
