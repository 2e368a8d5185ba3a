//! The outputs of the HTTP API that can still be replayed. They are kept in memory only, as tokens and settings.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use railmask_protocol::{End, FinishReason, Prompt, RecentRequest, Request, StepKind};

use crate::lock;
use crate::model::Model;
use crate::runner::{PreparedRequest, PresetToken, StepOutput};

const MAX_RECORDS: usize = 256;
const MAX_BYTES: usize = 64 << 20;
const PREVIEW_CHARACTERS: usize = 120;

/// 128 random bits from the system, in hexadecimal. `None` if it has none to give.
pub(super) fn random_id() -> Option<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).ok()?;
    Some(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// One output. It is filled in as it is generated, so its link works from the first chunk on.
pub(super) struct Record {
    pub id: String,
    /// The id of the reply that holds the output.
    reply_id: String,
    created: u64,
    request: Arc<Request>,
    choice: u32,
    constrained: bool,
    bytes: usize,
    progress: Mutex<(Vec<PresetToken>, Option<End>)>,
}

impl Record {
    pub fn add(&self, output: &StepOutput) {
        let preset = if output.step.kind == StepKind::Steered { PresetToken::Steered } else { PresetToken::Replayed };
        lock(&self.progress).0.push(preset(output.step.token.id));
    }

    /// Records how the output ended. Later calls change nothing.
    pub fn end(&self, end: End) {
        lock(&self.progress).1.get_or_insert(end);
    }

    /// The request with this output's own seed, the output so far, and its end if it has one.
    pub fn replay(&self) -> (Request, Vec<PresetToken>, Option<End>) {
        let mut request = Request::clone(&self.request);
        request.settings.seed = request.settings.seed.map(|seed| seed.wrapping_add(self.choice.into()));
        let (output, end) = lock(&self.progress).clone();
        (request, output, end)
    }

    fn summary(&self, model: &Model) -> Option<RecentRequest> {
        let progress = lock(&self.progress);
        let finish_reason: FinishReason = progress.1.as_ref()?.reason;
        let mut tokens: Vec<_> = progress.0.iter().map(|preset| preset.token()).collect();
        tokens.pop_if(|last| model.info.end_tokens.contains(last));
        let start = |text: &str| text.chars().take(PREVIEW_CHARACTERS).collect::<String>();
        let spell = |tokens: &[_]| start(&model.detokenize(&tokens[..tokens.len().min(PREVIEW_CHARACTERS)]));
        let prompt = match &self.request.prompt {
            Prompt::Chat(chat) => start(&chat.messages.last()?.content),
            Prompt::Raw(text) => start(text),
            Prompt::Tokens(tokens) => spell(tokens),
        };
        let (id, created, constrained) = (self.id.clone(), self.created, self.constrained);
        Some(RecentRequest {
            id,
            created,
            prompt,
            output: spell(&tokens),
            tokens: tokens.len() as u32,
            constrained,
            finish_reason,
        })
    }
}

/// The records of recent outputs, the newest first.
#[derive(Default)]
pub(super) struct Recent(Mutex<VecDeque<Arc<Record>>>);

impl Recent {
    /// Starts the record of one output of a request whose body had `body_bytes`.
    pub fn open(
        &self,
        reply_id: &str,
        prepared: &PreparedRequest,
        choice: u32,
        created: u64,
        body_bytes: usize,
    ) -> Option<Arc<Record>> {
        let record = Arc::new(Record {
            id: random_id()?,
            reply_id: reply_id.into(),
            created,
            request: Arc::clone(&prepared.request),
            choice,
            constrained: prepared.is_constrained(),
            bytes: body_bytes + prepared.limit * size_of::<PresetToken>(),
            progress: Mutex::default(),
        });
        let mut records = lock(&self.0);
        records.push_front(Arc::clone(&record));
        records.truncate(MAX_RECORDS);
        let mut bytes: usize = records.iter().map(|record| record.bytes).sum();
        while bytes > MAX_BYTES && records.len() > 1 {
            bytes -= records.pop_back().map_or(0, |oldest| oldest.bytes);
        }
        Some(record)
    }

    pub fn get(&self, id: &str) -> Option<Arc<Record>> {
        use subtle::ConstantTimeEq;
        lock(&self.0).iter().find(|record| record.id.as_bytes().ct_eq(id.as_bytes()).into()).cloned()
    }

    /// Drops the records of one reply.
    pub fn forget(&self, reply_id: &str) {
        lock(&self.0).retain(|record| record.reply_id != reply_id);
    }

    /// A summary of each recorded output that has ended.
    pub fn list(&self, model: &Model) -> Vec<RecentRequest> {
        lock(&self.0).iter().filter_map(|record| record.summary(model)).collect()
    }
}
