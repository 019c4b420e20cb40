//! Shows many jobs on stderr: a live table on a terminal, and everywhere a line for each that ends.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use console::{Alignment, pad_str, style, truncate_str};
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use super::print;
use crate::cost::{dollars, tidy};
use crate::output::{clip, plain};
use crate::progress::Update;
use crate::queue::{Event, Watcher};
use crate::receipt::{Receipt, Status};

const MOST_ROWS: usize = 16;
const NAME_COLUMNS: usize = 28;
/// The spinner and the time stand before the first line.
const SPINNER_COLUMNS: usize = 6;

/// How a batch stands when a shift begins.
#[derive(Default)]
pub struct Tally {
    /// `None` for the standing queue.
    pub total: Option<usize>,
    pub done: usize,
    /// Ended in any other way.
    pub others: usize,
    pub cost_usd: f64,
}

#[derive(Default)]
struct Row {
    name: String,
    stage: String,
    cost_usd: f64,
}

/// What the table shows. While a job runs, its row holds all of its cost.
#[derive(Default)]
struct Board {
    tally: Tally,
    rows: BTreeMap<String, Row>,
    /// In this shift.
    ended: u32,
}

/// Also returns what clears the table away.
pub fn watcher(tally: Tally) -> (Watcher, impl FnOnce()) {
    let bar = std::io::stderr().is_terminal().then(spinner);
    let board = Mutex::new(Board { tally, ..Board::default() });
    let started = Instant::now();
    let shown = bar.clone();
    let watch = move |event: Event| {
        if matches!(event, Event::Update(_, Update::Say(_) | Update::Doing(_) | Update::Download { .. })) {
            return;
        }
        let mut board = board.lock().expect("no holder panics");
        let line = board.take(event);
        let say = || line.iter().for_each(|line| print::aside(line));
        let Some(bar) = &shown else { return say() };
        if line.is_some() {
            bar.suspend(say);
        }
        let (_, columns) = console::Term::stderr().size();
        bar.set_message(board.table(started.elapsed(), columns.into()));
    };
    (Arc::new(watch), move || bar.iter().for_each(ProgressBar::finish_and_clear))
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>3} {msg}").expect("the template is valid");
    let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

impl Board {
    /// Returns the line that is to stay on the screen, if there is one.
    fn take(&mut self, event: Event) -> Option<String> {
        match event {
            Event::Started(receipt) => {
                let cost_usd = receipt.spend.cost_usd.unwrap_or_default();
                self.tally.cost_usd -= cost_usd;
                self.rows.insert(receipt.id.clone(), Row { name: receipt.name(), stage: String::new(), cost_usd });
            }
            Event::Update(id, Update::Stage(stage)) => self.row(id).stage = stage,
            Event::Update(id, Update::Cost(cost)) => self.row(id).cost_usd = cost.unwrap_or_default(),
            Event::Update(..) => {}
            Event::Left(id) => self.tally.cost_usd += self.rows.remove(id).map_or(0.0, |row| row.cost_usd),
            Event::Again => self.tally.others = self.tally.others.saturating_sub(1),
            Event::Say(line) => return Some(plain(&line).into_owned()),
            Event::Ended(receipt) => return Some(self.end(receipt)),
        }
        None
    }

    /// A job from another machine is first heard of by an update, and goes by its id.
    fn row(&mut self, id: &str) -> &mut Row {
        self.rows.entry(id.to_owned()).or_insert_with(|| Row { name: id.to_owned(), ..Row::default() })
    }

    fn end(&mut self, receipt: &Receipt) -> String {
        self.rows.remove(&receipt.id);
        self.ended += 1;
        let tally = &mut self.tally;
        tally.cost_usd += receipt.spend.cost_usd.unwrap_or_default();
        let detail = if receipt.status == Status::Done {
            tally.done += 1;
            format!("evidence {}", receipt.evidence.describe().0)
        } else {
            tally.others += 1;
            receipt.reason()
        };
        let count = tally.total.map(|total| format!("[{}/{total}] ", tally.done + tally.others)).unwrap_or_default();
        let status = print::status(receipt.status).for_stderr();
        let colon = if detail.is_empty() { "" } else { ": " };
        format!("{count}{status} {}{colon}{}", one_line(&receipt.name()), one_line(&detail))
    }

