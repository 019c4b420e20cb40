//! The one meter that every model call goes through: reserve before sending, settle after.

use std::time::{Duration, Instant};

use super::Ledger;
use super::spending::usage;
use crate::config::Limits;
use crate::cost::{Price, Usage, dollars, tidy};
use crate::error::{Error, Kind, Result};
use crate::receipt::Spend;
use crate::role::Role;

/// A call that cannot afford a reply of this many tokens is not worth sending.
const SHORTEST_REPLY: u64 = 256;
/// A provider may report any number, and a sum that overflows would make the ledger's queries fail for good.
const MOST_TOKENS: u64 = 1 << 40;
/// The outage timeout of a call that the work can go on without, or that another agent's hook is blocked on.
const BRIEF_OUTAGE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, Default)]
pub struct Budget {
    pub job_usd: f64,
    pub daily_usd: f64,
    /// The part of the job's budget that advisors may spend.
    pub advisor_share: f64,
    /// What another machine has set aside for the job.
    pub share_usd: Option<f64>,
    /// How long a call waits for a provider that is down.
    pub outage_timeout: Duration,
    /// When the job's time limit ends.
    pub deadline: Option<Instant>,
}

impl Budget {
    pub fn of(limits: &Limits) -> Self {
        Self {
            job_usd: limits.budget_usd,
            daily_usd: limits.daily_usd,
            advisor_share: limits.advisor_share,
            share_usd: None,
            outage_timeout: limits.outage_timeout.min(BRIEF_OUTAGE_TIMEOUT),
            deadline: None,
        }
    }
}

/// Whose calls these are, and what they may spend.
#[derive(Clone, Copy)]
pub struct Meter<'a> {
    pub ledger: &'a Ledger,
    pub job: &'a str,
    pub role: &'a str,
    pub attempt: usize,
    pub budget: Budget,
}

/// Money set aside for one call. Unless it is settled or released, it keeps counting in full.
pub struct Reservation<'a> {
    ledger: &'a Ledger,
    row: i64,
    price: Option<&'a Price>,
    /// The longest reply that the limits can pay for.
    pub max_output: u64,
}

/// What a call used.
pub struct Outcome {
    pub usage: Usage,
    /// The provider's own figure, which beats our price list.
    pub billed_usd: Option<f64>,
    pub estimated: bool,
}

/// A vendor's agent, whose calls we hear of once they are made.
pub struct Reporter<'a> {
    pub worker: &'a str,
    pub price: Option<&'a Price>,
    /// The agent's name for the conversation.
    pub thread: String,
    /// Its calls have their API prices, but count toward no limit in dollars.
    pub is_subscribed: bool,
}

impl<'a> Meter<'a> {
    pub fn get_outage_timeout(&self) -> Duration {
        let is_optional = [Role::Advisor, Role::Panelist, Role::Dispatcher].iter().any(|role| role.name() == self.role);
        self.budget.outage_timeout.min(if is_optional { BRIEF_OUTAGE_TIMEOUT } else { Duration::MAX })
    }

    /// Whether the limits leave anything for another call by an agent.
    pub fn admit(&self, agent: &Reporter) -> Result<()> {
        let (fixed, per_token) = agent.price.unwrap_or(&Price::assumed()).ceiling(0);
        if agent.is_subscribed { Ok(()) } else { self.affordable(fixed, per_token, SHORTEST_REPLY).map(drop) }
    }

    /// Returns the call's cost, if its price is known.
    pub fn report(&self, agent: &Reporter, outcome: &Outcome) -> Result<Option<f64>> {
        let insert =
            "INSERT INTO calls (job, role, attempt, worker, started_at, input, counted_usd, thread, subscription)
                      VALUES (?1, ?2, ?3, ?4, unixepoch(), 0, 0, ?5, ?6)";
        let values = (self.job, self.role, self.attempt as i64, agent.worker, &agent.thread, agent.is_subscribed);
        // The money is spent, whoever has the lease by now.
        self.ledger.alone(|| {
            let row = self.ledger.insert(insert, values)?;
            Reservation { ledger: self.ledger, row, price: agent.price, max_output: 0 }.settle(outcome)
        })
    }

