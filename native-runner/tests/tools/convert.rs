//! Safetensors to GGUF. The converted model, run by llama.cpp, is held against Llama as Transformers defines it.

use railmask::model::BatchEntry;
use railmask::model::llama::{self, LoadOptions};
use railmask_mock_hub::llama::{Repository, dot};

use crate::pull::pull;
use crate::support::Folder;

#[test]
fn a_converted_model_computes_what_the_original_would() {
    let (repository, folder) = (Repository::one_layer(), Folder::new());
    let path = pull(&repository.publish(), &folder, "owner/repo").exits(0).says("converting").out;
    assert_eq!(folder.run(&["pull", "owner/repo"]).exits(0).out, path);
    let options = LoadOptions { devices: Some(Vec::new()), threads: Some(1), ..LoadOptions::default() };
    let (model, mut decoder) = llama::load(path.trim_end().as_ref(), &options).unwrap();
    assert_eq!((model.bos, model.adds_bos, model.vocabulary.end_tokens()), (Some(1), true, &[2][..]));
    assert_eq!(model.template.as_deref(), Some("{{ messages[0].content }}"));

    // `bc` has the earlier merge, though `ab` has the lower id; `é` exists only as bytes.
    let tokens = model.tokenizer.tokenize("abc abé");
    assert_eq!(tokens, [259, 260, 264, 259, 263, 3 + 0xC3, 3 + 0xA9]);
    let entry = |(position, &token)| BatchEntry { slot: 0, token, position, logits: true };
    decoder.decode(&tokens.iter().enumerate().map(entry).collect::<Vec<_>>()).unwrap();
    let expected = repository.logits(&tokens);
    let errors: Vec<f32> = expected.iter().zip(decoder.logits(tokens.len() - 1)).map(|(a, b)| a - b).collect();
    let relative = (dot(&errors, &errors) / dot(&expected, &expected)).sqrt();
    assert!(relative < 0.05, "the logits are off by {relative}");
}
