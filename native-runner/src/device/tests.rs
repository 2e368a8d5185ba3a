//! Scripted devices: no real one is broken on demand.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use railmask_engine::{TokenId, TokenKind, Vocabulary};
use railmask_protocol::{Prompt, Request, Settings};

use super::hardware::{self, Device, Kind};
use super::{Choice, Placement};
use crate::model::llama::{LoadError, LoadOptions};
use crate::runner::{Event, Generation, GenerationPlan, Runner, RunnerOptions};
use crate::scripted_model::Scripted;

const GIB: u64 = 1 << 30;
const LAYERS: u32 = 32;

/// Spoils the logits after these tokens.
pub(crate) type Damage = fn(&[TokenId], &mut [f32]);
pub(crate) const HEALTHY: Damage = |_, _| {};
pub(crate) const NAN: Damage = |_, row| row[7] = f32::NAN;
pub(crate) const NONSENSE: Damage = |_, row| row.reverse();

fn device(index: usize, name: &str, kind: Kind) -> Device {
    let backend = name.trim_end_matches(char::is_numeric).into();
    Device { index, name: name.into(), description: String::new(), backend, kind, memory_total: GIB, memory_free: GIB }
}

/// A model of 1 GiB, and a GPU that holds `room` of its 32 layers.
pub(crate) fn placement(cpu: Damage, gpu: Damage, room: u32) -> Placement {
    let load = move |options: &LoadOptions| {
        let layers = if options.devices == Some(Vec::new()) { 0 } else { options.gpu_layers.unwrap_or(LAYERS) };
        if layers > room {
            return Err(LoadError::Model { path: "m.gguf".into(), reason: "unable to allocate".into() });
        }
        let (damage, device) = if layers > 0 { (gpu, "Test0") } else { (cpu, "CPU") };
        let bytes = (0..=u8::MAX).map(|byte| (vec![byte], TokenKind::Ordinary));
        let vocabulary = Vocabulary::new(bytes.chain([(b"<end>".to_vec(), TokenKind::End)])).unwrap();
        let mut scripted = Scripted::new(vocabulary, move |tokens, row| {
            let mut random = fastrand::Rng::with_seed(tokens.len() as u64);
            row.fill_with(|| random.f32());
            damage(tokens, row);
        });
        scripted.device = device.into();
        scripted.template = Some("{{ messages[-1].content }}".into());
        let (mut model, decoder) = scripted.load();
        (model.info.layers, model.info.layers_offloaded) = (LAYERS, layers);
        Ok((model, decoder))
    };
    let gpus = vec![device(0, "Test0", Kind::Gpu)];
    Placement { gpus, named: false, model_bytes: GIB, options: LoadOptions::default(), load: Arc::new(load) }
}

/// The layers that ended up on the GPU and the warnings, or the error.
fn open(placement: &Placement) -> Result<(u32, String), String> {
    let mut warnings = String::new();
    let (model, _) = placement.open(&mut |warning| warnings.push_str(&warning)).map_err(|error| error.to_string())?;
    Ok((model.info.layers_offloaded, warnings))
}

#[test]
fn a_device_that_only_rounds_differently_is_used() {
    let rounds: Damage = |_, row| row.iter_mut().for_each(|logit| *logit = (*logit * 16.0).round() / 16.0 + 5.0);
    for model_bytes in [GIB, 40 * GIB] {
        assert_eq!(open(&Placement { model_bytes, ..placement(HEALTHY, rounds, LAYERS) }), Ok((LAYERS, String::new())));
    }
}

#[test]
fn a_broken_device_is_left_loudly_under_auto_and_is_an_error_when_named() {
    let damages: [(Damage, _); 5] = [
        (NAN, "NaN logits at step 1"),
        (|tokens, row| row[0] = if tokens.len() > 17 { f32::INFINITY } else { row[0] }, "infinite logits at step 3"),
        (|_, row| row.fill(0.0), "the same logit"),
        (NONSENSE, "differ from the CPU's"),
        (|_, row| row[3] = f32::NEG_INFINITY, "differ from the CPU's"),
    ];
    for (damage, fault) in damages {
        let auto = placement(HEALTHY, damage, LAYERS);
        let (layers, warning) = open(&auto).unwrap();
        assert!(layers == 0 && warning.starts_with("FALLING BACK TO THE CPU") && warning.contains(fault), "{warning}");
        let error = open(&Placement { named: true, ..auto }).unwrap_err();
        assert!(error.starts_with("Test0 failed its self-test") && error.contains(fault), "{error}");
    }
}

#[test]
fn a_large_model_is_held_against_itself_and_not_the_cpu() {
    static SEEN: AtomicBool = AtomicBool::new(false);
    let fickle: Damage = |tokens, row| {
        if tokens.len() == 18 && SEEN.swap(true, Ordering::Relaxed) {
            row.reverse();
        }
    };
    let large =
        Placement { model_bytes: 40 * GIB, named: true, ..placement(|_, _| panic!("on the CPU"), fickle, LAYERS) };
    assert!(open(&large).unwrap_err().contains("the same tokens in one batch"));
}

#[test]
fn what_does_not_fit_is_offloaded_in_part_under_auto_and_is_an_error_when_named() {
    for (room, least) in [(31, 28), (20, 15), (1, 1), (0, 0)] {
        let (layers, warning) = open(&placement(HEALTHY, HEALTHY, room)).unwrap();
        assert!((least..=room).contains(&layers) && warning.contains(&format!("only {layers} of 32")), "{warning}");
    }
    let error = open(&Placement { named: true, ..placement(HEALTHY, HEALTHY, 20) }).unwrap_err();
    assert!(error.contains("(1.00 GiB) and its context do not fit: Test0 has 1.00 GiB free"), "{error}");
}

