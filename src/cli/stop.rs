use super::progress::open_desk;
use super::{JobArgs, print};
use crate::error::Result;

pub(super) type Args = JobArgs;

pub fn run(args: &Args) -> Result<u8> {
    let (desk, _) = open_desk()?;
    let job = desk.find(&args.id)?;
    if !job.is_open() {
        print::remark("The job had ended already, so nothing was stopped.");
    }
    let job = desk.stop(&job.id)?;
    print::receipt(&desk, &job, args.json).map(|()| 0)
}
