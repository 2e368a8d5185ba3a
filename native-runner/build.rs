//! Puts the playground into the binary, and has a loadable build look for llama.cpp's libraries in its own folder.
//!
//! | `RAILMASK_PAGE` | profile | the page |
//! |---|---|---|
//! | a folder that trunk built | any | is that folder, embedded |
//! | `none` | any | is left out |
//! | not set | release, as for `cargo install` | is built here and embedded, if npm and trunk are at hand |
//! | not set | dev | is read from `web/dist` on each request, so that neither build waits for the other |

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    if env::var_os("CARGO_FEATURE_LOADABLE_BACKENDS").is_some() {
        println!("cargo::rustc-link-arg=-Wl,-rpath,$ORIGIN");
    }
    println!("cargo::rerun-if-env-changed=RAILMASK_PAGE");
    let folder = |name| PathBuf::from(env::var_os(name).unwrap_or_default());
    let (out, workspace) = (folder("OUT_DIR"), folder("CARGO_MANIFEST_DIR").join(".."));
    let page = match env::var_os("RAILMASK_PAGE") {
        Some(page) if page == "none" => "Page::Missing(\"it was built with RAILMASK_PAGE=none\")".to_owned(),
        Some(page) => {
            let page = workspace.join(page);
            println!("cargo::rerun-if-changed={}", page.display());
            embed(&page)?
        }
        None if env::var("PROFILE").is_ok_and(|profile| profile == "release") => match build(&workspace, &out) {
            Ok(page) => embed(&page)?,
            Err(cause) => {
                println!("cargo::warning=building without the playground: {cause}");
                format!("Page::Missing({cause:?})")
            }
        },
        None => format!("Page::Folder({:?})", workspace.join("web/dist")),
    };
    fs::write(out.join("page.rs"), page)
}

fn embed(page: &Path) -> io::Result<String> {
    if !page.join("index.html").is_file() {
        return Err(io::Error::other(format!("{} holds no index.html: run trunk in web/ first", page.display())));
    }
    let (mut files, mut folders) = (Vec::new(), vec![(page.to_owned(), String::new())]);
    while let Some((folder, prefix)) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = format!("{prefix}{}", entry.file_name().display());
            if entry.path().is_dir() {
                folders.push((entry.path(), name + "/"))
            } else {
                files.push((name, entry.path()))
            }
        }
    }
    files.sort();
    let mut table = String::new();
    for (name, path) in files {
        let _ = write!(table, "({name:?}, include_bytes!({path:?})),");
    }
    Ok(format!("Page::Embedded(&[{table}])"))
}

/// Builds the page, or says what is missing.
fn build(workspace: &Path, out: &Path) -> Result<PathBuf, String> {
    let (web, page) = (workspace.join("web"), out.join("page"));
    if !web.join("Trunk.toml").is_file() {
        return Err("its source, the folder web/, was not there".into());
    }
    for source in ["../engine/src", "../crates", "src", "host", "style", "tools", "gallery", "lessons", "index.html"] {
        println!("cargo::rerun-if-changed={}", web.join(source).display());
    }
    let npm = if cfg!(windows) { "npm.cmd" } else { "npm" };
    let absent = |tool: &&str| !Command::new(tool).arg("--version").output().is_ok_and(|run| run.status.success());
    let missing: Vec<_> = [npm, "trunk", "wasm-bindgen", "wasm-opt"].into_iter().filter(absent).collect();
    if !missing.is_empty() {
        println!("cargo::rerun-if-env-changed=PATH");
        return Err(format!("{} could not be found when it was built", missing.join(", ")));
    }
    run(Command::new(npm).args(["ci", "--ignore-scripts"]).current_dir(&web))?;
    // The inner cargo needs a target folder of its own, as the outer one holds the lock, and none of the native flags.
    run(Command::new("trunk")
        .args(["build", "--release", "--locked", "--dist"])
        .arg(&page)
        .current_dir(&web)
        .env("CARGO_TARGET_DIR", out.join("web"))
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("NO_COLOR"))?;
    Ok(page)
}

fn run(command: &mut Command) -> Result<(), String> {
    let tool = command.get_program().display().to_string();
    let run = command.output().map_err(|error| format!("{tool} did not start: {error}"))?;
    let log = String::from_utf8_lossy(&run.stderr);
    eprintln!("{log}");
    match run.status.success() {
        true => Ok(()),
        false if log.contains("can't find crate for `core`") => Err("Rust had no wasm32-unknown-unknown target".into()),
        false => Err(format!("{tool} failed: {}", log.lines().find(|line| line.contains("error")).unwrap_or_default())),
    }
}
