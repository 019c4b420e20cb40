//! Measures the advisor's traffic and the claim check: `cargo bench --bench supervision -- TRANSCRIPTS`.
//!
//! TRANSCRIPTS is a folder with ATIF files in `solved/` and `failed/`.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark panics on failure, and prints its table")]

mod advisor;
mod audit;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

fn main() {
    let folder = std::env::args().nth(1).filter(|path| path != "--bench").expect("give the folder of transcripts");
    advisor::traffic();
    let [solved, failed] = ["solved", "failed"].map(|name| audit::read(&format!("{folder}/{name}")));
    audit::real_runs(&[("Solved", &solved), ("Failed", &failed)]);
    let all = [solved, failed].concat();
    audit::planted(&all);
    audit::speed(&all);
}
