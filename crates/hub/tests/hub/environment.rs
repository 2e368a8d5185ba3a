//! What the variables of `huggingface_hub` do to the requests and to the cache.

use railmask_mock_hub::{MockHub, contents};

use crate::support::{Variables, fails, one_file, pulled};

const TOKEN_FILE: &str = ".cache/huggingface/token";

#[test]
fn the_token_is_the_one_that_huggingface_hub_would_send() {
    let cases: [(Variables, Option<&str>); 12] = [
        (&[], Some("saved")),
        (&[("HF_TOKEN", "new"), ("HUGGING_FACE_HUB_TOKEN", "old")], Some("new")),
        (&[("HF_TOKEN", ""), ("HUGGING_FACE_HUB_TOKEN", "old")], Some("old")),
        (&[("HF_TOKEN", " "), ("HUGGING_FACE_HUB_TOKEN", "old")], Some("saved")),
        (&[("HF_TOKEN", "\t wrap\r\nped \n")], Some("wrapped")),
        (&[("HF_TOKEN_PATH", "~/$FILE"), ("FILE", "notepad.txt")], Some("marked")),
        (&[("HF_TOKEN_PATH", "~/absent")], None),
        (&[("HF_HOME", "~/elsewhere")], None),
        (&[("HF_HUB_CACHE", "~/elsewhere")], Some("saved")),
        (&[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")], None),
        (&[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true"), ("HF_TOKEN", "new")], None),
        (&[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "0")], Some("saved")),
    ];
    for (variables, expected) in cases {
        let (hub, user) = one_file();
        user.write(TOKEN_FILE, "saved\n");
        user.write("notepad.txt", "\u{FEFF}marked\r\n");
        pulled(user.pull_with(variables, &hub, "owner/repo"), &contents(0));
        let tokens: Vec<_> = hub.state().requests.iter().map(|request| request.token.clone()).collect();
        // The requests are for the commit, the listing and the file; the last is redirected to the storage host.
        assert_eq!(tokens, [expected, expected, expected, None].map(|token| token.map(String::from)), "{variables:?}");
    }
}

#[test]
fn a_refusal_says_why_no_token_was_sent() {
    let (hub, user) = one_file();
    hub.state().token = Some("hf_test");
    fails(user.pull(&hub, "owner/repo"), &["HTTP 401", "set HF_TOKEN"]);
    let disabled = [("HF_TOKEN", "hf_test"), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")];
    fails(user.pull_with(&disabled, &hub, "owner/repo"), &["unset HF_HUB_DISABLE_IMPLICIT_TOKEN"]);
    let error = user.pull_with(&[("HF_TOKEN", "“hf_test”")], &hub, "owner/repo").unwrap_err().to_string();
    assert!(error.starts_with("the token in HF_TOKEN") && !error.contains("hf_test"), "{error}");
}

#[test]
fn the_token_follows_a_renamed_repository() {
    let (hub, user) = one_file();
    hub.state().token = Some("hf_test");
    pulled(user.pull_with(&[("HF_TOKEN", "hf_test")], &hub, "owner/renamed"), &contents(0));
}

#[test]
fn the_token_does_not_follow_a_redirect_to_another_port() {
    let ((mirror, user), other) = (one_file(), MockHub::new([("m.gguf", contents(1))]));
    mirror.state().moved_to = Some(other.endpoint());
    pulled(user.pull_with(&[("HF_TOKEN", "hf_test")], &mirror, "owner/repo"), &contents(1));
    assert!(mirror.state().requests.iter().all(|request| request.token.is_some()));
    assert!(other.state().requests.iter().all(|request| request.token.is_none()));
}

#[test]
fn offline_makes_no_request_and_names_its_variable() {
    let (hub, user) = one_file();
    for variable in ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"] {
        fails(user.pull_with(&[(variable, "yes")], &hub, "owner/repo"), &[variable]);
    }
    assert!(hub.state().requests.is_empty());
}

#[test]
fn the_cache_can_move_and_do_without_symbolic_links() {
    let (hub, user) = one_file();
    let variables = [("HUGGINGFACE_HUB_CACHE", "~/models"), ("HF_HUB_DISABLE_SYMLINKS", "1")];
    let path = pulled(user.pull_with(&variables, &hub, "owner/repo"), &contents(0));
    assert!(path.starts_with(user.path("models/models--owner--repo")) && !path.is_symlink(), "{}", path.display());
}
