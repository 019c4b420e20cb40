//! Jobs on other machines. Temporal carries a job's name and its bill so far; the job and its project go through a git
//! remote.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use piecework_temporal::{Errand, Link, Outcome, Settings, Trouble};
use serde::{Deserialize, Serialize};

use super::{Backend, Event, Watcher};
use crate::config::Config;
use crate::error::{Error, Kind, Result};
use crate::home::variable;
use crate::job::{Desk, Job, new_id, signalled};
use crate::progress::Update;
use crate::receipt::Status;
use crate::redact::Secrets;
use crate::workspace::{Digest, Folder, Shuttle, Store, try_lock};

/// How long a job that is called off gets to come back with its bill.
const FAREWELL: Duration = Duration::from_secs(20);
/// Beyond a job's own time limit, for fetching and pushing.
const TRAVEL: Duration = Duration::from_mins(15);

#[derive(Serialize, Deserialize)]
struct Order {
    remote: String,
    trip: String,
}

pub struct Sender {
    link: Link,
    remote: String,
    /// The name under which the project stays on the remote, so that only its changes are pushed.
    base: String,
    at_once: usize,
    /// A job that is away shares it, or holds it alone to have all of the money that is left.
    money: tokio::sync::RwLock<()>,
    shuttle: Mutex<Shuttle>,
    /// The shuttle's repository, and the hold on the cache that it is in.
    _place: (tempfile::TempDir, Store),
}

async fn link(config: &Config, address: &str) -> Result<Link> {
    let own = &config.temporal;
    let read = |path: &Option<String>| {
        path.as_ref()
            .map(|path| fs_err::read(crate::home::expand(path).unwrap_or_default()).map_err(Error::usage))
            .transpose()
    };
    let unset =
        |name: &String| Error::usage(format!("{name} is not set")).hint("Export Temporal's API key under that name.");
    let api_key = own.key_env.as_ref().map(|name| variable(name).ok_or_else(|| unset(name))).transpose()?;
    let wants_tls = api_key.is_some() || own.ca.is_some() || own.cert.is_some() || address.starts_with("https://");
    let settings = Settings {
        address: address.to_owned(),
        namespace: own.namespace.clone().unwrap_or_else(|| "default".to_owned()),
        queue: own.task_queue.clone().unwrap_or_else(|| "piecework".to_owned()),
        tls: own.tls.unwrap_or(wants_tls),
        ca: read(&own.ca)?,
        identity: read(&own.cert)?.zip(read(&own.cert_key)?),
        heartbeat: config.limits.lease,
        api_key,
    };
    Link::connect(settings).await.map_err(|cause| {
        Error::fault(format!("Temporal at {address} cannot be reached: {cause}"))
            .hint("Check the address, and `[temporal]` in the config.")
    })
}

/// The back end that sends jobs to the workers at `address`.
pub async fn connect(
    desk: &Desk,
    folder: &Folder,
    address: &str,
    remote: Option<&str>,
    at_once: usize,
) -> Result<Backend> {
    let config = Config::load(&desk.home)?;
    // No default, since `origin` may be public.
    let remote = remote.or(config.temporal.remote.as_deref()).ok_or_else(|| {
        Error::usage("`--temporal` needs a git remote for the code")
            .hint("Give `--remote NAME` or its URL. It gets your folder as it is, uncommitted files too.")
    })?;
    let remote = folder.remote_address(remote)?;
    let store = Store::open(&desk.home, folder, "none")?;
    let repository = tempfile::tempdir_in(store.hangar()?)?;
    let shuttle = Shuttle::open(repository.path(), &remote)?;
    shuttle.check()?;
    let base = format!("base-{}", short_hash(&format!("{:?}{}", desk.home, folder.root)));

    let link = link(&config, address).await?;
    if !link.has_workers().await.map_err(unreachable)? {
        (desk.progress)(Update::Say(format!(
            "No worker is there yet. The jobs wait for `piecework q work --temporal {address}`."
        )));
    }
    Ok(Backend::Temporal(Arc::new(Sender {
        link,
        money: Default::default(),
        remote,
        base,
        at_once,
        shuttle: shuttle.into(),
        _place: (repository, store),
    })))
}

