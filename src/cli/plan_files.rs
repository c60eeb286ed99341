//! Writes a plan for AMD's tools, and says how to run it.

use std::path::Path;

use rocpmc_core::catalog::Definition;
use rocpmc_core::export::{Definitions, NamedPlan, Syntax, as_argument, jobs, perfmon};

use super::failure::Failure;
use super::output;
use super::render::inspection;
use super::source::{Client, SourceArgs};
use crate::api::v1;

/// Who made a plan, and for which GPU and release. The SDK's own definitions must be those that it was packed by.
pub struct Planner<'a> {
    pub client: &'a Client,
    pub source: &'a SourceArgs,
    pub device: Option<u32>,
}

impl Planner<'_> {
    /// Returns the definitions that the SDK itself has for `arch`.
    pub async fn stock(&self, arch: &str) -> Result<Vec<Definition>, Failure> {
        let request = v1::ListCountersRequest {
            arch: self.source.arch.clone().unwrap_or_else(|| arch.into()),
            rocm_version: self.source.rocm_version(),
            device: self.device,
            share_counters: true,
            ..Default::default()
        };
        let agents = self.client.counters().list_counters(request).await?.into_inner().agents;
        Ok(agents.into_iter().take(1).flat_map(|agent| agent.counters).map(Into::into).collect())
    }
}

/// Writes rocprofv3's input to `path` or standard output. With `rotate`, the passes of each job take turns.
pub async fn write_input(
    planner: &Planner<'_>,
    response: &v1::PlanResponse,
    syntax: Syntax,
    rotate: bool,
    path: Option<&Path>,
) -> Result<(), Failure> {
    let (plan, title) = (NamedPlan::from(response), inspection::title(response));
    let inputs = plan.inputs(syntax, rotate, &title, path)?;
    let definitions = write_definitions(planner, &plan.arch, &plan.definitions, path).await?;
    let suffixes = syntax.suffixes();
    let has_suffix = |path: &&Path| path.extension().is_some_and(|found| suffixes.iter().any(|known| found == *known));
    let mut commands = Vec::new();
    for input in &inputs {
        output::write(input.path.as_deref(), &input.text)?;
        let name = match input.path.as_deref().filter(has_suffix) {
            Some(path) => as_argument(path),
            None => {
                output::tell(format_args!("rocprofv3 needs the file's name to end in .{}.", suffixes[0]));
                format!("FILE.{}", suffixes[0])
            }
        };
        commands.push(definitions.command(&["-i", &name, "--", "./app"]));
    }
    if syntax == Syntax::Pmc && plan.has_job_settings() {
        output::warn(&[
            "rocprof v1 honours the filters in this file, but rocprofv3 ignores them; for it use --format rocprofv3-yaml",
        ]);
    } else if syntax == Syntax::Pmc {
        output::tell("rocprofv3 has deprecated `pmc:` text; --format rocprofv3-yaml will outlast it.");
    }
    if let Some(dispatches) = jobs::dispatches_per_round(&plan.passes, rotate) {
        output::tell(format_args!(
            "The passes take turns: a kernel needs {dispatches} dispatches in a row to be seen by all of them."
        ));
    }
    output::tell(format_args!("{title}. To run:"));
    for command in commands {
        output::tell(format_args!("    {command}"));
    }
    Ok(())
}

/// Writes rocprofv3's own options: one `--pmc` for each pass.
pub async fn write_flags(
    planner: &Planner<'_>,
    response: &v1::PlanResponse,
    path: Option<&Path>,
) -> Result<(), Failure> {
    let plan = NamedPlan::from(response);
    plan.check_fits_options()?;
    if inspection::needs_file(response) {
        return Err(Failure::BadRequest(format!(
            "this plan has {} passes, and before ROCm 7.13 rocprofv3 runs only the last --pmc; use --format rocprofv3-yaml",
            plan.passes.len()
        )));
    }
    let definitions = write_definitions(planner, &plan.arch, &plan.definitions, path).await?;
    output::write(path, &(inspection::pmc_flags(&response.passes) + "\n"))?;
    if inspection::may_need_file(response) {
        output::tell(inspection::REPEATED_PMC);
    }
    output::tell(format_args!("{}. To run:", inspection::title(response)));
    let arguments = [inspection::pmc_arguments(&response.passes), vec!["--", "./app"]].concat();
    output::tell(format_args!("    {}", definitions.command(&arguments)));
    Ok(())
}

pub fn write_perfmon(response: &v1::PlanResponse, layout: perfmon::Layout, folder: &Path) -> Result<(), Failure> {
    let command = perfmon::write(&response.into(), layout, folder)?;
    output::tell(format_args!("{}. To run the first:", inspection::title(response)));
    output::tell(format_args!("    {command}"));
    Ok(())
}

/// Writes `counters` beside `input`, with the SDK's own if they are too many to be given alone.
pub async fn write_definitions(
    planner: &Planner<'_>,
    arch: &str,
    counters: &[Definition],
    input: Option<&Path>,
) -> Result<Definitions, Failure> {
    let stock = if Definitions::need_stock(arch, counters) { Some(planner.stock(arch).await?) } else { None };
    let definitions = Definitions::write(arch, counters, stock.as_deref(), input)?;
    if let Definitions::Replacement(folder) = &definitions {
        let folder = folder.display();
        output::tell(format_args!("The definitions are too large for rocprofv3's -E, so {folder} has all of them."));
    }
    Ok(definitions)
}
