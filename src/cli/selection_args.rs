//! The options that choose metrics.

use clap::ValueEnum;
use rocpmc_core::catalog::Typical;
use rocpmc_core::metrics::{Library, PanelId, Selection};
use rocpmc_core::request::file::{ForeignName, words};

use super::failure::Failure;
use super::output;
use super::source::{Client, SourceArgs};
use crate::api::v1;

#[derive(Clone, Default, clap::Args)]
pub struct SelectionArgs {
    /// A set of metrics: overview, monitor, units, flops, memory, lds, roofline, diagnose, launch (for reports), or yours or rocprof-compute's
    #[arg(long = "set", value_name = "NAME", value_delimiter = ',')]
    pub sets: Vec<String>,
    /// rocprof-compute's panels: ids (2, 17.2, 2.1.0, 0200), aliases (lds, l2), or all
    #[arg(long = "block", short = 'b', value_name = "IDS", num_args = 1..)]
    pub blocks: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Per {
    #[default]
    #[value(alias = "per_kernel")]
    Kernel,
    #[value(alias = "per_wave")]
    Wave,
    #[value(alias = "per_cycle")]
    Cycle,
    #[value(alias = "per_second")]
    Second,
}

impl From<Per> for v1::Per {
    fn from(per: Per) -> Self {
        match per {
            Per::Kernel => Self::Kernel,
            Per::Wave => Self::Wave,
            Per::Cycle => Self::Cycle,
            Per::Second => Self::Second,
        }
    }
}

/// The names in command-line arguments, each of which may be a quoted group, or one of PAPI's events.
pub fn typed_names(arguments: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    for word in arguments.iter().flat_map(|argument| words(argument)) {
        match ForeignName::of_papi_event(word) {
            Some(event) => {
                output::warn(event.warning.map(|warning| warning.to_string()).as_slice());
                names.push(event.name);
            }
            None => names.push(word.into()),
        }
    }
    names
}

impl SelectionArgs {
    /// Sorts `names` into counters and metrics, and returns the counters with the whole selection.
    pub fn with_names(&self, names: &[String], library: &Library) -> (Vec<String>, Selection) {
        let (metrics, counters) =
            typed_names(names).into_iter().partition(|name| PanelId::parse(name).is_some() || library.has_own(name));
        (counters, Selection { blocks: self.blocks.clone(), sets: self.sets.clone(), metrics })
    }
}

/// The architecture to read the user's own files for, if a daemon is asked and the user has any for it.
pub async fn arch_of_own_files(
    client: &Client,
    source: &SourceArgs,
    device: Option<u32>,
) -> Result<Option<String>, Failure> {
    if !client.is_daemon {
        return Ok(None);
    }
    let arch = match &source.arch {
        Some(arch) => Typical::named(arch).arch,
        None => client.agent(source, device).await?.arch,
    };
    Ok(has_own_files(source, &source.library()?, &arch).then_some(arch))
}

pub fn has_own_files(source: &SourceArgs, library: &Library, arch: &str) -> bool {
    source.config_dir.is_some() || !source.metric_files.is_empty() || library.has_panels(arch)
}

/// Reads the selected metrics here, and leaves nothing for the daemon to look up.
pub fn take_definitions(selection: &mut Selection, library: &Library, arch: &str) -> Result<Vec<v1::Metric>, Failure> {
    let selected = library.select(arch, selection)?;
    // With nothing to send, the daemon could not tell that metrics were asked for.
    if !selected.metrics.is_empty() {
        output::warn(&selected.warnings.iter().map(ToString::to_string).collect::<Vec<_>>());
        *selection = Selection::default();
    }
    Ok(selected.metrics.into_iter().map(Into::into).collect())
}
