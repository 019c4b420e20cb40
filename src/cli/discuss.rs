use super::ask::Question;
use crate::error::Result;
use crate::route::{DEFAULT_ROUNDS, Talk};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    question: Question,
    /// A panelist; give two or three, the one who sums up last
    #[arg(long, value_name = "WORKER", value_delimiter = ',')]
    with: Vec<String>,
    /// How often they may answer each other, from 0 to 5
    #[arg(long, value_name = "N", default_value_t = DEFAULT_ROUNDS, value_parser = clap::value_parser!(u32).range(0..=5))]
    rounds: u32,
}

pub async fn run(Args { question, with, rounds }: Args) -> Result<u8> {
    question.put(Talk::Discuss { with, rounds }, None).await
}
