//! `railmask pull` as a process, against a mock Hub; and files that are not models. `railmask-hub` tests the rest.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use railmask_mock_hub::{MockHub, contents};

use crate::support::{Folder, Run, binary};

const REPO: &str = "hf/hub/models--owner--repo";

/// `program`, with `hub` in the place of Hugging Face.
fn online(hub: &MockHub, folder: &Folder, program: &str) -> Command {
    let mut command = folder.command(program);
    command.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", hub.endpoint());
    command
}

pub fn pull(hub: &MockHub, folder: &Folder, model: &str) -> Run {
    Run::of(online(hub, folder, binary()).args(["pull", model]))
}

fn one_file() -> (MockHub, Folder) {
    (MockHub::new([("m-Q4_K_M.gguf", contents(0))]), Folder::new())
}

#[track_caller]
fn pulled(run: Run, expected: &[u8]) -> PathBuf {
    let path = PathBuf::from(run.exits(0).out.trim_end());
    assert!(fs::read(&path).unwrap() == expected, "{} has other contents", path.display());
    path
}

#[test]
fn a_bad_name_and_a_missing_repository_have_their_own_exit_codes() {
    let (hub, folder) = one_file();
    pull(&hub, &folder, "llama3").exits(2).says("owner/repo");
    pull(&hub, &folder, "owner/typo").exits(3).says("owner/typo does not exist");
}

#[cfg(unix)]
#[test]
fn the_variables_come_from_the_process_and_a_tilde_is_its_home() {
    let (hub, folder) = one_file();
    hub.state().token = Some("hf_saved");
    folder.write("home/hf/token", "hf_saved\n");
    let mut command = online(&hub, &folder, binary());
    command.args(["pull", "owner/repo"]).env("HOME", folder.path("home")).env("HF_HOME", "~/hf");
    assert!(pulled(Run::of(&mut command), &contents(0)).starts_with(folder.path("home").join(REPO)));
    assert!(!folder.path("~").exists());
    Run::of(command.env("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")).exits(3).says("HF_HUB_DISABLE_IMPLICIT_TOKEN");
}

#[cfg(unix)]
#[test]
fn a_disk_that_fills_up_gives_a_message_and_loses_nothing() {
    let (hub, folder) = one_file();
    // A limit on the size of files fails a write half way, as a full disk does.
    let script = r#"trap '' XFSZ; ulimit -f 40; exec "$0" pull owner/repo"#;
    Run::of(online(&hub, &folder, "sh").args(["-c", script, binary()])).exits(3).says("cannot write").says("HF_HOME");
    folder.run(&["pull", "owner/repo"]).exits(3).says("not in the cache");
    pulled(pull(&hub, &folder, "owner/repo"), &contents(0));
    assert!(matches!(hub.downloads()[..], [0, 1..100_000]));
}

#[test]
fn pulls_at_the_same_time_download_once() {
    let (hub, folder) = one_file();
    hub.state().per_connection = Some(1000);
    let start = |_| online(&hub, &folder, binary()).args(["pull", "owner/repo"]).spawn().unwrap();
    for child in [(); 4].map(start) {
        pulled(child.wait_with_output().unwrap().into(), &contents(0));
    }
    assert_eq!(hub.downloads(), (0..100_000).step_by(1000).collect::<Vec<_>>());
}

#[test]
fn without_a_network_the_cached_model_is_used() {
    let (hub, folder) = one_file();
    hub.state().down = true;
    pull(&hub, &folder, "owner/repo").exits(3).says("cannot reach");
    hub.state().down = false;
    pulled(pull(&hub, &folder, "owner/repo"), &contents(0));
    hub.state().down = true;
    pulled(pull(&hub, &folder, "owner/repo").says("using the cached copy"), &contents(0));
    // Another tool would have left the same, less our listing.
    fs::remove_dir_all(folder.path(REPO).join("railmask")).unwrap();
    pulled(folder.run(&["pull", "owner/repo"]), &contents(0));
}

#[test]
fn a_file_that_is_no_model_is_called_what_it_is() {
    let folder = Folder::new();
    let whole = fs::read(folder.path("tiny.gguf")).unwrap();
    assert_eq!(Path::new(folder.run(&["pull", "tiny.gguf"]).exits(0).out.trim_end()), "tiny.gguf");
    for (bytes, cause) in [
        (&b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n"[..], "Git LFS pointer"),
        (b"\n<!doctype html>", "web page"),
        (b"\x10\0\0\0\0\0\0\0{\"__metadata__\"", "safetensors"),
        (b"", "empty"),
        (&whole[..1000], "cut short"),
        (&whole[..whole.len() / 2], "cut short"),
        (&whole[..whole.len() - 100], "cut short"),
    ] {
        folder.write("bad.gguf", bytes).run(&["pull", "bad.gguf"]).exits(3).says(cause);
    }
    folder.run(&["pull", "models/absent.gguf"]).exits(3).says("models/absent.gguf");
}