fn short_hash(text: &str) -> String {
    Digest::of(text.as_bytes()).hex()[..16].to_owned()
}

fn unreachable(cause: String) -> Error {
    Error::outage(format!("Temporal cannot be reached: {cause}"))
        .hint("Check the server, and `[temporal]` in the config.")
}

impl Sender {
    pub(super) async fn work(&self, desk: &Desk, job: Job) -> Result<Job> {
        let was_away = job.trip.is_some();
        let beside_others = self.money.read().await;
        let mut job = self.trip(desk, job, self.at_once).await?;
        // An earlier run has called it off.
        if was_away && job.status == Status::Cancelled && !desk.is_halted() {
            job = self.trip(desk, job, self.at_once).await?;
        }
        drop(beside_others);
        if job.cause == Some(Kind::Exhausted) && self.at_once > 1 {
            let _alone = self.money.write().await;
            job = self.trip(desk, job, 1).await?;
        }
        Ok(job)
    }

    /// A job that is away already, since we were killed, is only waited for.
    async fn trip(&self, desk: &Desk, mut job: Job, sharers: usize) -> Result<Job> {
        if job.trip.is_none() {
            // Once a job is sent, its money stays set aside until Temporal says what became of it.
            desk.unless_stopped(&job.id, async { self.link.has_workers().await.map_err(unreachable) }).await?;
            desk.send_away(&mut job, sharers, |name, parcel, snapshot, store| {
                self.shuttle().send(name, parcel, Some((&self.base, snapshot, store)))
            })?;
        }
        (desk.progress)(Update::Stage("with Temporal".to_owned()));
        self.follow(desk, job, false).await
    }

    /// Until the job is back.
    pub(super) async fn follow(&self, desk: &Desk, mut job: Job, is_called_off: bool) -> Result<Job> {
        let Some(trip) = job.trip.clone().map(|trip| trip.name) else { return Ok(job) };
        let limit = job.terms.timeout.unwrap_or(Config::load(&desk.home)?.limits.timeout);
        let order = serde_json::to_string(&Order { remote: self.remote.clone(), trip: trip.clone() })?;
        let mut away = std::pin::pin!(self.link.submit(&trip, order, limit + TRAVEL));
        let waiting = async { if is_called_off { Ok(None) } else { Ok(Some((&mut away).await)) } };
        let ended = match desk.unless_stopped(&job.id, waiting).await {
            Ok(Some(ended)) => ended,
            _ => tokio::select! {
                ended = away => ended,
                _ = tokio::time::timeout(FAREWELL, self.call_off(&trip)) => {
                    return Err(Error::new(Kind::Stopped, "it was stopped"));
                }
            },
        };

        let mut refs = vec![trip.clone()];
        let job = match ended {
            Ok(Outcome::Completed { result }) => {
                let parcel = self.shuttle().receive(&result, None)?;
                refs.push(result);
                desk.take_back(job, &parcel)?
            }
            Ok(Outcome::Cancelled { calls }) => {
                job.status = Status::Cancelled;
                desk.end_trip(job, &calls)?
            }
            Ok(Outcome::AttemptsExhausted { cause, calls }) => {
                let hint = "Check the workers' output. `--resume` sends the job again.";
                job.end_with(&Error::fault(format!("no worker finished it: {cause}")).hint(hint));
                desk.end_trip(job, &calls)?
            }
            Err(Trouble::Unreachable(cause)) => return Err(unreachable(cause)),
            Err(Trouble::Failed(cause)) => {
                let hint = "Its money stays set aside. `--resume` sends it again.";
                desk.give_up_trip(job, &Error::fault(format!("no worker finished it: {cause}")).hint(hint))?
            }
        };
        self.shuttle().withdraw(&Vec::from_iter(refs.iter().map(String::as_str)));
        Ok(job)
    }