fn runner(gpu: Damage, retries: bool) -> Arc<Runner> {
    let placement = placement(HEALTHY, gpu, LAYERS);
    let (model, decoder) = placement.open(&mut |warning| panic!("{warning}")).unwrap();
    let options = RunnerOptions { fallback: retries.then(|| placement.into_fallback()), ..Default::default() };
    Runner::start(model, decoder, options)
}

async fn start(runner: &Arc<Runner>, prompt: &str) -> Generation {
    let settings = Settings { max_tokens: Some(50), min_tokens: 50, seed: Some(1), ..Settings::default() };
    let request = Request { prompt: Prompt::Raw(prompt.into()), settings, ..Request::default() };
    runner.generate(request, GenerationPlan::default()).await.unwrap()
}

async fn finish(mut generation: Generation) -> (Vec<TokenId>, Option<String>) {
    let mut tokens = Vec::new();
    loop {
        match generation.next().await {
            Event::Step(output) => tokens.push(output.step.token.id),
            Event::Done(done) => return (tokens, done.end.fault.map(|fault| fault.message)),
        }
    }
}

async fn generate(runner: Arc<Runner>) -> (Vec<TokenId>, Option<String>) {
    finish(start(&runner, "x").await).await
}

#[tokio::test]
async fn an_output_whose_logits_go_bad_is_finished_on_the_cpu() {
    let late: Damage = |tokens, row| row[0] = if tokens.len() > 30 { f32::NAN } else { row[0] };
    let (tokens, fault) = generate(runner(late, false)).await;
    assert!(tokens.len() == 30 && fault.unwrap().contains("NaN logits at step 31 on Test0"));
    assert_eq!(generate(runner(late, true)).await, generate(runner(HEALTHY, false)).await);
}

/// On Vulkan, one sequence's NaN in the shared KV cache turns into finite nonsense for the others.
#[tokio::test]
async fn finite_nonsense_beside_another_sequences_nan_is_not_believed() {
    static BOTH_STARTED: std::sync::OnceLock<()> = std::sync::OnceLock::new();
    static SPOILS_NEXT_ROW: AtomicBool = AtomicBool::new(false);
    static FIRST_NAN: std::sync::Once = std::sync::Once::new();
    let infectious: Damage = |tokens, row| {
        if tokens[0] == u32::from(b'~') {
            BOTH_STARTED.wait();
            if tokens.len() == 10 {
                row[0] = f32::NAN;
                FIRST_NAN.call_once(|| SPOILS_NEXT_ROW.store(true, Ordering::Relaxed));
            }
        } else if SPOILS_NEXT_ROW.swap(false, Ordering::Relaxed) {
            row[usize::from(b'!')] = 100.0;
        }
    };
    let shared = runner(infectious, false);
    let (culprit, bystander) = (start(&shared, "~").await, start(&shared, "x").await);
    BOTH_STARTED.set(()).unwrap();
    assert!(finish(culprit).await.1.unwrap().contains("NaN logits at step 10"));
    assert_eq!(finish(bystander).await, generate(runner(HEALTHY, false)).await);
}

#[test]
fn a_bad_file_is_not_blamed_on_memory() {
    let load = Arc::new(|_: &LoadOptions| Err(LoadError::Model { path: "m.gguf".into(), reason: "bad tensor".into() }));
    assert_eq!(
        open(&Placement { load, ..placement(HEALTHY, HEALTHY, 0) }),
        Err("cannot load m.gguf: bad tensor".into())
    );
}

#[test]
fn devices_are_chosen_by_name_by_back_end_or_by_merit() {
    let devices = [
        device(0, "Vulkan0", Kind::IntegratedGpu),
        device(1, "CUDA0", Kind::Gpu),
        device(2, "CUDA1", Kind::Gpu),
        device(3, "Vulkan1", Kind::Gpu),
        device(4, "CPU", Kind::Cpu),
    ];
    let choose = |word: &str, devices| {
        let gpus = hardware::choose(&word.parse::<Choice>().unwrap(), devices).map_err(|error| error.to_string())?;
        Ok::<_, String>(gpus.iter().map(|gpu| gpu.index).collect::<Vec<_>>())
    };
    for (word, expected) in [("auto", &[1, 2][..]), ("CPU", &[]), ("vulkan", &[0, 3]), ("cuda1,Vulkan0", &[0, 2])] {
        assert_eq!(choose(word, &devices).unwrap(), expected, "{word}");
    }
    assert_eq!(choose("auto", &devices[..1]).unwrap(), [0]);
    assert!(choose("auto", &devices[4..]).unwrap().is_empty());
    assert!(choose("CUDA0,CUDA7", &devices).unwrap_err().contains("\"CUDA7\"; this build has Vulkan0, CUDA0"));
}

#[test]
fn a_graphics_card_beside_a_cpu_build_gets_a_hint() {
    let root = tempfile::tempdir().unwrap();
    let card_after = |file: &str, contents: &str| {
        let path = root.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, contents)).unwrap();
        hardware::graphics_card(root.path())
    };
    assert_eq!(card_after("sys/class/drm/renderD128/device/vendor", "0x1af4\n"), None);
    assert_eq!(card_after("sys/class/drm/renderD129/device/vendor", "0x1002\n"), Some("AMD"));
    assert_eq!(card_after("proc/driver/nvidia/version", ""), Some("NVIDIA"));
    assert!(hardware::hint(&["cpu"], "NVIDIA").contains("make run GPU=cuda"));
    assert!(hardware::hint(&["cpu", "vulkan"], "AMD").contains("check the driver"));
}
