//! The options that say what to plan.

use std::collections::HashSet;
use std::path::PathBuf;

use clap::ValueEnum;

use super::failure::Failure;
use super::output;
use super::pmc_args::PmcArgs;
pub use super::request_inputs::Inputs;
use super::selection_args::{self, Per, SelectionArgs};
use super::source::{Client, SourceArgs};
use crate::api::v1;
use rocpmc_core::catalog::{Catalogs, builtin};
use rocpmc_core::request::inputs::RequestFiles;

#[derive(Clone, clap::Args)]
pub struct RequestArgs {
    /// Counters, such as SQ_WAVES, 'TCC_HIT[0-15]' or SQ_WAVES:device=1, and metrics by id
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    #[command(flatten)]
    pmc: PmcArgs,
    /// rocprofv3's input or command, a job script, a list of names, another tool's counters, a perfmon folder, or - for stdin
    #[arg(long = "input", short, value_name = "FILE")]
    pub inputs: Vec<PathBuf>,
    #[command(flatten)]
    pub selection: SelectionArgs,
    /// What rocprof-compute's metrics are divided by
    #[arg(long, value_enum, default_value_t)]
    pub per: Per,
    /// Keep these counters in one pass
    #[arg(long, value_name = "A,B")]
    together: Vec<String>,
    /// Split the fewest metrics that it takes to stay within N passes
    #[arg(long, value_name = "N")]
    max_passes: Option<u32>,
    /// Let the rows of a file be taken apart
    #[arg(long)]
    repack: bool,
    /// How cautiously to pack
    #[arg(long, value_enum, default_value_t)]
    policy: Policy,
    /// Replace the names of other GPU generations and of AMD's monitors, where the equivalent is sure
    #[arg(long)]
    translate: bool,
    #[command(flatten)]
    pub target: TargetArgs,
    /// Definitions of extra counters, in the SDK's YAML
    #[arg(long, short = 'E', value_name = "FILE")]
    pub extra_counters: Vec<PathBuf>,
    /// The search's limit, in millions of steps [default: 40]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    effort: Option<u32>,
}

#[derive(Clone, clap::Args)]
pub struct TargetArgs {
    /// The GPU to ask about
    #[arg(long, value_name = "N")]
    pub device: Option<u32>,
    /// Use at most this many registers of a block per pass
    #[arg(long = "limit", value_name = "BLOCK=N", value_delimiter = ',', value_parser = limit)]
    pub limits: Vec<(String, u32)>,
}

fn limit(text: &str) -> Result<(String, u32), &'static str> {
    let parsed =
        text.split_once('=').and_then(|(block, registers)| Some((block.trim().into(), registers.trim().parse().ok()?)));
    parsed.ok_or("write BLOCK=N, such as SQ=6")
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Policy {
    /// The fewest passes that the SDK runs correctly
    #[default]
    Fewest,
    /// As AMD's tools advise: FETCH_SIZE and WRITE_SIZE each alone, and one accumulator per pass
    Conservative,
}

impl RequestArgs {
    pub fn names_nothing(&self) -> bool {
        self.selection.sets.is_empty() && !self.names_more_than("")
    }

    /// Says whether any counter or metric is named, other than by the one `set`.
    pub fn names_more_than(&self, set: &str) -> bool {
        let lists = [&self.names, &self.pmc.rows, &self.together, &self.selection.blocks];
        !self.inputs.is_empty()
            || lists.iter().any(|list| !list.is_empty())
            || self.selection.sets.iter().any(|named| named != set)
    }

    pub fn read_files(&self) -> Result<RequestFiles, Failure> {
        Ok(RequestFiles::read(&self.pmc.rows, &self.inputs, &self.extra_counters)?)
    }

    pub async fn read(&self, client: &Client, source: &SourceArgs) -> Result<(v1::PlanRequest, Inputs), Failure> {
        self.request(self.read_files()?, client, source).await
    }

    pub async fn request(
        &self,
        files: RequestFiles,
        client: &Client,
        source: &SourceArgs,
    ) -> Result<(v1::PlanRequest, Inputs), Failure> {
        let mut inputs = Inputs::announce(files)?;
        let library = source.library()?;
        let (counters, mut selection) = self.selection.with_names(&self.names, &library);
        let split = |list: &String| list.split([',', ' ']).filter(|name| !name.is_empty()).map(Into::into).collect();
        let mut request = v1::PlanRequest {
            arch: source.arch(),
            rocm_version: source.rocm_version(),
            device: self.target.device,
            counters,
            rows: inputs.files.rows().cloned().map(Into::into).collect(),
            definitions: self.definitions(&mut inputs, client, source).await?,
            together: self.together.iter().map(|list| v1::Group { counters: split(list) }).collect(),
            per: v1::Per::from(self.per).into(),
            limits: self.target.limits.iter().cloned().collect(),
            policy: match self.policy {
                Policy::Fewest => v1::Policy::Fewest,
                Policy::Conservative => v1::Policy::Conservative,
            }
            .into(),
            max_passes: self.max_passes,
            repack: self.repack,
            translate: self.translate,
            effort: self.effort.unwrap_or_default(),
            ..Default::default()
        };
        if !selection.is_empty()
            && let Some(arch) = selection_args::arch_of_own_files(client, source, request.device).await?
        {
            request.metric_definitions = selection_args::take_definitions(&mut selection, &library, &arch)?;
            let extras = Catalogs::new(source.install()?).compute_extras(&arch, &builtin::definitions(&arch))?;
            let is_new = |name: &str| !request.definitions.iter().any(|own| own.name == name);
            let extras: Vec<v1::Counter> =
                extras.into_iter().filter(|extra| is_new(&extra.name)).map(Into::into).collect();
            // The user has not given these to rocprofv3.
            let names = extras.iter().map(|extra| extra.name.clone()).collect();
            inputs.definition_scopes.push(v1::DefinitionScope { names, rows: Vec::new() });
            request.definitions.extend(extras);
        }
        (request.blocks, request.sets, request.metrics) = (selection.blocks, selection.sets, selection.metrics);
        Ok((request, inputs))
    }

    /// The counters that `-E` and the jobs define for the GPU that is planned for. Notes in `inputs` which rows
    /// those of the jobs are given to.
    async fn definitions(
        &self,
        inputs: &mut Inputs,
        client: &Client,
        source: &SourceArgs,
    ) -> Result<Vec<v1::Counter>, Failure> {
        let mut definitions = Vec::new();
        if inputs.files.definition_files.is_empty() {
            return Ok(definitions);
        }
        let arch = client.agent(source, self.target.device).await?.arch;
        let mut for_all = HashSet::new();
        for (position, file) in inputs.files.definition_files.iter().enumerate() {
            let (defined, warning) = file.on(&arch);
            output::warn(warning.map(|warning| warning.to_string()).as_slice());
            let names = defined.iter().map(|counter| counter.name.clone());
            inputs.definition_places.extend(names.clone().map(|name| (position, name)));
            match &file.rows {
                None => for_all.extend(names),
                Some(rows) => inputs.definition_scopes.push(v1::DefinitionScope {
                    names: names.filter(|name| !for_all.contains(name)).collect(),
                    rows: rows.iter().map(|row| *row as u32).collect(),
                }),
            }
            definitions.extend(defined.into_iter().map(v1::Counter::from));
        }
        Ok(definitions)
    }
}
