//! A plan as the files that AMD's tools read.

mod definitions;
pub mod jobs;
pub mod perfmon;
mod pmc;

use std::path::Path;

pub use definitions::{Definitions, definitions_for};

use super::failure::Failure;
use super::output;
use super::render::inspection;
use super::source::Client;
use crate::api::v1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Pmc,
    Yaml,
    Json,
}

impl Syntax {
    /// rocprofv3 goes by the suffix alone.
    fn suffixes(self) -> &'static [&'static str] {
        match self {
            Self::Pmc => &["txt"],
            Self::Yaml => &["yaml", "yml"],
            Self::Json => &["json"],
        }
    }
}

/// Writes rocprofv3's input to `path` or standard output, and says how to run it. With `rotate`, the passes of
/// each job take turns within one run.
pub async fn for_rocprofv3(
    client: &Client,
    plan: &v1::PlanResponse,
    syntax: Syntax,
    rotate: bool,
    path: Option<&Path>,
) -> Result<(), Failure> {
    if plan.passes.is_empty() {
        return Err(Failure::bad_request("there is no pass to write"));
    }
    let comment = format!("# {}, planned by rocpmc\n", inspection::title(plan));
    let text = match syntax {
        Syntax::Pmc if rotate => {
            return Err(Failure::bad_request("`pmc` text cannot express --pmc-groups; use --format rocprofv3-yaml"));
        }
        Syntax::Pmc => comment + &pmc::text(&plan.passes)?,
        Syntax::Yaml => comment + &jobs::to_yaml(&jobs::list(&plan.passes, rotate)?),
        Syntax::Json => format!("{:#}\n", serde_json::json!({ "jobs": jobs::list(&plan.passes, rotate)? })),
    };
    let definitions = Definitions::write(client, &plan.arch, &plan.definitions, path).await?;
    output::write(path, &text)?;
    advise(plan, syntax, rotate, path, &definitions);
    Ok(())
}

fn advise(plan: &v1::PlanResponse, syntax: Syntax, rotate: bool, path: Option<&Path>, definitions: &Definitions) {
    let has_suffix =
        |path: &Path| path.extension().is_some_and(|found| syntax.suffixes().iter().any(|suffix| found == *suffix));
    let input = match path.filter(|path| has_suffix(path)) {
        Some(path) => definitions::as_argument(path),
        None => {
            output::tell(format_args!("rocprofv3 needs the file's name to end in .{}.", syntax.suffixes()[0]));
            format!("FILE.{}", syntax.suffixes()[0])
        }
    };
    if syntax == Syntax::Pmc && plan.passes.iter().any(|pass| pass.job.is_some()) {
        output::warn(&["rocprof v1 honours the filters in this file, but rocprofv3 ignores them; for it use --format rocprofv3-yaml".into()]);
    }
    if let Some(dispatches) = jobs::dispatches_per_round(&plan.passes, rotate) {
        output::tell(format_args!(
            "The passes take turns: a kernel needs {dispatches} dispatches in a row to be seen by all of them."
        ));
    }
    output::tell(format_args!("{}. To run:", inspection::title(plan)));
    output::tell(format_args!("    {}", definitions.command(&["-i", &input, "--", "./app"])));
}