    /// Moves the latest call of the agent's conversation to the payer in `agent.is_subscribed`.
    pub fn reassign_latest_call(&self, agent: &Reporter, usage: &Usage) -> Result<()> {
        let update = "UPDATE calls SET subscription = ?3, counted_usd = iif(?3, 0, ifnull(cost_usd, ?4))
                      WHERE number = (SELECT max(number) FROM calls WHERE job = ?1 AND thread = ?2)";
        let values = (self.job, &agent.thread, agent.is_subscribed, Price::assumed().cost(usage));
        self.ledger.alone(|| self.ledger.write(update, values))
    }

    /// Makes the agent's own running total the cost of its conversation, by adjusting the latest call.
    pub fn set_thread_cost(&self, agent: &Reporter, total_usd: f64) -> Result<()> {
        let thread = &agent.thread;
        if !self.ledger.exists("SELECT 1 FROM calls WHERE job = ?1 AND thread = ?2", (self.job, thread))? {
            self.report(agent, &Outcome { usage: Usage::default(), billed_usd: Some(0.0), estimated: false })?;
        }
        let clear =
            "UPDATE calls SET cost_usd = 0, counted_usd = 0 WHERE job = ?1 AND thread = ?2 AND cost_usd IS NULL";
        let add = "UPDATE calls SET cost_usd = cost_usd + ?3, counted_usd = iif(subscription, 0, cost_usd + ?3)
                   WHERE number = (SELECT max(number) FROM calls WHERE job = ?1 AND thread = ?2)";
        self.ledger.alone(|| {
            self.ledger.write(clear, (self.job, thread))?;
            self.ledger.write(add, (self.job, thread, (total_usd - self.get_thread_cost(thread)?).max(0.0)))
        })
    }

    pub fn get_thread_cost(&self, thread: &str) -> Result<f64> {
        let query = "SELECT total(cost_usd) FROM calls WHERE job = ?1 AND thread = ?2";
        Ok(self.ledger.rows(query, (self.job, thread), |row| Ok(row.get(0)?))?.pop().unwrap_or_default())
    }

    /// All that this job has recorded of an agent's conversation.
    pub fn reported(&self, thread: &str) -> Result<Usage> {
        let query = "SELECT sum(input), sum(cached), sum(cache_write), sum(output), sum(reasoning)
                     FROM calls WHERE job = ?1 AND thread = ?2 GROUP BY job";
        Ok(self.ledger.rows(query, (self.job, thread), usage)?.pop().unwrap_or_default())
    }

