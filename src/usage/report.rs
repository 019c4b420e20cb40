//! All that the report shows of one period.

use std::collections::BTreeSet;

use super::quota::{Pace, paces};
use super::{Books, Entry, Estimate, Figures, Period};
use crate::error::Result;
use crate::ledger::Work;

/// The rates come from the latest jobs of the period, so that a page takes no longer with more.
pub const MOST_JOBS: u32 = 1000;
/// Above this share of the output, reasoning is worth a look.
pub const MUCH_REASONING: f64 = 0.3;

pub struct Report {
    pub period: Period,
    pub entries: Vec<Entry>,
    pub totals: Figures,
    pub caveats: Vec<String>,
    pub quota: Vec<Pace>,
    pub jobs: usize,
    pub successes: usize,
    pub cost_per_success: Option<Estimate>,
    pub first_pass: Option<Estimate>,
    pub escalated: Option<Estimate>,
    pub saving: Option<Saving>,
}

/// What the jobs with known prices cost, beside a guess at the strongest worker alone.
pub struct Saving {
    pub strongest: String,
    pub jobs: usize,
    pub spent_usd: f64,
    pub alone_usd: f64,
}

impl Work {
    pub(super) fn is_accepted(&self) -> bool {
        self.is_done && !self.is_overruled
    }

    pub(super) fn is_first_pass(&self) -> bool {
        self.is_accepted() && self.rejections == 0
    }
}

impl Report {
    pub fn of(books: &Books, period: Period, project: Option<&str>) -> Result<Self> {
        let entries = books.entries(period, project)?;
        let work = books.ledger.work(period.seconds(), project, MOST_JOBS)?;
        let count = |is_so: fn(&Work) -> bool| work.iter().filter(|work| is_so(work)).count();
        let costs: Option<Vec<_>> = work.iter().map(|work| Some((work.cost_usd?, work.is_accepted()))).collect();
        Ok(Self {
            totals: entries.iter().map(|entry| entry.figures).sum(),
            caveats: books.caveats(&entries),
            quota: paces(books.ledger)?,
            jobs: work.len(),
            successes: count(Work::is_accepted),
            cost_per_success: costs.and_then(|costs| Estimate::per_case(&costs)),
            first_pass: Estimate::share(count(Work::is_first_pass), work.len()),
            escalated: Estimate::share(count(|work| work.rejections > 0 && work.workers > 1), work.len()),
            saving: saving(books, &work)?,
            period,
            entries,
        })
    }
}

/// The strongest is the dearest of the team and of those that have worked. It is taken to need the tokens of whoever had the
/// job last, and no other role.
fn saving(books: &Books, work: &[Work]) -> Result<Option<Saving>> {
    let catalog = &books.config.catalog;
    let mut workers = BTreeSet::from_iter(work.iter().map(|work| work.worker.clone()));
    for name in books.config.team(None)?.iter().flat_map(|team| &team.workers) {
        let spec = catalog.parse(name)?;
        let named = if spec.model.is_some() { vec![spec] } else { catalog.known_workers(&spec.source) };
        workers.extend(named.iter().map(ToString::to_string));
    }
    let priced = workers.into_iter().filter_map(|worker| Some((books.price_of(&worker)?, worker)));
    let known = Vec::from_iter(work.iter().filter(|work| work.cost_usd.is_some()));
    let strongest = priced.max_by(|a, b| a.0.output.total_cmp(&b.0.output)).filter(|_| !known.is_empty());
    Ok(strongest.map(|(price, strongest)| Saving {
        strongest,
        jobs: known.len(),
        spent_usd: known.iter().filter_map(|work| work.cost_usd).sum(),
        alone_usd: known.iter().flat_map(|work| price.parts(&work.usage)).sum(),
    }))
}
