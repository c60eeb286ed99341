//! What rocpmc tells the library to count. The two are always of one release, so the file needs no version.

use std::time::Duration;

use crate::matcher::{Matcher, State};
use crate::schedule::nanoseconds;

/// After a counter's name and before a GPU's index, as in rocprofv3.
const ON_DEVICE: &str = ":device=";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// GPUs of any other architecture are left alone, since the passes may not fit them.
    pub arch: String,
    /// The counters of each pass. Those that say most come first.
    pub passes: Vec<Vec<String>>,
    /// Counters that the SDK lacks, in the YAML of its own definitions. It may be empty.
    pub definitions: String,
    pub captures: Captures,
}

/// When kernels are counted: whenever all of these allow it. With none set, the whole run is one capture.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Captures {
    /// From the moment that the program loads its GPU runtime.
    pub delay: Option<Duration>,
    pub duration: Option<Duration>,
    pub every: Option<Duration>,
    /// A ROCTx range whose name this matches must be open.
    pub region: Option<Matcher>,
    /// The program must have called `roctxProfilerResume`.
    pub paused: bool,
    /// Capture even with an SDK or a runtime that is newer than those that were checked.
    pub allow_unchecked: bool,
}

impl Captures {
    pub fn is_whole_run(&self) -> bool {
        self.delay.is_none() && self.duration.is_none() && self.region.is_none() && !self.paused
    }
}

impl Plan {
    /// Lines of a key and its value, an empty line, and the definitions.
    pub fn to_text(&self) -> String {
        let Captures { delay, duration, every, region, paused, allow_unchecked } = &self.captures;
        let mut lines = vec![format!("arch {}", self.arch)];
        lines.extend(self.passes.iter().map(|counters| format!("pass {}", counters.join(" "))));
        for (key, time) in [("delay", delay), ("duration", duration), ("every", every)] {
            lines.extend(time.map(|time| format!("{key} {}", nanoseconds(time))));
        }
        lines.extend([format!("paused {paused}"), format!("allow_unchecked {allow_unchecked}")]);
        lines
            .extend(region.iter().flat_map(|region| &region.states).map(|state| format!("region {}", state.to_text())));
        format!("{}\n\n{}", lines.join("\n"), self.definitions)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (head, definitions) = text.split_once("\n\n")?;
        let mut plan = Self { definitions: definitions.into(), ..Self::default() };
        let captures = &mut plan.captures;
        for line in head.lines() {
            let (key, value) = line.split_once(' ')?;
            let time = || value.parse().ok().map(Duration::from_nanos);
            match key {
                "arch" => plan.arch = value.into(),
                "pass" => plan.passes.push(value.split(' ').map(String::from).collect()),
                "delay" => captures.delay = Some(time()?),
                "duration" => captures.duration = Some(time()?),
                "every" => captures.every = Some(time()?),
                "paused" => captures.paused = value.parse().ok()?,
                "allow_unchecked" => captures.allow_unchecked = value.parse().ok()?,
                "region" => {
                    captures.region.get_or_insert(Matcher { states: Vec::new() }).states.push(State::parse(value)?)
                }
                _ => return None,
            }
        }
        Some(plan)
    }

    /// The passes that have counters for the GPU with this index, with those counters' bare names.
    pub(crate) fn passes_on(&self, gpu_index: u32) -> Vec<Vec<String>> {
        let mut passes = Vec::new();
        for counters in &self.passes {
            let mut names: Vec<String> = Vec::new();
            for counter in counters {
                let name = match counter.split_once(ON_DEVICE) {
                    Some((_, index)) if index.parse() != Ok(gpu_index) => continue,
                    Some((name, _)) => name,
                    None => counter,
                };
                if !names.iter().any(|known| known == name) {
                    names.push(name.into());
                }
            }
            if !names.is_empty() {
                passes.push(names);
            }
        }
        passes
    }
}
