//! How busy the scheduler keeps a device: one that takes 5 ms for any batch, and gives 262,144 synthetic logits a row.

use std::sync::Arc;
use std::time::{Duration, Instant};

use railmask::model::{BatchEntry, DecodeError, Decoder, DecoderLimits, llama};
use railmask::runner::{Event, GenerationPlan, Runner, RunnerOptions};
use railmask_engine::Source;
use railmask_protocol::{Prompt, Request, Settings};

use crate::{Contestant, median, race, rounds};

const PASS_TIME: Duration = Duration::from_millis(5);
const SEQUENCES: usize = 64;
const TOKENS: u32 = 256;
/// The rows take turns, and are too many for the processor's caches, as those that come from a GPU are new to them.
const ROWS: usize = 509;
const TARGET: f64 = 0.95;

struct StandIn {
    rows: Arc<Vec<Vec<f32>>>,
    first_row: usize,
    spare_cores: usize,
}

impl Decoder for StandIn {
    fn limits(&self) -> DecoderLimits {
        DecoderLimits { slots: SEQUENCES, context: 1 << 20, batch: 512, min_batch: 1, spare_cores: self.spare_cores }
    }

    fn decode(&mut self, batch: &[BatchEntry]) -> Result<(), DecodeError> {
        // A thread that waits for CUDA spins too.
        let start = Instant::now();
        while start.elapsed() < PASS_TIME {
            std::hint::spin_loop();
        }
        self.first_row += batch.len();
        Ok(())
    }

    fn logits(&self, index: usize) -> &[f32] {
        &self.rows[(self.first_row + index) % ROWS]
    }

    fn can_rewind(&self, _: usize, _: usize) -> bool {
        true
    }

    fn truncate(&mut self, _: usize, _: usize) {}

    fn copy(&mut self, _: usize, _: usize, _: usize) -> bool {
        true
    }

    fn wipe(&mut self) {}
}

/// Runs all the sequences to their ends, and returns the tokens that they generated.
async fn generate(runner: &Arc<Runner>, constraint: Option<Source>) -> usize {
    let (max_tokens, min_tokens) = (Some(TOKENS), TOKENS);
    let settings = Settings { max_tokens, min_tokens, budget: false, forced_tokens: false, ..Settings::default() };
    let request = Request { prompt: Prompt::Raw("A list:".into()), constraint, settings, ..Request::default() };
    let prepared = runner.prepare(request).await.unwrap();
    let sequence = async |_| {
        let plan = GenerationPlan { choice: fastrand::u32(..), ..GenerationPlan::default() };
        let (mut generation, mut tokens) =
            (runner.submit(&prepared, plan, runner.reserve().unwrap()).await.unwrap(), 0);
        loop {
            match generation.next().await {
                Event::Step(_) => tokens += 1,
                Event::Done(done) => break done.end.fault.map_or(tokens, |fault| panic!("{}", fault.message)),
            }
        }
    };
    futures_util::future::join_all((0..SEQUENCES).map(sequence)).await.into_iter().sum()
}

pub fn run() {
    let Some(path) = railmask_test_data::find("vocab/gemma4.vocab.gguf") else { return };
    let load = || llama::load_vocabulary(&path).unwrap();
    let (width, mut random) = (load().vocabulary.len(), fastrand::Rng::with_seed(1));
    let rows = Arc::new(Vec::from_iter((0..ROWS).map(|_| crate::sampling::row(width, &mut random))));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut schema = crate::batches::schema();
    schema["minItems"] = 40.into();

    println!("\n| {SEQUENCES} sequences, 5 ms a pass | of what the passes allow | host's µs a row | target |");
    println!("|---|---|---|---|");
    for spare_cores in [0, num_cpus::get() - 1] {
        let mut model = load();
        model.info.context = 1 << 20;
        let (guide_wait, stream_interval) = (Some(Duration::from_millis(1)), Duration::from_millis(32));
        let options = RunnerOptions { guide_wait, stream_interval, ..RunnerOptions::default() };
        let runner = Runner::start(model, Box::new(StandIn { rows: rows.clone(), first_row: 0, spare_cores }), options);
        let mut contestants: [Contestant; 2] = [
            ("unconstrained", Box::new(|| runtime.block_on(generate(&runner, None)))),
            ("constrained", Box::new(|| runtime.block_on(generate(&runner, Some(Source::Schema(schema.to_string())))))),
        ];
        // Without spare cores it is far from the target, and slow.
        let speeds = race(&mut contestants, if spare_cores == 0 { 1 } else { rounds() });
        for ((name, _), speeds) in contestants.iter().zip(speeds) {
            let (each, least) = (1.0 / median(speeds), PASS_TIME.as_secs_f64() / SEQUENCES as f64);
            let (share, micros) = (least / each, (each - least) * 1e6);
            let missed = if share < TARGET { ", missed" } else { "" };
            println!("| {name}, {spare_cores} spare cores | {share:.3} | {micros:.1} | {TARGET}{missed} |");
        }
    }
}
