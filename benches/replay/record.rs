//! The recorded runs, and what fixed ladders make of them.

use std::collections::BTreeMap;

pub struct Model {
    pub name: String,
    /// For each task: whether it was solved, and at what cost.
    pub runs: Vec<(bool, f64)>,
}

/// Per task.
#[derive(Clone, Copy)]
pub struct Score {
    pub solved: f64,
    pub dollars: f64,
}

impl Score {
    /// With a perfect check.
    pub fn of(ladder: &[&Model]) -> Self {
        let (tasks, mut solved, mut dollars) = (ladder[0].runs.len(), 0.0, 0.0);
        for task in 0..tasks {
            let solver = ladder.iter().position(|model| model.runs[task].0);
            solved += f64::from(solver.is_some());
            dollars +=
                ladder[..=solver.unwrap_or(ladder.len() - 1)].iter().map(|model| model.runs[task].1).sum::<f64>();
        }
        Self { solved: solved / tasks as f64, dollars: dollars / tasks as f64 }
    }

    pub fn per_solved(self) -> f64 {
        self.dollars / self.solved
    }
}

/// Reads the columns task, model, resolved and cost_usd. A blank cost is the model's mean.
pub fn read(path: &str) -> Vec<Model> {
    let mut by_model = BTreeMap::<_, BTreeMap<_, _>>::new();
    for row in csv::Reader::from_path(path).unwrap().deserialize() {
        let (task, model, resolved, cost): (String, String, u8, Option<f64>) = row.unwrap();
        by_model.entry(model).or_default().insert(task, (resolved == 1, cost));
    }
    let model = |(name, runs): (String, BTreeMap<_, (bool, Option<f64>)>)| {
        let costs = runs.values().filter_map(|run| run.1);
        let mean = costs.clone().sum::<f64>() / costs.count() as f64;
        Model { name, runs: runs.values().map(|run| (run.0, run.1.unwrap_or(mean))).collect() }
    };
    by_model.into_iter().map(model).collect()
}

pub fn best_single(team: &[&Model]) -> Score {
    team.iter().map(|model| Score::of(&[model])).max_by(|a, b| a.solved.total_cmp(&b.solved)).unwrap()
}

/// The cheapest ladder of three different models that solves at least as much as the best one.
pub fn hindsight(team: &[&Model]) -> Score {
    let (size, best) = (team.len(), best_single(team));
    let orders = (0..size.pow(3)).map(|number| [number % size, number / size % size, number / size / size]);
    let ladders =
        orders.filter(|[a, b, c]| a != b && b != c && a != c).map(|order| Score::of(&order.map(|place| team[place])));
    ladders
        .filter(|score| score.solved >= best.solved)
        .min_by(|a, b| a.per_solved().total_cmp(&b.per_solved()))
        .unwrap()
}
