use schemars::generate::SchemaSettings;

use crate::card::Card;
use crate::config;
use crate::error::Result;
use crate::receipt::Receipt;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "card")]
    of: Subject,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    Card,
    Receipt,
    Config,
    ProjectConfig,
}

pub fn run(args: &Args) -> Result<u8> {
    let schema = match args.of {
        Subject::Card => schemars::schema_for!(Card).to_value(),
        Subject::Receipt => {
            SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<Receipt>().to_value()
        }
        Subject::Config => config::schema(),
        Subject::ProjectConfig => config::project_schema(),
    };
    super::print::json(&schema).map(|()| 0)
}