    pub fn reserve(
        &self,
        worker: &str,
        price: Option<&'a Price>,
        prompt: u64,
        max_output: u64,
    ) -> Result<Reservation<'a>> {
        let (fixed, per_token) = price.unwrap_or(&Price::assumed()).ceiling(prompt);
        let explain = |error: Error| match (price, &error.hint) {
            (None, Some(hint)) => {
                let hint = format!("{hint} `{worker}` counts at a high price until you set its `price` in the config.");
                error.hint(hint)
            }
            _ => error,
        };
        self.ledger.atomically(|| {
            let max_output = self.affordable(fixed, per_token, max_output).map_err(explain)?;
            let most = fixed + per_token * max_output as f64;
            let insert = "INSERT INTO calls (job, role, attempt, worker, started_at, input, cost_usd, counted_usd)
                          VALUES (?1, ?2, ?3, ?4, unixepoch(), ?5, ?6, ?7)";
            let input = prompt.min(MOST_TOKENS) as i64;
            let values = (self.job, self.role, self.attempt as i64, worker, input, price.map(|_| fixed), most);
            let row = self.ledger.insert(insert, values)?;
            Ok(Reservation { ledger: self.ledger, row, price, max_output })
        })
    }

    /// Whether the limits that it shares with other jobs can pay for a whole reply.
    pub fn has_shared_room(&self, price: Option<&Price>, prompt: u64, wanted: u64) -> bool {
        let (fixed, per_token) = price.unwrap_or(&Price::assumed()).ceiling(prompt);
        let most = fixed + per_token * wanted as f64;
        most == 0.0 || self.limits().iter().flatten().all(|limit| limit.kind != Kind::Exhausted || limit.left() >= most)
    }

    fn affordable(&self, fixed: f64, per_token: f64, wanted: u64) -> Result<u64> {
        if fixed + per_token == 0.0 {
            return Ok(wanted);
        }
        let shortest = wanted.min(SHORTEST_REPLY);
        let mut tokens = wanted;
        for limit in self.limits()? {
            let affordable = ((limit.left() - fixed) / per_token) as u64 / self.sharers();
            if affordable < shortest {
                return Err(limit.refuse(fixed + per_token * shortest as f64));
            }
            tokens = tokens.min(affordable);
        }
        Ok(tokens)
    }

    /// Up to three panelists call at once. An advisor calls while the worker and other advisors do, so it leaves them half.
    fn sharers(&self) -> u64 {
        match self.role {
            role if role == Role::Panelist.name() => 3,
            role if role == Role::Advisor.name() => 2,
            _ => 1,
        }
    }

    /// A batch's budget holds only while the batch runs the job, and not when a person resumes it.
    pub(super) fn limits(&self) -> Result<Vec<Limit>> {
        let midnight = jiff::ZonedDateTime::now().start_of_day().map_err(Error::fault)?.timestamp().as_second();
        let query = "SELECT (SELECT total(counted_usd) FROM calls WHERE job = ?1),
                            (SELECT total(counted_usd) FROM spending WHERE quarter >= ?2 / 900),
                            (SELECT total(counted_usd) FROM calls WHERE job = ?1 AND role = ?3),
                            max(budget_usd), total(counted_usd)
                     FROM queue JOIN batches ON batches.number = batch WHERE job = ?1 AND state = 'leased'";
        let mut statement = self.ledger.connection.prepare_cached(query)?;
        let (by_job, today, by_role, batch_usd, by_batch): (f64, f64, f64, Option<f64>, f64) =
            statement.query_row((self.job, midnight, self.role), |row| row.try_into())?;

        let own = |name, usd, counted, hint| Limit { usd, counted, kind: Kind::OverLimit, name, hint };
        let shared = |name, usd, counted, hint| Limit { usd, counted, kind: Kind::Exhausted, name, hint };
        let Budget { job_usd, daily_usd, advisor_share, share_usd, .. } = self.budget;
        let mut limits = vec![
            own("the job's budget", job_usd, by_job, "Resume with a higher `--budget`."),
            shared("the daily limit", daily_usd, today, "Raise `limits.daily_usd`, or resume tomorrow."),
        ];
        if let Some(usd) = batch_usd {
            limits.push(shared("the batch's budget", usd, by_batch, "Resume the batch with a higher `--budget`."));
        }
        if let Some(usd) = share_usd {
            let hint = "Resume the batch with a higher `--budget`, or raise `limits.daily_usd`.";
            limits.push(shared("the remaining sum", usd, by_job, hint));
        }
        if self.role == Role::Advisor.name() {
            limits.push(own("the advisors' share", job_usd * advisor_share, by_role, "Raise `limits.advisor_share`."));
        }
        Ok(limits)
    }
}

pub(super) struct Limit {
    usd: f64,
    counted: f64,
    /// Of the error when it is reached.
    pub kind: Kind,
    name: &'static str,
    hint: &'static str,
}

impl Limit {
    pub fn left(&self) -> f64 {
        self.usd - self.counted
    }

    fn refuse(&self, needed_usd: f64) -> Error {
        let [most, counted, needed] = [self.usd, self.counted.max(0.0), needed_usd].map(|usd| dollars(Some(usd)));
        let message =
            format!("{} of {most} cannot pay for the next call: {counted} is used, and it needs {needed}", self.name);
        Error::new(self.kind, message).hint(self.hint)
    }
}

impl Reservation<'_> {
    /// Returns the call's cost, if its price is known.
    pub fn settle(&self, outcome: &Outcome) -> Result<Option<f64>> {
        let Usage { input, cached, cache_write, output, reasoning, .. } = outcome.usage;
        let [input, cached, cache_write, output, reasoning] =
            [input, cached, cache_write, output, reasoning].map(|count| count.min(MOST_TOKENS) as i64);
        let cost = outcome
            .billed_usd
            .or(self.price.map(|price| price.compute_cost_at(&outcome.usage, jiff::Timestamp::now())));
        let counted = cost.unwrap_or_else(|| Price::assumed().cost(&outcome.usage));
        let update = "UPDATE calls SET input = ?2, cached = ?3, cache_write = ?4, output = ?5, reasoning = ?6,
                      cost_usd = ?7, counted_usd = iif(subscription, 0, ?8), estimated = ?9 WHERE number = ?1";
        let values = (self.row, input, cached, cache_write, output, reasoning, cost, counted, outcome.estimated);
        self.ledger.write(update, values)?;
        Ok(cost)
    }

    /// For a call that the provider refused, and so did not bill.
    pub fn release(&self) -> Result<()> {
        self.ledger.drop_call(self.row)
    }
}

