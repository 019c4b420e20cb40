//! One process's work on a batch or on the standing queue: it takes leases, and gives each job to a thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::outlook::{Outage, Outlook};
use super::{Backend, Event, Watcher, notify};
use crate::config::Config;
use crate::error::{Error, Kind, Result};
use crate::job::{Desk, signalled};
use crate::ledger::{Lease, STANDING};
use crate::receipt::Status;
use crate::workspace::{remove, try_lock};

const POLL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Shift {
    pub batch: i64,
    pub at_once: usize,
    /// It ends when no job can go on, and else only on Ctrl-C.
    pub drains: bool,
    pub backend: Backend,
    pub watcher: Watcher,
}

/// The threads of a shift. One is started only when all others are busy.
struct Crew {
    leases: mpsc::Sender<Lease>,
    waiting: Arc<Mutex<mpsc::Receiver<Lease>>>,
    outlooks: UnboundedSender<Result<Outlook>>,
    threads: usize,
    busy: usize,
}

impl Crew {
    fn new(outlooks: UnboundedSender<Result<Outlook>>) -> Self {
        let (leases, waiting) = mpsc::channel();
        Self { leases, waiting: Arc::new(Mutex::new(waiting)), outlooks, threads: 0, busy: 0 }
    }

    fn give(&mut self, lease: Lease, shift: &Shift, desk: &Desk) -> Result<()> {
        if self.busy == self.threads {
            let shift = shift.clone();
            let halt = desk.halt.clone();
            let waiting = self.waiting.clone();
            let outlooks = self.outlooks.clone();
            let next = move || waiting.lock().ok()?.recv().ok();
            let tell = move |outlook| drop(outlooks.send(outlook));
            std::thread::Builder::new().stack_size(8 << 20).spawn(move || shift.serve(halt, next, tell))?;
            self.threads += 1;
        }
        self.busy += usize::from(self.leases.send(lease).is_ok());
        Ok(())
    }
}

/// What the jobs that have ended mean for those to come.
#[derive(Default)]
struct Course {
    outage: Outage,
    paused_until: Option<Instant>,
    /// Why nobody can work until the user acts.
    over: Option<Error>,
    /// A fault of the shift itself. The jobs at work may still end.
    trouble: Option<Error>,
}

impl Course {
    fn is_paused(&self) -> bool {
        self.paused_until.is_some_and(|until| Instant::now() < until)
    }

    fn note(&mut self, outcome: Result<()>) {
        self.trouble = self.trouble.take().or(outcome.err());
    }
}

impl Shift {
    /// Works through a batch, and then makes sure that its jobs' checks all still pass. Returns whether it was stopped.
    pub async fn finish(&self, desk: &Desk) -> Result<bool> {
        let was_stopped = self.work(desk).await;
        self.backend.close();
        if was_stopped? {
            return Ok(true);
        }
        let broken = tokio::select! {
            () = signalled()? => return Ok(true),
            broken = desk.sweep(self.batch) => broken?,
        };
        for job in broken {
            notify::tell(desk, &desk.receipt(&job)?, job.cause, &self.watcher).await;
        }
        Ok(false)
    }

    /// Returns whether it was stopped.
    pub async fn work(&self, desk: &Desk) -> Result<bool> {
        let holder = format!("holder-{:016x}", fastrand::u64(..));
        let length = Config::load(&desk.home)?.limits.lease;
        let alive = desk.home.folder("locks")?.join(&holder);
        let _alive = try_lock(&alive)?;
        let mut signal = std::pin::pin!(signalled()?);
        let (outlooks, mut ended) = unbounded_channel();
        let mut crew = Crew::new(outlooks);
        let mut course = Course::default();
        let mut tended: Option<Instant> = None;
        loop {
            if tended.is_none_or(|at| at.elapsed() > (length / 6).min(Duration::from_secs(1))) {
                tended = Some(Instant::now());
                course.note(self.tend_leases(desk, &holder, length));
            }
            let is_ending = desk.is_halted() || course.over.is_some() || course.trouble.is_some();
            if !is_ending && !course.is_paused() {
                course.note(self.hand_out(desk, &mut crew, &holder, length));
            }
            if crew.busy == 0 && (is_ending || self.drains && !desk.ledger.has_prospects(self.batch)?) {
                break;
            }
            tokio::select! {
                () = &mut signal, if !desk.is_halted() => desk.halt.store(true, Ordering::Relaxed),
                () = tokio::time::sleep(POLL) => {}
                Some(outlook) = ended.recv() => {
                    crew.busy -= 1;
                    let outcome = outlook.and_then(|outlook| self.heed(desk, &mut course, outlook));
                    course.note(outcome);
                }
            }
        }

        remove(&alive)?;
        match course.over {
            // The jobs of the standing queue stay there for the next worker.
            Some(error) if self.batch == STANDING => {
                self.give_another_turn(desk, course.outage.end())?;
                return Err(error);
            }
            Some(error) if error.kind != Kind::Blocked => self.call_off(desk, &error)?,
            _ => {}
        }
        course.trouble.map_or(Ok(desk.is_halted()), Err)
    }

