//! Asks ROCm how a GPU can sample program counters, and chooses a method and an interval.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::error::Error;

/// This program is installed beside rocprofv3.
const LISTER: &str = "rocprofv3-avail";
/// The SDK waits without a limit when a GPU does not answer.
const PATIENCE: Duration = Duration::from_secs(60);

/// The best method comes first, since only stochastic samples say why waves wait. The unit of time is the microsecond,
/// so each samples about every half millisecond.
const PREFERRED: [SamplingMethod; 2] = [
    SamplingMethod { name: "stochastic", unit: "cycles", interval: 1 << 20 },
    SamplingMethod { name: "host_trap", unit: "time", interval: 1 << 9 },
];

/// A way to sample, in the words of rocprofv3's options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SamplingMethod {
    pub name: &'static str,
    pub unit: &'static str,
    pub interval: u64,
}

/// One of the configurations that the listing has for a GPU.
#[derive(Default)]
struct Offer<'a> {
    arch: &'a str,
    method: &'a str,
    unit: &'a str,
    least: u64,
    most: u64,
}

impl SamplingMethod {
    /// Chooses for this host's GPUs of architecture `arch`.
    pub(super) async fn for_gpu(rocprofv3: &Path, arch: &str) -> Result<Self, Error> {
        let lister = rocprofv3.with_file_name(LISTER);
        let failed = |cause: String| Error::SamplingUnknown { lister: lister.clone(), cause };
        let mut command = Command::new(&lister);
        command.args(["info", "--pc-sampling"]).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(PATIENCE, command.output()).await;
        let output =
            output.map_err(|_| failed("it did not answer".into()))?.map_err(|cause| failed(cause.to_string()))?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(failed(complaint.trim().lines().last().map_or(output.status.to_string(), Into::into)));
        }
        choose(&String::from_utf8_lossy(&output.stdout), arch).ok_or_else(|| Error::CannotSample(arch.into()))
    }

    pub(super) fn options(&self) -> [String; 4] {
        [
            "--pc-sampling-beta-enabled".into(),
            format!("--pc-sampling-method={}", self.name),
            format!("--pc-sampling-unit={}", self.unit),
            format!("--pc-sampling-interval={}", self.interval),
        ]
    }

    /// Returns this method with the nearest interval that `offer` allows. Some GPUs take only powers of two.
    fn within(self, offer: &Offer) -> Option<Self> {
        // The listing says `cycle` where the option takes `cycles`.
        let is_same = offer.method == self.name && offer.unit.trim_end_matches('s') == self.unit.trim_end_matches('s');
        let longest = 1 << offer.most.checked_ilog2()?;
        let interval = self.interval.max(offer.least.checked_next_power_of_two()?).min(longest);
        is_same.then_some(Self { interval: interval.max(offer.least), ..self })
    }
}

fn choose(listing: &str, arch: &str) -> Option<SamplingMethod> {
    let (mut offers, mut listed_arch) = (Vec::<Offer>::new(), "");
    for (key, value) in listing.lines().filter_map(|line| line.split_once(':')) {
        match (key.trim().to_ascii_lowercase().as_str(), value.trim(), offers.last_mut()) {
            ("name", name, _) => listed_arch = name,
            ("method", method, _) => offers.push(Offer { arch: listed_arch, method, ..Offer::default() }),
            ("unit", unit, Some(offer)) => offer.unit = unit,
            ("min_interval", least, Some(offer)) => offer.least = least.parse().unwrap_or(u64::MAX),
            ("max_interval", most, Some(offer)) => offer.most = most.parse().unwrap_or(0),
            _ => {}
        }
    }
    offers.retain(|offer| offer.arch == arch);
    PREFERRED.iter().find_map(|method| offers.iter().find_map(|offer| method.within(offer)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_the_nearest_power_of_two_that_the_right_gpu_takes() {
        let gpu = |arch: &str, method: &str, unit: &str, least: u64, most: u64| {
            format!(
                "GPU:0\nNAME:{arch}\n Method :{method}\n Unit :{unit}\n Min_Interval :{least}\n Max_Interval :{most}\n"
            )
        };
        let listing =
            gpu("gfx90a", "host_trap", "time", 600, u64::MAX) + &gpu("gfx942", "stochastic", "cycle", 256, 70_000);
        let chosen = |arch| choose(&listing, arch).map(|method| (method.name, method.interval));
        assert_eq!(chosen("gfx90a"), Some(("host_trap", 1024)));
        assert_eq!(chosen("gfx942"), Some(("stochastic", 65_536)));
        assert_eq!(chosen("gfx1100"), None);
    }
}
