//! Safetensors to GGUF: what is refused, and what is kept. The runner's tests check what a converted model computes.

use railmask_mock_hub::llama::Repository;
use serde_json::json;

use crate::support::{User, fails};

#[test]
fn what_cannot_be_converted_is_refused_before_the_weights_are_downloaded() {
    for (key, value, cause) in [
        ("model_type", json!("qwen2"), "only Llama models"),
        ("rope_scaling", json!({"type": "yarn"}), "yarn"),
        ("quantization_config", json!({"bits": 4}), "already quantised"),
        ("num_attention_heads", json!(0), "sizes"),
        ("vocab_size", json!(100), "only 100 tokens"),
    ] {
        let mut repository = Repository::one_layer();
        repository.config[key] = value;
        let hub = repository.publish();
        fails(User::new().pull(&hub, "owner/repo"), &["cannot convert owner/repo", cause]);
        assert!(hub.downloads().is_empty());
    }
}

#[test]
fn weights_that_do_not_fit_leave_no_model_behind() {
    type Damage = fn(&mut Repository);
    let damages: [(Damage, _); 4] = [
        (|it| it.config["intermediate_size"] = json!(64), "config.json implies [64, 128]"),
        (|it| drop(it.tensors.remove("lm_head.weight")), "lm_head.weight is missing"),
        (|it| drop(it.tensors.insert("model.extra".into(), (vec![1], vec![0.0]))), "model.extra is not part"),
        (|it| it.tensors.get_mut("model.norm.weight").unwrap().1[3] = f32::NAN, "model.norm.weight holds NaN"),
    ];
    for (damage, cause) in damages {
        let (mut repository, user) = (Repository::one_layer(), User::new());
        damage(&mut repository);
        fails(user.pull(&repository.publish(), "owner/repo"), &[cause]);
        user.has_no_model();
    }
}

#[test]
fn a_damaged_safetensors_file_is_named() {
    fn replace(file: &mut [u8], old: &[u8; 3], new: &[u8; 3]) {
        let at = file.windows(3).position(|bytes| bytes == old).unwrap();
        file[at..][..3].copy_from_slice(new);
    }
    type Damage = fn(&mut Vec<u8>);
    let damages: [(Damage, &[&str]); 5] = [
        (|file| file.truncate(5), &["00002.safetensors is damaged"]),
        (|file| file.truncate(file.len() - 1), &["00002.safetensors is damaged", "its tensors need"]),
        (|file| file[..8].fill(0xFF), &["00002.safetensors is damaged", "its header claims"]),
        (|file| replace(file, b"F32", b"F16"), &["00002.safetensors is damaged", "invalid shape"]),
        (|file| replace(file, b"F32", b"I32"), &["is stored as I32"]),
    ];
    for (damage, words) in damages {
        let (hub, user) = (Repository::one_layer().publish(), User::new());
        damage(&mut hub.state().files.last_mut().unwrap().1);
        fails(user.pull(&hub, "owner/repo"), words);
        user.has_no_model();
    }
}

#[test]
fn a_model_that_version_0_1_converted_is_used_as_it_is() {
    let (hub, user) = (Repository::one_layer().publish(), User::new());
    let commit = hub.state().commit();
    let paths: Vec<String> = hub.state().files.iter().map(|(path, _)| path.clone()).collect();
    user.write_to_repo(&format!("snapshots/{commit}/config.json"), "{}");
    user.write_to_repo(&format!("railmask/{commit}/files.txt"), paths.join("\n"));
    let converted = user.write_to_repo(&format!("railmask/{commit}/repo-Q8_0.gguf"), "GGUF");
    assert_eq!(user.pull_offline("owner/repo").unwrap(), converted);
    assert_eq!(user.pull(&hub, "owner/repo").unwrap(), converted);
    assert!(hub.downloads().is_empty());
}