    fn hand_out(&self, desk: &Desk, crew: &mut Crew, holder: &str, length: Duration) -> Result<()> {
        while crew.busy < self.at_once
            && let Some(lease) = desk.ledger.take_lease(self.batch, holder, length)?
        {
            crew.give(lease, self, desk)?;
        }
        Ok(())
    }

    fn heed(&self, desk: &Desk, course: &mut Course, outlook: Outlook) -> Result<()> {
        match outlook {
            Outlook::Clear => self.give_another_turn(desk, course.outage.end())?,
            Outlook::LetDown(id, error) => {
                let outlook = course.outage.add(id, error);
                self.heed(desk, course, outlook)?;
            }
            Outlook::Pause(wait, reason) if !course.is_paused() => {
                (self.watcher)(Event::Say(format!("Waiting, since {reason}.")));
                course.paused_until = Some(Instant::now() + wait);
            }
            Outlook::Over(error) => course.over = Some(error),
            Outlook::Pause(..) | Outlook::Unchanged => {}
        }
        Ok(())
    }

    fn give_another_turn(&self, desk: &Desk, jobs: Vec<String>) -> Result<()> {
        for id in jobs {
            desk.ledger.atomically(|| {
                let revised = desk.revise(&id, |job| {
                    if job.status == Status::Error {
                        job.status = Status::Queued;
                    }
                })?;
                revised.map_or(Ok(()), |_| desk.ledger.wait_again(&id))
            })?;
            (self.watcher)(Event::Again);
        }
        Ok(())
    }

    /// Renews ours, and frees those of holders that are dead or have been silent too long.
    fn tend_leases(&self, desk: &Desk, own: &str, length: Duration) -> Result<()> {
        desk.ledger.renew_leases(self.batch, own, length)?;
        for (lease, holder, has_run_out) in desk.ledger.leases(self.batch)? {
            if holder == own {
                continue;
            }
            let is_dead = try_lock(&desk.home.folder("locks")?.join(holder))?.is_some();
            if !is_dead && !has_run_out {
                continue;
            }
            desk.ledger.atomically(|| {
                let is_freed = desk.ledger.end_lease(&lease, Some(Duration::ZERO))?;
                if is_freed && !is_dead { desk.break_claim(&lease.job) } else { Ok(()) }
            })?;
        }
        Ok(())
    }

    /// One thread's life. It has a desk of its own, as a job in a process of its own would.
    fn serve(&self, halt: Arc<AtomicBool>, next: impl Fn() -> Option<Lease>, tell: impl Fn(Result<Outlook>)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::from);
        let mut place = runtime.and_then(|runtime| Ok((runtime, Desk { halt, ..Desk::open_quietly()? })));
        while let Some(lease) = next() {
            let turn = std::panic::AssertUnwindSafe(|| {
                let (runtime, desk) = place.as_mut().map_err(|error| error.clone())?;
                let watcher = self.watcher.clone();
                let id = lease.job.clone();
                desk.progress = Arc::new(move |update| watcher(Event::Update(&id, update)));
                runtime.block_on(self.turn(desk, &lease))
            });
            let crash = |_| Err(Error::fault(format!("piecework crashed on the job {}", lease.job)));
            tell(std::panic::catch_unwind(turn).unwrap_or_else(crash));
        }
    }

    async fn turn(&self, desk: &Desk, lease: &Lease) -> Result<Outlook> {
        desk.ledger.hold(Some(lease.clone()));
        let before = desk.load(&lease.job)?;
        (self.watcher)(Event::Started(&desk.receipt(&before)?));
        let taken = desk.take_turn(&lease.job, async |job, claim| self.backend.work(desk, job, claim).await).await;
        let ours = if desk.ledger.check_lease().is_ok() { taken? } else { None };
        let Some(job) = ours else {
            (self.watcher)(Event::Left(&lease.job));
            return desk.ledger.end_lease(lease, Some(Duration::from_secs(1))).map(|_| Outlook::Unchanged);
        };
        let outlook = Outlook::after(desk, &job, !self.drains)?;
        let is_cut_short = matches!(outlook, Outlook::Over(_))
            || desk.is_halted() && job.status == Status::Cancelled && before.is_open();
        let is_put_back = matches!(outlook, Outlook::Pause(..)) || self.batch == STANDING && is_cut_short;
        let receipt = desk.receipt(&job)?;
        if is_put_back {
            desk.revise(&job.id, |job| job.status = Status::Queued)?;
        }
        (self.watcher)(if is_put_back { Event::Left(&job.id) } else { Event::Ended(&receipt) });
        // A quota comes back by itself.
        if !is_put_back || job.cause != Some(Kind::Quota) {
            notify::tell(desk, &receipt, job.cause, &self.watcher).await;
        }
        desk.ledger.end_lease(lease, is_put_back.then_some(Duration::ZERO)).map(|_| outlook)
    }

    /// Ends the jobs that have not had their turn, with the reason.
    fn call_off(&self, desk: &Desk, error: &Error) -> Result<()> {
        desk.ledger.atomically(|| {
            for entry in desk.ledger.queue(self.batch)?.iter().filter(|entry| !entry.has_ended) {
                desk.revise(&entry.job, |job| {
                    if job.is_open() {
                        job.end_with(error);
                    }
                })?;
            }
            Ok(())
        })
    }
}
