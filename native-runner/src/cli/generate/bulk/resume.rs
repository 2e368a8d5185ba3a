//! Which rows the results of earlier runs have done, and what becomes of the results that fit no row.

use std::collections::{HashMap, HashSet, VecDeque};

use indexmap::IndexSet;
use railmask_engine::{Constraint, Source, Style};
use railmask_protocol::Request;

use super::OnChange;
use super::input::Row;
use super::output::Saved;
use super::provenance::{Job, Provenance};
use super::record;
use super::task::{self, Defaults, Task};

/// Where a saved result goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    /// It is the result of the row with this index.
    Row(usize),
    /// It stays in the output, after the rows. No row has its id, so it misleads nobody, and several inputs can share
    /// one output.
    End,
    /// To the file of results that are set aside.
    Aside,
}

pub(super) struct Resume<'a> {
    pub job: &'a Job,
    pub rows: &'a [Row],
    pub defaults: &'a Defaults,
    pub on_change: OnChange,
}

impl Resume<'_> {
    /// A destination for each saved result. The error says how the output shows that it holds another job's results.
    pub fn plan(&self, saved: &mut [Saved]) -> Result<Vec<Destination>, String> {
        if self.on_change == OnChange::Stop {
            self.refuse_other_jobs(saved)?;
        }
        self.adopt(saved)?;
        let rows: Vec<Provenance> = self.rows.iter().map(|row| Provenance::new(self.job, row)).collect();
        let ids: HashSet<&String> = rows.iter().flat_map(|row| &row.id).collect();
        let stays = |saved: &Saved| {
            let id = saved.provenance.as_ref().map_or_else(|| own_id(saved), |provenance| provenance.id.clone());
            !saved.is_aside && self.counts(saved) && id.is_some_and(|id| !ids.contains(&id))
        };
        let mut destinations: Vec<_> =
            saved.iter().map(|saved| if stays(saved) { Destination::End } else { Destination::Aside }).collect();

        // Rows that ask the same can use each other's results, but each gets its own back if that is there.
        let mut is_done = vec![false; rows.len()];
        for strictness in (1..=3).rev() {
            let mut unclaimed: HashMap<_, VecDeque<usize>> = HashMap::new();
            for (index, saved) in saved.iter().enumerate() {
                let is_free = destinations[index] == Destination::Aside && self.counts(saved);
                if let Some(provenance) = saved.provenance.as_ref().filter(|_| is_free) {
                    unclaimed.entry(key(provenance, strictness)).or_default().push_back(index);
                }
            }
            for (index, row) in rows.iter().enumerate() {
                let queue = unclaimed.get_mut(&key(row, strictness)).filter(|_| !is_done[index]);
                if let Some(found) = queue.and_then(VecDeque::pop_front) {
                    (destinations[found], is_done[index]) = (Destination::Row(index), true);
                }
            }
        }
        Ok(destinations)
    }

    /// Whether a result is good enough for this run, whichever row it answers.
    fn counts(&self, saved: &Saved) -> bool {
        let is_unverified = saved.provenance.as_ref().is_none_or(|provenance| provenance.is_unverified);
        let is_this_job = saved.provenance.as_ref().is_none_or(|provenance| provenance.job == *self.job);
        match self.on_change {
            _ if saved.is_annotated_error => false,
            OnChange::Stop => is_this_job && !(is_unverified && saved.is_aside),
            OnChange::Redo => is_this_job && !is_unverified,
            OnChange::Keep => is_this_job || !saved.is_aside,
        }
    }

    fn refuse_other_jobs(&self, saved: &[Saved]) -> Result<(), String> {
        let jobs = saved.iter().filter(|saved| !saved.is_aside).flat_map(|saved| &saved.provenance);
        let mut others: Vec<&Job> = jobs.map(|provenance| &provenance.job).filter(|&job| job != self.job).collect();
        let count = others.len();
        others.dedup();
        let differences: IndexSet<String> = others.iter().flat_map(|other| self.job.differences(other)).collect();
        match count {
            0 => Ok(()),
            _ => {
                Err(format!("another job produced {count} of its results: {}", Vec::from_iter(differences).join("; ")))
            }
        }
    }

    /// Gives the results of version 0.1, which do not say what produced them, to the rows with their ids. All that
    /// can be checked is that they satisfy the constraint. A line's number is no id, since rows may have moved.
    fn adopt(&self, saved: &mut [Saved]) -> Result<(), String> {
        let trusts_all = self.on_change == OnChange::Keep;
        let rows = self.rows.iter().filter(|row| row.id.is_some() || trusts_all);
        let rows: HashMap<String, &Row> = rows.map(|row| (record::plain(&row.label()), row)).collect();
        let mut constraints = HashMap::new();
        for saved in saved {
            if saved.provenance.is_some() || !self.counts(saved) {
                continue;
            }
            let Some(row) = saved.record.get("id").and_then(|id| rows.get(&record::plain(id))) else { continue };
            let Some(task) = row.body.as_ref().ok().and_then(|body| Task::read(body, self.defaults).ok()) else {
                continue;
            };
            let answer = task::whole_answer(&saved.record);
            if !trusts_all && answer.is_some_and(|text| !allows(&task.request, &text, &mut constraints)) {
                return Err(format!("its result for {} does not satisfy this job's constraint", row.label()));
            }
            task::add_value(&mut saved.record, &task.request);
            let provenance = Provenance::new(self.job, row);
            saved.provenance = Some(Provenance { is_unverified: true, carried: String::new(), ..provenance });
        }
        Ok(())
    }
}

/// What a result and a row must share to be paired: the request at strictness 1, the id too at 2, and the carried
/// fields too at 3.
fn key(provenance: &Provenance, strictness: u8) -> (&str, Option<&String>, Option<&String>) {
    let Provenance { row, id, carried, .. } = provenance;
    (row, id.as_ref().filter(|_| strictness >= 2), (strictness >= 3).then_some(carried))
}

/// The hash of the id of a result without provenance, unless that id is only its line.
fn own_id(saved: &Saved) -> Option<String> {
    saved.record.get("id").filter(|id| !id.starts_with("\"line ")).map(|id| Provenance::id_hash(id))
}

/// Whether the request's constraint allows the text, in any style.
fn allows(request: &Request, text: &str, compiled: &mut HashMap<Source, Option<Constraint>>) -> bool {
    let Some(source) = &request.constraint else { return true };
    let compile = || Constraint::compile_with_documents(source, &Style::exact(), &request.documents).ok();
    let constraint = compiled.entry(source.clone()).or_insert_with(compile);
    constraint.as_ref().is_some_and(|constraint| constraint.check(text.as_bytes()).is_ok())
}
