//! How likely each worker is to get a task right, given who has failed it.
//!
//! A task has a hidden hardness and a worker a skill, and the chance is the logistic function of their difference. So a
//! failure says that the task is hard, the more so the better the worker, and every attempt tells of its worker's skill.

use super::lessons::{Lesson, Stage};

/// Hardness is normal, with this spread, and is summed over this many levels.
const SPREAD: f64 = 3.0;
const LEVELS: usize = 13;
/// The skill that the first and the last of a team are assumed to have: they solve 60% and 85% of middling tasks.
const ASSUMED_SKILLS: [f64; 2] = [0.9, 3.6];
const PER_POINT_OF_DIFFICULTY: f64 = 0.4;
/// A worker tends to repeat its own mistake.
const RETRY: Belief = Belief { mean: -1.0, doubt: 2.0 };
/// How far the truth may be from what is assumed: for the whole team, a worker, and a worker in one setting.
const TEAM_DOUBT: f64 = 3.0;
const WORKER_DOUBT: f64 = 1.5;
const SETTING_DOUBT: f64 = 0.6;
/// After this many attempts by others, a worker's skill may be off by one. So one that was passed over is tried again.
const IDLE_PER_DRIFT: f64 = 200.0;

/// The weight of each level of hardness.
#[derive(Clone, Copy)]
pub struct Hardness([f64; LEVELS]);

/// A worker's chance at each level.
#[derive(Clone, Copy)]
pub struct Curve([f64; LEVELS]);

fn in_deviations(level: usize) -> f64 {
    (level as f64 - (LEVELS / 2) as f64) / 2.0
}

impl Hardness {
    pub fn unknown() -> Self {
        Self(std::array::from_fn(|level| (-in_deviations(level).powi(2) / 2.0).exp())).normalised()
    }

    /// The share of all tasks that are here and that `curve` solves.
    pub fn solved_by(&self, curve: &Curve) -> f64 {
        self.0.iter().zip(curve.0).map(|(weight, chance)| weight * chance).sum()
    }

    pub fn left_by(&self, curve: &Curve) -> Self {
        Self(std::array::from_fn(|level| self.0[level] * (1.0 - curve.0[level])))
    }

    pub fn share(&self) -> f64 {
        self.0.iter().sum()
    }

    pub fn normalised(self) -> Self {
        let share = self.share();
        Self(self.0.map(|weight| weight / share))
    }
}

impl Curve {
    pub fn of(skill: f64) -> Self {
        static RESISTANCE: std::sync::LazyLock<[f64; LEVELS]> =
            std::sync::LazyLock::new(|| std::array::from_fn(|level| (SPREAD * in_deviations(level)).exp()));
        let strength = skill.clamp(-20.0, 20.0).exp();
        Self(RESISTANCE.map(|resistance| strength / (strength + resistance)))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Belief {
    pub mean: f64,
    /// The standard deviation.
    pub doubt: f64,
}

/// The team's skills at one task.
pub struct Odds {
    pub skills: Vec<Belief>,
    /// What each stage adds to each worker's skill.
    stages: Vec<[f64; 3]>,
    retry: Belief,
    drifts: Vec<f64>,
    /// From 0 to 1: how far the ledger has shown what each worker's own retries are worth.
    pub known_retries: Vec<f64>,
}

/// A lesson, with what is believed of it so far.
struct Case<'a> {
    lesson: &'a Lesson,
    hardness: Hardness,
    skill: f64,
}

impl Odds {
    pub fn learn(workers: usize, lessons: &[Lesson], difficulty: u8) -> Self {
        let assumed = |worker| Belief { mean: assumed_skill(worker, workers), doubt: WORKER_DOUBT };
        let mut odds = Self {
            skills: (0..workers).map(assumed).collect(),
            stages: vec![[0.0; 3]; workers],
            retry: RETRY,
            drifts: (0..workers).map(|worker| drift(Lesson::of(lessons, worker))).collect(),
            known_retries: (0..workers).map(|worker| known_retries(Lesson::of(lessons, worker))).collect(),
        };
        odds.fit_skills(lessons);
        odds.fit_settings(lessons, difficulty);
        odds
    }

    /// Each estimate rests on the others, so they are refined in turns.
    fn fit_skills(&mut self, lessons: &[Lesson]) {
        let workers = self.skills.len();
        let assumed = |worker| assumed_skill(worker, workers);
        let mut team = 0.0;
        for _ in 0..6 {
            let mut cases = self.cases(lessons);
            for (worker, skill) in self.skills.iter_mut().enumerate() {
                let prior = Belief { mean: assumed(worker) + team, doubt: WORKER_DOUBT };
                *skill = fit(own(&mut cases, worker), |_| true, skill.mean, prior);
            }
            self.retry = fit(&mut cases, |lesson| lesson.stage() == Stage::Retry, self.retry.mean, RETRY);
            let gaps: f64 = self.skills.iter().enumerate().map(|(worker, skill)| skill.mean - assumed(worker)).sum();
            team = gaps / (workers as f64 + (WORKER_DOUBT / TEAM_DOUBT).powi(2));
        }
    }

