//! Where a loadable build finds its back ends. The kit of `make gpu-kit` runs these.

use std::path::Path;

use crate::support::{Folder, Run, binary};

const GENERATE: [&str; 6] = ["generate", "-m", "tiny.gguf", "--regex", "yes|no", "Well?"];

/// Copies the files beside the binary whose names start with one of these, into a subfolder.
fn copy(folder: &Folder, starts: &[&str], subfolder: &str) {
    std::fs::create_dir_all(folder.path(subfolder)).unwrap();
    for file in std::fs::read_dir(Path::new(binary()).parent().unwrap()).unwrap().map(Result::unwrap) {
        if starts.iter().any(|start| file.file_name().to_string_lossy().starts_with(start)) {
            std::fs::copy(file.path(), folder.path(subfolder).join(file.file_name())).unwrap();
        }
    }
}

/// A folder whose `bin/` holds the binary and llama.cpp, but no back end.
fn without_back_ends() -> Folder {
    let folder = Folder::new();
    copy(&folder, &["railmask", "libllama.so", "libggml.so", "libggml-base.so"], "bin");
    folder
}

fn run(folder: &Folder, program: &str, arguments: &[&str]) -> Run {
    Run::of(folder.command(folder.path(program).to_str().unwrap()).args(arguments))
}

#[test]
#[ignore = "needs the libraries: make gpu-kit"]
fn back_ends_come_from_the_binarys_folder_and_never_from_the_working_directory() {
    let folder = without_back_ends();
    copy(&folder, &["libggml-cpu"], ".");
    std::os::unix::fs::symlink(folder.path("bin/railmask"), folder.path("link")).unwrap();
    for program in ["bin/railmask", "link"] {
        run(&folder, program, &GENERATE).exits(3).says("no library libggml-cpu*.so could be loaded from");
    }
    copy(&folder, &["libggml-cpu"], "bin");
    folder.write("libggml-cuda.so", "not a library");
    assert!(!run(&folder, "link", &GENERATE).exits(0).says("on CPU").err.contains("cuda back end"));
}

#[test]
#[ignore = "needs the libraries: make gpu-kit"]
fn a_gpu_library_that_does_not_load_leaves_the_cpu_and_a_note() {
    let folder = without_back_ends();
    copy(&folder, &["libggml-cpu"], "bin");
    folder.write("bin/libggml-cuda.so", "not a library");
    let note = "decoding on the CPU, because the cuda back end offers no GPU: failed to load";
    run(&folder, "bin/railmask", &GENERATE).exits(0).says(note).says("libggml-cuda.so").says("on CPU");
    let on_cpu = run(&folder, "bin/railmask", &[&GENERATE[..], &["--device", "cpu"]].concat()).exits(0);
    assert!(!on_cpu.err.contains("cuda"), "{on_cpu:?}");
}
