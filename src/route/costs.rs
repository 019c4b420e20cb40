//! What an attempt by each worker will cost: a guess from its price, corrected by what its attempts have cost.

use super::lessons::{Lesson, Stage};

/// What a second is worth in dollars. It is so little that it decides only among workers that cost nothing.
const SECOND: f64 = 1e-5;
/// By stage. A task that has been failed is a longer one, and a retry has read the code already.
const BY_STAGE: [f64; 3] = [1.0, 1.3, 0.8];
/// How much dearer than the one before a worker is taken to be, where prices do not tell them apart.
const PER_PLACE: f64 = 2.0;

/// Reads one kind of cost from an attempt.
type Measure = fn(&Lesson) -> Option<f64>;

pub struct Costs {
    /// By worker and stage.
    dollars: Vec<[f64; 3]>,
    seconds: Vec<[f64; 3]>,
    /// How many attempts each worker's figures rest on.
    pub seen: Vec<usize>,
}

impl Costs {
    /// `listed` is what a typical attempt costs at each worker's price, and `unlisted` stands in for the last one's.
    pub fn learn(listed: &[Option<f64>], unlisted: f64, lessons: &[Lesson], difficulty: u8) -> Self {
        let places_from_top = |worker: usize| (listed.len() - 1 - worker) as i32;
        let mut guesses = vec![0.0; listed.len()];
        for worker in (0..listed.len()).rev() {
            let above = guesses.get(worker + 1).map(|above| above / PER_PLACE);
            guesses[worker] = match listed[worker] {
                Some(price) if listed.get(worker + 1) != Some(&Some(price)) => price,
                _ => above.unwrap_or(unlisted),
            };
        }
        let times: Vec<_> = (0..listed.len()).map(|worker| 300.0 / PER_PLACE.powi(places_from_top(worker))).collect();
        let seen = |worker| Lesson::of(lessons, worker).len();
        Self {
            dollars: correct(&guesses, lessons, difficulty, |lesson| lesson.dollars),
            seconds: correct(&times, lessons, difficulty, |lesson| Some(lesson.seconds)),
            seen: (0..listed.len()).map(seen).collect(),
        }
    }

    pub fn dollars(&self, worker: usize, stage: Stage) -> f64 {
        self.dollars[worker][stage as usize]
    }

    /// The standard deviation of the logarithm of a worker's mean cost. A guess is often off by a factor of two.
    pub fn doubt(&self, worker: usize) -> f64 {
        std::f64::consts::LN_2 / (1.0 + self.seen[worker] as f64).sqrt()
    }

    /// Money and time together.
    pub fn total(&self, worker: usize, stage: Stage) -> f64 {
        self.dollars(worker, stage) + SECOND * self.seconds[worker][stage as usize]
    }
}

/// How far some attempts' costs are from what was expected.
#[derive(Default)]
struct Gap {
    /// Of their ratio.
    logarithm: f64,
    attempts: f64,
}

impl Gap {
    fn of<'a>(lessons: impl Iterator<Item = &'a Lesson>, expected: [f64; 3], measured: Measure) -> Self {
        let mut real = 0.0;
        let mut assumed = 0.0;
        let mut attempts = 0.0;
        for lesson in lessons {
            let Some(cost) = measured(lesson) else { continue };
            real += cost;
            assumed += expected[lesson.stage() as usize];
            attempts += 1.0;
        }
        if real > 0.0 && assumed > 0.0 {
            Self { logarithm: f64::ln(real / assumed), attempts }
        } else {
            Self::default()
        }
    }

    /// What to multiply a guess by. It takes `inertia` attempts to close half of the gap.
    fn factor(&self, inertia: f64) -> f64 {
        (self.logarithm * self.attempts / (self.attempts + inertia)).exp()
    }
}

/// Scales the guesses to what was `measured`: for the team, for each worker, and then for the setting.
fn correct(guesses: &[f64], lessons: &[Lesson], difficulty: u8, measured: Measure) -> Vec<[f64; 3]> {
    let guessed = |worker: usize| BY_STAGE.map(|share| share * guesses[worker]);
    let gaps = (0..guesses.len()).map(|worker| Gap::of(Lesson::of(lessons, worker).iter(), guessed(worker), measured));
    let known: Vec<_> = gaps.filter(|gap| gap.attempts > 0.0).map(|gap| gap.logarithm).collect();
    let team = (known.iter().sum::<f64>() / known.len().max(1) as f64).exp();

    let mut corrected = Vec::new();
    for worker in 0..guesses.len() {
        let lessons = Lesson::of(lessons, worker);
        let scaled = guessed(worker).map(|cost| cost * team);
        let own = Gap::of(lessons.iter(), scaled, measured).factor(0.5);
        let scaled = scaled.map(|cost| cost * own);

        let setting = |applies: &dyn Fn(&Lesson) -> bool| {
            Gap::of(lessons.iter().filter(|lesson| applies(lesson)), scaled, measured).factor(5.0)
        };
        let task = setting(&|lesson| lesson.is_same_kind) * setting(&|lesson| lesson.is_about_as_hard_as(difficulty));
        corrected
            .push(Stage::ALL.map(|stage| scaled[stage as usize] * task * setting(&|lesson| lesson.stage() == stage)));
    }
    corrected
}
