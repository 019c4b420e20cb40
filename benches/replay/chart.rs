//! The README's chart: cost per solved task against solve rate.

use super::record::{Model, Score};

pub fn draw(models: &[Model], team: &[&Model], ours: Score) -> String {
    let x = |dollars: f64| 60.0 + (dollars / 0.04).ln() / 100f64.ln() * 620.0;
    let y = |solved: f64| 350.0 - (solved - 0.3) / 0.7 * 310.0;
    let text = |x: f64, y: f64, style: &str, text: &str| {
        format!("<text x='{x:.0}' y='{y:.0}' {style}>{}</text>\n", text.replace('&', "&amp;").replace('<', "&lt;"))
    };
    let dot = |score: Score, radius: u8, colour: &str| {
        format!(
            "<circle cx='{:.0}' cy='{:.0}' r='{radius}' fill='{colour}'/>\n",
            x(score.per_solved()),
            y(score.solved)
        )
    };
    let label = |score: Score, style: &str, name: &str| {
        text(x(score.per_solved()), y(score.solved) - 11.0, &format!("text-anchor='middle' {style}"), name)
    };

    let mut svg =
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 700 400' font-family='sans-serif' font-size='12' \
        fill='#333'>\n<rect width='700' height='400' fill='white'/>\n"
            .to_owned();
    svg += &text(
        60.0,
        20.0,
        "font-size='14'",
        "Solved, of SWE-bench Verified. Blue: the team, each alone. Grey: other models.",
    );
    for solved in [0.4, 0.6, 0.8, 1.0] {
        svg += &format!("<path d='M60 {:.0}H680' stroke='#e4e4e4'/>\n", y(solved));
        svg += &text(52.0, y(solved) + 4.0, "text-anchor='end'", &format!("{:.0}%", solved * 100.0));
    }
    for dollars in [0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0] {
        svg += &text(x(dollars), 368.0, "text-anchor='middle'", &format!("${dollars:.2}"));
    }
    svg += &text(370.0, 390.0, "text-anchor='middle'", "Cost per solved task, on a log scale");
    svg.extend(models.iter().map(|model| dot(Score::of(&[model]), 3, "#c4c4c4")));
    let scores: Vec<_> = team.iter().map(|model| Score::of(&[model])).collect();
    for (place, (model, score)) in team.iter().zip(&scores).enumerate() {
        let is_near = |next: &Score| {
            x(next.per_solved()) - x(score.per_solved()) < 70.0 && (y(next.solved) - y(score.solved)).abs() < 15.0
        };
        let side = if scores.get(place + 1).is_some_and(is_near) { "dy='30'" } else { "" };
        svg += &(dot(*score, 5, "#2563eb")
            + &label(*score, &format!("fill='#1e40af' font-size='11' {side}"), &model.name));
    }
    svg + &dot(ours, 7, "#ea580c") + &label(ours, "fill='#c2410c' font-weight='bold'", "piecework") + "</svg>\n"
}
