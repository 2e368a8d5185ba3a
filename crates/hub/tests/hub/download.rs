//! Which files are downloaded, where they go, and what a faulty network leaves behind.

use std::fs;

use railmask_mock_hub::{MockHub, contents};

use crate::support::{REPO, User, fails, one_file, pulled};

#[test]
fn a_quant_or_a_file_is_chosen_from_every_page_of_the_listing() {
    let names = ["README.md", "m-Q2_K.gguf", "m-Q8_0.gguf", "mmproj-Q4_K_M.gguf", "m-Q4_K_M.gguf", "old/my model.gguf"];
    let hub = MockHub::new(names.into_iter().zip((0..).map(contents)));
    let user = User::new();
    pulled(user.pull(&hub, "owner/repo:q8_0"), &contents(2));
    // Another quant in the cache does not change what the bare name means.
    user.has_no_model();
    pulled(user.pull(&hub, "owner/repo"), &contents(4));
    pulled(user.pull(&hub, "owner/repo:my model.gguf"), &contents(5));
    assert_eq!(hub.downloads().len(), 3);
    fails(user.pull(&hub, "owner/repo:Q6_K"), &["has no Q6_K", "m-Q2_K.gguf"]);
    fails(user.pull(&hub, "owner/typo"), &["owner/typo does not exist"]);
}

#[test]
fn split_files_lie_side_by_side_in_the_standard_cache() {
    let parts = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"];
    let (hub, user) = (MockHub::new(parts.into_iter().zip((0..).map(contents))), User::new());
    let first = pulled(user.pull(&hub, "owner/repo:Q8_0"), &contents(0));
    let commit = fs::read_to_string(user.path(REPO).join("refs/main")).unwrap();
    assert_eq!(commit, hub.state().commit());
    let snapshot = user.path(REPO).join("snapshots").join(commit);
    assert_eq!(first, snapshot.join(parts[0]));
    assert!(fs::read(snapshot.join(parts[1])).unwrap() == contents(1));
    assert_eq!(fs::read_dir(user.path(REPO).join("blobs")).unwrap().count(), 2);
    #[cfg(unix)]
    assert!(fs::read_link(first).unwrap().starts_with("../../../blobs"));
}

#[test]
fn a_dropped_connection_is_resumed_at_once() {
    let (hub, user) = one_file();
    hub.state().per_connection = Some(30_000);
    pulled(user.pull(&hub, "owner/repo"), &contents(0));
    assert_eq!(hub.downloads(), [0, 30_000, 60_000, 90_000]);
}

#[test]
fn an_interrupted_download_is_resumed_by_the_next_run_or_started_again() {
    for ignores_ranges in [false, true] {
        let (hub, user) = one_file();
        hub.state().breaks_at = Some(40_000);
        fails(user.pull(&hub, "owner/repo"), &["interrupted", "resume"]);
        user.has_no_model();
        hub.state().breaks_at = None;
        hub.state().ignores_ranges = ignores_ranges;
        pulled(user.pull(&hub, "owner/repo"), &contents(0));
        assert_eq!(hub.downloads().last(), Some(&40_000));
    }
}

#[test]
fn wrong_bytes_are_deleted() {
    let (hub, user) = one_file();
    hub.state().corrupts = true;
    fails(user.pull(&hub, "owner/repo"), &["checksum"]);
    user.has_no_model();
    hub.state().corrupts = false;
    pulled(user.pull(&hub, "owner/repo"), &contents(0));
}

#[test]
fn a_new_revision_downloads_only_what_changed() {
    let (hub, user) = one_file();
    let old = pulled(user.pull(&hub, "owner/repo"), &contents(0));
    hub.state().revision = 1;
    assert_ne!(pulled(user.pull(&hub, "owner/repo"), &contents(0)), old);
    assert_eq!(hub.downloads().len(), 1);
    hub.state().revision = 2;
    hub.state().files[0].1 = contents(1);
    pulled(user.pull(&hub, "owner/repo"), &contents(1));
    pulled(user.pull_offline("owner/repo"), &contents(1));
}

#[test]
fn a_listing_cannot_name_a_file_outside_the_cache() {
    let (hub, user) = (MockHub::new([("../../../../../outside.gguf", contents(0))]), User::new());
    fails(user.pull(&hub, "owner/repo"), &["not a safe file name"]);
    assert!(!user.path("outside.gguf").exists());
}

#[test]
fn a_draft_head_is_downloaded_only_by_its_file_name() {
    let (hub, user) = (MockHub::new([("eagle3-x-Q8_0.gguf", contents(0)), ("x-MXFP4.gguf", contents(1))]), User::new());
    pulled(user.pull(&hub, "owner/repo"), &contents(1));
    fails(user.pull(&hub, "owner/repo:Q8_0"), &["has no Q8_0", "x-MXFP4.gguf", "companions", "eagle3-x-Q8_0.gguf"]);
    assert_eq!(hub.downloads().len(), 1);
    pulled(user.pull(&hub, "owner/repo:eagle3-x-Q8_0.gguf"), &contents(0));
    pulled(user.pull_offline("owner/repo"), &contents(1));
}

#[test]
fn a_cached_draft_head_is_not_taken_for_the_model() {
    let user = User::new();
    user.write_to_repo("snapshots/c0/eagle3-x-Q8_0.gguf", contents(0));
    user.has_no_model();
    // This is what version 0.1 left, when it had taken the head for the model.
    user.write_to_repo("railmask/c0/files.txt", "eagle3-x-Q8_0.gguf\nx-MXFP4.gguf");
    user.has_no_model();
    user.write_to_repo("snapshots/c0/x-MXFP4.gguf", contents(1));
    pulled(user.pull_offline("owner/repo"), &contents(1));
}

#[test]
fn a_choice_by_size_is_the_same_without_a_network() {
    let (hub, user) = (MockHub::new([("x-Q8_0.gguf", contents(0)), ("x-MTP-Q4_0.gguf", contents(1))]), User::new());
    pulled(user.pull(&hub, "owner/repo:Q4_0"), &contents(1));
    pulled(user.pull_offline("owner/repo:Q4_0"), &contents(1));
}

#[test]
fn a_loop_of_redirects_ends() {
    let (hub, user) = one_file();
    hub.state().moved_to = Some(hub.endpoint());
    fails(user.pull(&hub, "owner/repo"), &["redirects more than 10 times"]);
}
