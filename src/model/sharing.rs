//! What jobs that run side by side share: a source's seats, its pauses, and the money of a batch or a day.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::Model;
use crate::error::Result;
use crate::ledger::{Meter, Reservation};
use crate::progress::{Progress, Update};
use crate::workspace::try_lock;

const POLL: Duration = Duration::from_millis(10);

/// How many of this process's calls have money set aside.
static IN_FLIGHT: Mutex<usize> = Mutex::new(0);

/// Counts a call for as long as it is kept.
pub struct Flight;

fn in_flight() -> MutexGuard<'static, usize> {
    IN_FLIGHT.lock().expect("no holder panics")
}

impl Drop for Flight {
    fn drop(&mut self) {
        *in_flight() -= 1;
    }
}

impl Model {
    pub fn source_name(&self) -> &str {
        self.name.split(':').next().unwrap_or_default()
    }

    /// One of the source's seats, if it has a `concurrency`. They are file locks, so all processes share them.
    pub async fn seat(&self, progress: &Progress) -> Result<Option<std::fs::File>> {
        let Some(seats) = self.source.concurrency else { return Ok(None) };
        let locks = self.home.folder("locks")?;
        let name = self.source_name().replace('/', "-");
        loop {
            for number in 0..seats.get() {
                if let Some(seat) = try_lock(&locks.join(format!("seat-{name}-{number}")))? {
                    return Ok(Some(seat));
                }
            }
            progress(Update::Doing(format!("waiting for a free seat at {name}")));
            tokio::time::sleep(POLL).await;
        }
    }

    /// Sits out what the source has asked of any job. Returns what is left instead, where that is above `most`.
    pub(super) async fn heed_pause(&self, meter: Meter<'_>, most: Duration) -> Result<Option<Duration>> {
        while let Some(left) = meter.ledger.pause_of(self.source_name())? {
            if left > most {
                return Ok(Some(left));
            }
            tokio::time::sleep(left.mul_f64(1.0 + fastrand::f64() / 10.0)).await;
        }
        Ok(None)
    }

    /// Calls in flight hold the most that they can cost, and give most of it back. So a queued job waits for them, before
    /// it takes a shared limit for used up.
    pub(super) async fn reserve<'a>(&'a self, meter: Meter<'a>, prompt: u64) -> Result<(Reservation<'a>, Flight)> {
        let price = self.spec.price.as_ref();
        let wanted = self.max_output();
        loop {
            {
                let mut flights = in_flight();
                if *flights == 0 || !meter.ledger.is_leased() || meter.has_shared_room(price, prompt, wanted) {
                    let reservation = meter.reserve(&self.name, price, prompt, wanted)?;
                    *flights += 1;
                    return Ok((reservation, Flight));
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
