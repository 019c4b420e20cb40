//! A job on its way to another machine or back: its record, its steps and calls, and the contents of its patches.

use serde::{Deserialize, Serialize};

use super::record::Trip;
use super::{Desk, Job, Terms, site};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::ledger::Rows;
use crate::receipt::Status;
use crate::workspace::{Folder, Snapshot, Store};

#[derive(Serialize, Deserialize)]
struct Parcel {
    /// Both ends must read it alike.
    version: String,
    job: String,
    steps: String,
    /// Of each worker that had it.
    calls: Vec<String>,
    contents: Vec<Vec<u8>>,
}

impl Parcel {
    fn write(job: &Job, steps: String, calls: Vec<String>, store: &Store) -> Result<Vec<u8>> {
        let contents = store.pack(job.kept.iter().chain([&job.course.floor]))?;
        let parcel = Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            job: serde_json::to_string(job)?,
            steps,
            calls,
            contents,
        };
        postcard::to_stdvec(&parcel).map_err(Error::fault)
    }

    /// With its job, whose patches are then in `store`. `id` is what the job is called here.
    fn read(bytes: &[u8], id: &str, folder: &Folder, store: &Store) -> Result<(Self, Job)> {
        let parcel =
            postcard::from_bytes(bytes).ok().filter(|parcel: &Self| parcel.version == env!("CARGO_PKG_VERSION"));
        let parcel = parcel.ok_or_else(|| {
            Error::fault("the other machine has another version of piecework").hint("Install the same on both.")
        })?;
        let theirs: Job = serde_json::from_str(&parcel.job)?;
        let mut job: Job = serde_json::from_str(&parcel.job.replace(&theirs.id, id))?;
        parcel.contents.iter().try_for_each(|bytes| store.put(bytes).map(drop))?;
        job.kept.iter_mut().chain([&mut job.course.floor]).try_for_each(|patch| store.adopt(patch, folder))?;
        Ok((parcel, job))
    }
}

impl Desk {
    /// Sets aside its share of the money, and has `send` take the job and its project. `sharers` may be away at once.
    pub fn send_away(
        &self,
        job: &mut Job,
        sharers: usize,
        send: impl FnOnce(&str, &[u8], &Snapshot, &Store) -> Result<()>,
    ) -> Result<()> {
        let config = Config::load(&self.home)?;
        let store = Store::open(&self.home, &job.folder, &job.id)?;
        site::follow_branch(job, &store)?;
        let snapshot = Snapshot::take(&self.home, &job.folder, &job.folder.excludes()?, &site::named(job), &store)?;
        let name = format!("{}-{:08x}", job.id, fastrand::u32(..));
        let meter = self.meter(&job.id, job, &config);
        let allowance = meter.set_aside(sharers)?;
        let terms = Terms {
            budget_usd: Some(allowance.own_usd),
            share_usd: Some(allowance.share_usd),
            timeout: job.terms.timeout.or(Some(config.limits.timeout)),
            ..job.terms.clone()
        };
        let parcel = Parcel::write(
            &Job { terms, applied: Vec::new(), ..job.clone() },
            self.ledger.export(Rows::Steps, &job.id, 0)?,
            Vec::new(),
            &store,
        );
        parcel
            .and_then(|parcel| send(&name, &parcel, &snapshot, &store))
            .or_else(|error| self.ledger.drop_call(allowance.row).and(Err(error)))?;
        job.trip = Some(Trip { name, reservation: allowance.row });
        job.status = Status::Running;
        job.question = None;
        job.next = None;
        self.save(job)
    }

    /// Meters what was spent away, in place of what was set aside.
    pub fn take_back(&self, job: Job, parcel: &[u8]) -> Result<Job> {
        let store = Store::open(&self.home, &job.folder, &job.id)?;
        let (parcel, back) = Parcel::read(parcel, &job.id, &job.folder, &store)?;
        self.ledger.atomically(|| {
            self.replace_reservation(&job, &parcel.calls)?;
            self.ledger.import(Rows::Steps, &job.id, &parcel.steps)?;
            let Job { folder, branch, terms, applied, deliveries, created_at, .. } = job;
            let mut job = Job { folder, branch, terms, applied, deliveries, created_at, trip: None, ..back };
            if job.status == Status::Done && job.awaits_delivery() {
                job.status = Status::Running;
            }
            self.save(&job).map(|()| job)
        })
    }

    /// Saves a job that returns no parcel, and meters the `calls` that its failed attempts reported.
    pub fn end_trip(&self, mut job: Job, calls: &[String]) -> Result<Job> {
        self.ledger.atomically(|| {
            self.replace_reservation(&job, calls)?;
            job.trip = None;
            self.save(&job).map(|()| job)
        })
    }

    fn replace_reservation(&self, job: &Job, calls: &[String]) -> Result<()> {
        job.trip.iter().try_for_each(|trip| self.ledger.drop_call(trip.reservation))?;
        calls.iter().try_for_each(|calls| self.ledger.import(Rows::Calls, &job.id, calls).map(drop))
    }

    /// What its workers spent is not known, so all that was set aside keeps counting.
    pub fn give_up_trip(&self, mut job: Job, error: &Error) -> Result<Job> {
        job.trip = None;
        job.end_with(error);
        self.save(&job).map(|()| job)
    }

    /// Runs a job from another machine on the stage of `folder`, and returns it with its parcel. `earlier` are the calls of workers
    /// that had it and were lost, and `report` gets all calls whenever there are more.
    pub async fn host(
        &self,
        id: &str,
        bytes: &[u8],
        folder: Folder,
        earlier: Vec<String>,
        report: impl Fn(Vec<String>),
    ) -> Result<(Job, Vec<u8>)> {
        let store = Store::open(&self.home, &folder, id)?;
        let (parcel, guest) = Parcel::read(bytes, id, &folder, &store)?;
        let spent = earlier.iter().map(|calls| self.ledger.counted_in(calls)).sum::<Result<f64>>()?;
        let [budget_usd, share_usd] =
            [guest.terms.budget_usd, guest.terms.share_usd].map(|usd| usd.map(|usd| (usd - spent).max(0.0)));
        let terms = Terms { keep_aside: true, batch: None, branch: None, budget_usd, share_usd, ..guest.terms.clone() };
        let job = Job { folder: Folder { dir: guest.folder.dir.clone(), ..folder }, branch: None, terms, ..guest };
        let known = self.ledger.import(Rows::Steps, id, &parcel.steps)?;
        let calls = || Ok::<_, Error>([earlier.clone(), vec![self.ledger.export(Rows::Calls, id, 0)?]].concat());

        let claim = self.try_claim(id)?.ok_or_else(|| Error::fault("the job's id is taken"))?;
        let mut ticks = tokio::time::interval(std::time::Duration::from_millis(200));
        let mut work = std::pin::pin!(self.work_here(job.clone(), claim));
        let ended = loop {
            tokio::select! {
                ended = &mut work => break ended,
                _ = ticks.tick() => report(calls()?),
            }
        };
        let job = ended.unwrap_or_else(|error| {
            let mut job = job;
            job.end_with(&error);
            job
        });
        report(calls()?);
        Parcel::write(&job, self.ledger.export(Rows::Steps, id, known)?, calls()?, &store).map(|parcel| (job, parcel))
    }
}