    /// No line reaches the last column, where some terminals wrap.
    fn table(&self, elapsed: Duration, columns: usize) -> String {
        let fit = |line: &str, room: usize| truncate_str(line, room.saturating_sub(1).max(1), "…").into_owned();
        let mut lines = vec![fit(&self.head(elapsed), columns.saturating_sub(SPINNER_COLUMNS))];
        for row in self.rows.values().take(MOST_ROWS) {
            // A cut before a wide character leaves a column to fill.
            let name = truncate_str(&one_line(&row.name), NAME_COLUMNS, "…").into_owned();
            let name = pad_str(&name, NAME_COLUMNS, Alignment::Left, None);
            let line = format!("  {name} {:>8}  {}", dollars(Some(row.cost_usd)), one_line(&row.stage));
            lines.push(fit(&line, columns));
        }
        lines.join("\n")
    }

    fn head(&self, elapsed: Duration) -> String {
        let Tally { total, done, others, cost_usd } = self.tally;
        let running = self.rows.len();
        let left = total.map(|total| total.saturating_sub(done + others));
        let mut parts = vec![format!("{done} done"), format!("{running} running")];
        if let Some(left) = left {
            parts.push(format!("{} waiting", left.saturating_sub(running)));
        }
        if others > 0 {
            parts.push(style(format!("{others} for you")).for_stderr().yellow().to_string());
        }
        let at_work: f64 = self.rows.values().map(|row| row.cost_usd).sum();
        parts.push(dollars(Some(tidy(cost_usd + at_work))));
        if let Some(left @ 1..) = left
            && self.ended > 0
        {
            parts.push(format!("about {:#} left", HumanDuration(elapsed / self.ended * left as u32)));
        }
        parts.join(" · ")
    }
}

fn one_line(text: &str) -> String {
    clip(&plain(text), 200).replace('\t', " ")
}

#[cfg(test)]
mod tests {
    use console::{measure_text_width, strip_ansi_codes};

    use super::*;

    fn board(tally: Tally, ended: u32, rows: &[(&str, &str)]) -> Board {
        let mut board = Board { tally, ended, ..Board::default() };
        for (id, (name, stage)) in rows.iter().enumerate() {
            let id = format!("{id:03}");
            board.take(Event::Update(&id, Update::Stage(stage.to_string())));
            board.take(Event::Update(&id, Update::Cost(Some(0.25))));
            board.row(&id).name = name.to_string();
        }
        board
    }

    fn lines(board: &Board, minutes: u64, columns: usize) -> Vec<String> {
        strip_ansi_codes(&board.table(Duration::from_mins(minutes), columns)).lines().map(str::to_owned).collect()
    }

    #[test]
    fn the_columns_line_up_at_80_with_chinese_goals() {
        let long = "把所有报表迁移到新的查询构建器并且更新文档";
        let rows = [("Fix\tit\rnow", "checks"), ("修复登录", "审查"), (long, long)];
        let board = board(Tally { total: Some(20), done: 4, others: 1, cost_usd: 1.0 }, 5, &rows);
        assert_eq!(
            lines(&board, 10, 80),
            [
                "4 done · 3 running · 12 waiting · 1 for you · $1.75 · about 30m left",
                "  Fix it…                         $0.25  checks",
                "  修复登录                        $0.25  审查",
                "  把所有报表迁移到新的查询构…     $0.25  把所有报表迁移到新的查询构建器并且更…",
            ]
        );
    }

    #[test]
    fn the_time_left_comes_from_this_shift_s_pace_alone() {
        let head =
            |total, ended| lines(&board(Tally { total, done: 90, ..Tally::default() }, ended, &[]), 6, 80).remove(0);
        assert_eq!(head(Some(100), 0), "90 done · 0 running · 10 waiting · $0");
        assert_eq!(head(Some(100), 2), "90 done · 0 running · 10 waiting · $0 · about 30m left");
        assert_eq!(head(Some(90), 2), "90 done · 0 running · 0 waiting · $0");
        assert_eq!(head(None, 2), "90 done · 0 running · $0");
    }

    #[test]
    fn no_line_wraps_however_large_the_batch_or_narrow_the_terminal() {
        let tally = Tally { total: Some(100_000), done: 12_345, others: 1234, cost_usd: 1234.5 };
        let board = board(tally, 99, &[("函数🙂", "函数🙂 checks"); 100]);
        for columns in 10..=80 {
            let lines = lines(&board, 10, columns);
            assert_eq!(lines.len(), 1 + MOST_ROWS);
            assert!(measure_text_width(&lines[0]) + SPINNER_COLUMNS < columns);
            assert!(lines.iter().all(|line| measure_text_width(line) < columns));
        }
    }

    #[test]
    fn a_job_that_leaves_keeps_its_cost_in_the_sum() {
        let mut board = board(Tally::default(), 0, &[("a", "checks")]);
        board.take(Event::Left("000"));
        assert_eq!(lines(&board, 1, 80), ["0 done · 0 running · $0.25"]);
    }
}