struct RoleSpend {
    role: String,
    usage: Usage,
    cost_usd: Option<f64>,
    billed_usd: Option<f64>,
    is_estimated: bool,
    is_subscribed: bool,
}

impl Ledger {
    pub fn drop_call(&self, row: i64) -> Result<()> {
        self.write("DELETE FROM calls WHERE number = ?1", [row])
    }

    pub fn spend(&self, job: &str) -> Result<Spend> {
        let query = "SELECT sum(input), sum(cached), sum(cache_write), sum(output), sum(reasoning), role,
                     iif(count(cost_usd) = count(*), total(cost_usd), NULL),
                     iif(min(subscription OR cost_usd IS NOT NULL), total(cost_usd) FILTER (WHERE NOT subscription), NULL),
                     max(estimated), max(subscription)
                     FROM calls WHERE job = ?1 GROUP BY role";
        let roles = self.rows(query, [job], |row| {
            Ok(RoleSpend {
                usage: usage(row)?,
                role: row.get(5)?,
                cost_usd: row.get(6)?,
                billed_usd: row.get(7)?,
                is_estimated: row.get(8)?,
                is_subscribed: row.get(9)?,
            })
        })?;
        let mut usage = Usage::default();
        for role in &roles {
            usage += role.usage;
        }
        Ok(Spend {
            usage,
            cost_usd: roles.iter().map(|role| role.cost_usd).sum::<Option<f64>>().map(tidy),
            cost_by_role: roles.iter().map(|role| (role.role.clone(), role.cost_usd.map(tidy))).collect(),
            cost_estimated: roles.iter().any(|role| role.is_estimated),
            subscription: roles.iter().any(|role| role.is_subscribed),
            billed_usd: roles.iter().map(|role| role.billed_usd).sum::<Option<f64>>().map(tidy),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::home::Home;

    #[test]
    fn senseless_counts_and_pauses_leave_the_ledger_usable() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::open(&Home { config: folder.path().into(), data: folder.path().into() }).unwrap();
        let meter = Meter { ledger: &ledger, job: "a", role: "worker", attempt: 1, budget: Budget::default() };
        let agent = Reporter { worker: "lab:m", price: None, thread: "t".to_owned(), is_subscribed: true };
        for output in [u64::MAX, u64::MAX / 2, u64::MAX / 2] {
            let usage = Usage { output, ..Usage::default() };
            meter.report(&agent, &Outcome { usage, billed_usd: None, estimated: false }).unwrap();
        }
        assert_eq!(ledger.spend("a").unwrap().usage.output, 3 * MOST_TOKENS);

        ledger.pause("lab", std::time::Duration::MAX).unwrap();
        assert_eq!(ledger.next_reset(0.0).unwrap(), None);
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn calls_add_up_and_never_pass_a_limit(
            calls in prop::collection::vec((0..2usize, 1..30_000u64, 0..9_000u64, 0..3u8), 1..25),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let ledger = Ledger::open(&Home { config: folder.path().into(), data: folder.path().into() }).unwrap();
            let price = Price { input: 3.0, output: 15.0, ..Price::default() };
            let budget = Budget { job_usd: 0.5, daily_usd: 0.8, ..Budget::default() };
            let mut expected = [0.0; 2];
            for (job, prompt, output, ending) in calls {
                let meter = Meter { ledger: &ledger, job: ["a", "b"][job], role: "worker", attempt: 1, budget };
                let Ok(call) = meter.reserve("lab:m", Some(&price), prompt, 8000) else { continue };
                let usage = Usage::from_total(prompt, 0, 0, output.min(call.max_output), 0);
                match ending {
                    0 => call.release().unwrap(),
                    1 => expected[job] += call.settle(&Outcome { usage, billed_usd: None, estimated: false }).unwrap().unwrap(),
                    _crashed => expected[job] += price.ceiling(prompt).0,
                }
            }
            for (job, expected) in ["a", "b"].into_iter().zip(expected) {
                prop_assert!((ledger.spend(job).unwrap().cost_usd.unwrap() - expected).abs() < 1e-9);
                prop_assert!(expected <= budget.job_usd + 1e-9);
            }
            let drift = "SELECT (SELECT total(counted_usd) FROM calls) - (SELECT total(counted_usd) FROM spending)";
            prop_assert!(ledger.connection.query_row(drift, [], |row| row.get::<_, f64>(0)).unwrap().abs() < 1e-9);
            prop_assert!(expected[0] + expected[1] <= budget.daily_usd + 1e-9);
        }
    }
}
