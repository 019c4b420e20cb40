//! Finds the cheapest ladder among those that are about as likely to succeed as the team's best worker.

use super::costs::Costs;
use super::lessons::Stage;
use super::odds::{Curve, Hardness, Odds};

/// By how much a ladder may be expected to fall short of the best worker, beyond what the safest ladder does.
const TOLERANCE: f64 = 0.005;
/// A step with less of a chance than this is not worth the wait, unless it goes to a stronger worker.
const LEAST_CHANCE: f64 = 0.05;
/// After the last step comes a person, so it must have this share of the best chance that is left, whatever it costs.
const LAST_STEP_SHARE: f64 = 2.0 / 3.0;
/// How many standard deviations of doubt count in a worker's favour, so that one that may be a bargain gets tried.
const HOPE: f64 = 1.0;
/// Who is best is not known, so each ladder is tried in this many worlds that fit the ledger.
const WORLDS: usize = 32;
/// The places in a list of worlds. The sampled ones run to its end.
const HOPEFUL: usize = 0;
const LIKELIEST: usize = 1;
const SAMPLED: usize = 2;

/// One set of skills: each worker's curve at each stage.
struct World(Vec<[Curve; 3]>);

impl World {
    fn new(odds: &Odds, shift: impl Fn(usize, Stage) -> f64) -> Self {
        let curves = |worker| Stage::ALL.map(|stage| Curve::of(odds.skill(worker, stage) + shift(worker, stage)));
        Self((0..odds.skills.len()).map(curves).collect())
    }

    fn curve(&self, worker: usize, stage: Stage) -> &Curve {
        &self.0[worker][stage as usize]
    }
}

/// How far a ladder has got in one world.
#[derive(Clone, Copy)]
struct Climb {
    /// The tasks that reach the next step.
    open: Hardness,
    /// The share of the wrong results so far that the checks caught.
    caught: f64,
    solved: f64,
}

impl Climb {
    fn reach(&self) -> f64 {
        self.open.share() * self.caught
    }

    fn chance(&self, curve: &Curve) -> f64 {
        self.open.solved_by(curve) / self.open.share()
    }

    fn step(&self, curve: &Curve, leak: f64) -> Self {
        let solved = self.solved + self.caught * self.open.solved_by(curve);
        Self { open: self.open.left_by(curve), caught: self.caught * (1.0 - leak), solved }
    }
}

/// What is expected of a ladder.
#[derive(Debug, Clone, Default)]
pub struct Forecast {
    pub steps: Vec<Step>,
    /// That one of the steps gets it right.
    pub chance: f64,
    pub dollars: f64,
    /// Money and time together.
    pub total: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub worker: usize,
    /// If it comes to this step.
    pub chance: f64,
    pub dollars: f64,
}

pub struct Search<'a> {
    pub odds: &'a Odds,
    pub costs: &'a Costs,
    /// The share of wrong results that the checks let through.
    pub leak: f64,
    /// Who has failed the task so far, in order.
    pub failed: &'a [usize],
    /// Who may not be asked.
    pub barred: &'a [usize],
}

struct Candidate {
    ladder: Vec<usize>,
    /// By how much it is expected to fall short of the best worker.
    shortfall: f64,
    /// Per right result, as far as there is reason to hope.
    cost: f64,
}