    /// What the skills leave unexplained is put down to the setting: the stage, the kind of work and its difficulty.
    fn fit_settings(&mut self, lessons: &[Lesson], difficulty: u8) {
        let mut cases = self.cases(lessons);
        for (worker, skill) in self.skills.iter_mut().enumerate() {
            let mut shift = |applies: &dyn Fn(&Lesson) -> bool| {
                fit(own(&mut cases, worker), applies, 0.0, Belief { mean: 0.0, doubt: SETTING_DOUBT }).mean
            };
            self.stages[worker] = Stage::ALL.map(|stage| shift(&|lesson| lesson.stage() == stage));
            let by_kind = shift(&|lesson| lesson.is_same_kind);
            let by_difficulty = shift(&|lesson| lesson.is_about_as_hard_as(difficulty));
            skill.mean += by_kind + by_difficulty - handicap(difficulty);
        }
    }

    pub fn skill(&self, worker: usize, stage: Stage) -> f64 {
        let retry = if stage == Stage::Retry { self.retry.mean } else { 0.0 };
        self.skills[worker].mean + self.stages[worker][stage as usize] + retry
    }

    /// The standard deviation of that skill, allowing for how it may have drifted since the worker's last attempt.
    pub fn doubt(&self, worker: usize, stage: Stage) -> f64 {
        let retry = if stage == Stage::Retry { self.retry.doubt } else { 0.0 };
        self.skills[worker].doubt.hypot(self.drifts[worker]).hypot(retry)
    }

    fn cases<'a>(&self, lessons: &'a [Lesson]) -> Vec<Case<'a>> {
        let unknown = Hardness::unknown();
        let case = |lesson: &'a Lesson| {
            let handicap = handicap(lesson.difficulty);
            let mut hardness = unknown;
            let mut previous = None;
            for &failed in &lesson.after {
                let skill = failed.map_or(ASSUMED_SKILLS[0], |worker| self.skill(worker, Stage::of(failed, previous)));
                hardness = hardness.left_by(&Curve::of(skill - handicap)).normalised();
                previous = Some(failed);
            }
            Case { lesson, hardness, skill: self.skill(lesson.worker, lesson.stage()) - handicap }
        };
        lessons.iter().filter(|lesson| lesson.weight > 0.0).map(case).collect()
    }
}

/// From a worker's place in the team.
fn assumed_skill(worker: usize, workers: usize) -> f64 {
    let [weakest, strongest] = ASSUMED_SKILLS;
    strongest - (strongest - weakest) * (workers - 1 - worker) as f64 / (workers - 1).max(1) as f64
}

/// How far a worker's skill may have moved since the latest of its lessons.
fn drift(lessons: &[Lesson]) -> f64 {
    let idle = lessons.iter().map(|lesson| lesson.age).min().unwrap_or(0);
    (f64::from(idle) / IDLE_PER_DRIFT).sqrt().min(2.0 * SPREAD)
}

fn known_retries(lessons: &[Lesson]) -> f64 {
    let seen: f64 = lessons.iter().filter(|lesson| lesson.stage() == Stage::Retry).map(|lesson| lesson.weight).sum();
    seen / (seen + 5.0)
}

fn own<'c, 'l>(cases: &'c mut [Case<'l>], worker: usize) -> &'c mut [Case<'l>] {
    let [start, end] = [worker, worker + 1].map(|worker| cases.partition_point(|case| case.lesson.worker < worker));
    &mut cases[start..end]
}

fn handicap(difficulty: u8) -> f64 {
    PER_POINT_OF_DIFFICULTY * (f64::from(difficulty) - 5.0)
}

/// Estimates one term of the skill in the cases that it applies to, by Fisher scoring from its `present` value.
fn fit(cases: &mut [Case], applies: impl Fn(&Lesson) -> bool, present: f64, prior: Belief) -> Belief {
    let mut cases: Vec<_> = cases.iter_mut().filter(|case| applies(case.lesson)).collect();
    let mut belief = Belief { mean: present, ..prior };
    for _ in 0..3 {
        let mut information = prior.doubt.powi(-2);
        let mut pull = (prior.mean - belief.mean) * information;
        for Case { lesson, hardness, skill } in &cases {
            let curve = Curve::of(*skill);
            let chance = hardness.solved_by(&curve);
            let slope = hardness.left_by(&curve).solved_by(&curve);
            let leverage = lesson.weight * slope / (chance * (1.0 - chance)).max(1e-9);
            pull += leverage * (lesson.right - chance);
            information += leverage * slope;
        }
        let step = (pull / information).clamp(-1.5, 1.5);
        cases.iter_mut().for_each(|case| case.skill += step);
        belief = Belief { mean: belief.mean + step, doubt: information.powf(-0.5) };
    }
    belief
}
