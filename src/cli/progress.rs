//! Shows a job's progress on stderr: one live line on a terminal, and a line for each stage elsewhere.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::print;
use crate::cost::dollars;
use crate::error::Result;
use crate::job::Desk;
use crate::output::{clip, plain};
use crate::progress::Update;

const SPINNER: &str = "{spinner:.cyan} {elapsed:>3} {prefix:.bold} {wide_msg:.dim}";
const DOWNLOAD: &str = "{spinner:.cyan} downloading {msg} {wide_bar:.cyan} {bytes}/{total_bytes}";

#[derive(Clone, Default)]
pub struct Display(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    bar: Option<ProgressBar>,
    stage: String,
    cost: String,
    download: Option<String>,
}

/// Opens the desk, with its progress shown.
pub fn open_desk() -> Result<(Desk, Display)> {
    let display = Display::default();
    let shared = display.clone();
    Ok((Desk::open(Arc::new(move |update| shared.state().show(update)))?, display))
}

impl Display {
    /// Clears the live line, so that data can follow.
    pub fn finish(&self) {
        self.state().bar.take();
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().expect("no holder panics")
    }
}

impl State {
    fn show(&mut self, update: Update) {
        if !print::can_redraw() {
            return match update {
                Update::Say(line) => print::remark(&line),
                Update::Stage(stage) => print::aside(&format!("… {}", plain(&stage))),
                Update::Download { name, total, .. } if self.download.replace(name.clone()).as_ref() != Some(&name) => {
                    print::aside(&format!("… downloading {name} ({})", indicatif::HumanBytes(total)));
                }
                _ => {}
            };
        }
        let style = |template| ProgressStyle::with_template(template).expect("the template is valid");
        let bar = self.bar.get_or_insert_with(|| {
            let bar = ProgressBar::new_spinner().with_style(style(SPINNER)).with_finish(ProgressFinish::AndClear);
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        });
        if !matches!(update, Update::Download { .. }) && self.download.take().is_some() {
            bar.set_style(style(SPINNER));
        }
        match update {
            Update::Say(line) => bar.suspend(|| print::remark(&line)),
            Update::Stage(stage) => {
                self.stage = plain(&stage).into_owned();
                bar.set_message("");
            }
            Update::Doing(action) => bar.set_message(clip(&plain(&action), 200)),
            Update::Cost(cost) => self.cost = format!(" · {}", dollars(cost).replace("unknown", "cost unknown")),
            Update::Download { name, done, total } => {
                if self.download.replace(name.clone()).as_ref() != Some(&name) {
                    bar.set_style(style(DOWNLOAD));
                    bar.set_length(total);
                    bar.set_message(name);
                }
                return bar.set_position(done);
            }
        }
        bar.set_prefix(format!("{}{}", self.stage, self.cost));
    }
}