impl Search<'_> {
    /// Up to `length` workers, in order. Empty when no step is worth taking.
    pub fn cheapest(&self, length: usize) -> Vec<usize> {
        let worlds = self.worlds();
        let starts: Vec<_> = worlds.iter().map(|world| self.start(world)).collect();
        let bars: Vec<_> = worlds.iter().zip(&starts).map(|(world, start)| self.best(world, start, length)).collect();

        let mut candidates = Vec::new();
        let mut pending = vec![(Vec::new(), starts, 0.0)];
        while let Some((ladder, climbs, cost)) = pending.pop() {
            let steps = self.worthy_steps(&ladder, length, &climbs, &worlds);
            for &(worker, stage) in &steps {
                let step = |(climb, world): (&Climb, &World)| climb.step(world.curve(worker, stage), self.leak);
                let hoped = self.costs.total(worker, stage) * (-HOPE * self.costs.doubt(worker)).exp();
                let longer = [&ladder[..], &[worker]].concat();
                let further = climbs.iter().zip(&worlds).map(step).collect();
                pending.push((longer, further, cost + climbs[HOPEFUL].reach() * hoped));
            }
            if steps.is_empty() {
                let cost = cost / climbs[HOPEFUL].solved;
                candidates.push(Candidate { ladder, shortfall: shortfall(&climbs, &bars), cost });
            }
        }

        let allowed = TOLERANCE + candidates.iter().map(|candidate| candidate.shortfall).fold(1.0, f64::min);
        candidates.retain(|candidate| candidate.shortfall <= allowed);
        candidates.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost)).map(|best| best.ladder).unwrap_or_default()
    }

    pub fn forecast(&self, ladder: &[usize]) -> Forecast {
        let world = World::new(self.odds, |_, _| 0.0);
        let mut climb = self.start(&world);
        let mut forecast = Forecast::default();
        for (index, &worker) in ladder.iter().enumerate() {
            let stage = Stage::of(&worker, ladder[..index].last().or(self.failed.last()));
            let curve = world.curve(worker, stage);
            let dollars = self.costs.dollars(worker, stage);
            forecast.steps.push(Step { worker, chance: climb.chance(curve), dollars });
            forecast.dollars += climb.reach() * dollars;
            forecast.total += climb.reach() * self.costs.total(worker, stage);
            climb = climb.step(curve, self.leak);
        }
        Forecast { chance: climb.solved, ..forecast }
    }

    /// The samples are always the same, so one ledger gives one ladder.
    fn worlds(&self) -> Vec<World> {
        let skills = &self.odds.skills;
        let mut worlds = vec![
            World::new(self.odds, |worker, stage| HOPE * self.odds.doubt(worker, stage)),
            World::new(self.odds, |_, _| 0.0),
        ];
        let mut random = fastrand::Rng::with_seed(0);
        let deviations: Vec<_> = skills.iter().map(|_| deviations(&mut random)).collect();
        let sample = |index: usize| World::new(self.odds, |worker, _| deviations[worker][index] * skills[worker].doubt);
        worlds.extend((0..WORLDS).map(sample));
        worlds
    }

    fn start(&self, world: &World) -> Climb {
        let mut open = Hardness::unknown();
        for (index, &worker) in self.failed.iter().enumerate() {
            let stage = Stage::of(&worker, self.failed[..index].last());
            open = open.left_by(world.curve(worker, stage)).normalised();
        }
        Climb { open, caught: 1.0, solved: 0.0 }
    }

    /// The chance of the best worker alone.
    fn best(&self, world: &World, start: &Climb, length: usize) -> f64 {
        self.free().map(|worker| self.alone(world, start, worker, length)).fold(0.0, f64::max)
    }

    /// One worker's chance with all of the attempts. Its retries count only as far as the ledger has shown their worth.
    fn alone(&self, world: &World, start: &Climb, worker: usize, length: usize) -> f64 {
        let once = start.step(world.curve(worker, Stage::of(&worker, self.failed.last())), self.leak);
        let retried = (1..length).fold(once, |climb, _| climb.step(world.curve(worker, Stage::Retry), self.leak));
        once.solved + self.odds.known_retries[worker] * (retried.solved - once.solved)
    }

    /// The steps that may follow `ladder`, which has made these `climbs` in the `worlds`.
    fn worthy_steps(&self, ladder: &[usize], length: usize, climbs: &[Climb], worlds: &[World]) -> Vec<(usize, Stage)> {
        if ladder.len() == length {
            return Vec::new();
        }
        let before = [self.failed, ladder].concat();
        let skill = |worker: usize| self.odds.skills[worker].mean;
        let chance =
            |world: usize, &(worker, stage): &(usize, Stage)| climbs[world].chance(worlds[world].curve(worker, stage));

        let mut steps: Vec<_> = self.free().map(|worker| (worker, Stage::of(&worker, before.last()))).collect();
        steps.retain(|(worker, stage)| *stage == Stage::Retry || !before.contains(worker));
        steps.retain(|step| {
            chance(HOPEFUL, step) >= LEAST_CHANCE || before.iter().all(|earlier| skill(*earlier) < skill(step.0))
        });
        if ladder.len() + 1 == length && !before.is_empty() {
            let best = steps.iter().map(|step| chance(LIKELIEST, step)).fold(0.0, f64::max);
            steps.retain(|step| chance(LIKELIEST, step) >= LAST_STEP_SHARE * best);
        }
        steps
    }

    /// A worker that has handed over does not come back.
    fn free(&self) -> impl Iterator<Item = usize> {
        let has_left = |worker: &usize| self.failed.contains(worker) && self.failed.last() != Some(worker);
        (0..self.odds.skills.len()).filter(move |worker| !self.barred.contains(worker) && !has_left(worker))
    }
}

/// By how much a ladder's `climbs` fall short of the best worker's `bars`, on average over the sampled worlds.
fn shortfall(climbs: &[Climb], bars: &[f64]) -> f64 {
    let shortfalls = climbs.iter().zip(bars).skip(SAMPLED).map(|(climb, bar)| (bar - climb.solved).max(0.0));
    shortfalls.sum::<f64>() / WORLDS as f64
}

/// The logistic distribution at evenly spaced quantiles, shuffled: close to normal, with more room for a surprise.
fn deviations(random: &mut fastrand::Rng) -> Vec<f64> {
    let quantiles = (0..WORLDS).map(|index| (index as f64 + 0.5) / WORLDS as f64);
    let mut deviations: Vec<_> = quantiles.map(|share| (share / (1.0 - share)).ln() * 0.6).collect();
    random.shuffle(&mut deviations);
    deviations
}