    /// Asks again and again, since the job may not even have been started yet.
    async fn call_off(&self, trip: &str) {
        loop {
            self.link.cancel(trip).await;
            self.link.drop_unseen(trip).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    fn shuttle(&self) -> MutexGuard<'_, Shuttle> {
        self.shuttle.lock().expect("no holder panics")
    }

    pub fn close(&self) {
        self.shuttle().withdraw(&[&self.base]);
    }
}

/// Takes jobs from Temporal until Ctrl-C. Those at work then go to other workers.
pub async fn serve(desk: &Desk, address: &str, at_once: usize, watcher: Watcher) -> Result<()> {
    let link = link(&Config::load(&desk.home)?, address).await?;
    let signal = signalled()?;
    let halt = desk.halt.clone();
    watcher(Event::Say(format!("Taking jobs from Temporal at {address}.")));
    let take = move |errand: Errand| take(&errand, &watcher, &halt);
    let stop = async {
        signal.await;
        desk.halt.store(true, Ordering::Relaxed);
    };
    link.serve(at_once, Arc::new(take), stop)
        .await
        .map_err(|cause| Error::fault(format!("the worker has stopped: {cause}")))
}

/// One job, on the thread that it was given.
fn take(errand: &Errand, watcher: &Watcher, is_stopping: &AtomicBool) -> Result<String, String> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
    let id = new_id();
    let ended = runtime.block_on(host(errand, &id, watcher, is_stopping));
    runtime.shutdown_background();
    ended.map_err(|error| {
        let hint = error.hint.map(|hint| format!("\nOn the worker: {hint}")).unwrap_or_default();
        let message = Secrets::from_environment(&[]).for_all().redact(&(error.message + &hint));
        watcher(Event::Left(&id));
        watcher(Event::Say(format!("A job goes back to Temporal: {message}")));
        message
    })
}

/// Returns the name of the result, which is this worker's own, since one that was thought lost may still push.
async fn host(errand: &Errand, id: &str, watcher: &Watcher, is_stopping: &AtomicBool) -> Result<String> {
    let Order { remote, trip } = serde_json::from_str(&errand.order)?;
    let told = watcher.clone();
    let own = id.to_owned();
    let desk = Desk {
        halt: errand.halt.clone(),
        progress: Arc::new(move |update| told(Event::Update(&own, update))),
        ..Desk::open_quietly()?
    };

    let project = short_hash(&remote);
    let mut number = 0;
    let _seat = loop {
        match try_lock(&desk.home.folder("locks")?.join(format!("guest-{project}-{number}")))? {
            Some(seat) => break seat,
            None => number += 1,
        }
    };
    // A clone of the project lends its dependencies, as the user's own folder would.
    let root = match Folder::current().ok().filter(|folder| folder.has_remote(&remote)) {
        Some(clone) => clone.root,
        None => desk.home.folder(format!("guests/{project}"))?.to_string_lossy().into_owned(),
    };
    let folder = Folder { root, dir: String::new(), stage: Some(format!("guest {number}")) };
    let store = Store::open(&desk.home, &folder, id)?;
    let mut shuttle = Shuttle::open(&store.hangar()?, &remote)?;
    let parcel = shuttle.receive(&trip, Some(&store))?;
    let (job, parcel) = desk.host(id, &parcel, folder, errand.earlier.clone(), |calls| errand.report(calls)).await?;
    watcher(Event::Ended(&desk.receipt(&job)?));
    if job.status == Status::Cancelled && is_stopping.load(Ordering::Relaxed) {
        return Err(Error::fault("its worker was stopped"));
    }
    let result = format!("{trip}-by-{id}");
    shuttle.send(&result, &parcel, None).map(|()| result)
}
