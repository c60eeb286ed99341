//! What the tests of listing and planning share: small files in AMD's formats, and ways to look into a plan.

use serde_json::Value;

use crate::support::Sandbox;

/// rocprof-compute's folder in the sandbox's ROCm install.
pub const COMPUTE: &str = "rocm/libexec/rocprofiler-compute";

/// In the format of 2025. TA has two registers, so the three ratios need a pass each, or one pass less if split.
const OVERVIEW_PANEL: &str = "
Panel Config:
  id: 200
  title: Overview
  metrics_description:
    Hit rate: Lookups that found their line, as SQ_INSTS_SALU does not say.
  data source:
  - metric_table:
      id: 201
      title: Rates
      header: {metric: Metric, value: Avg, unit: Unit}
      metric:
        Hit rate:
          value: AVG(100 * TCC_HIT_sum / (TCC_HIT_sum + TCC_MISS_sum) if TCC_HIT_sum
            != 0 else None)
          unit: Pct
        Instructions: {value: AVG(SQ_INSTS_VALU / $denom), unit: (Instr + $normUnit)}
        Active units: {value: $numActiveCUs}
        Grid: {value: AVG(Grid_Size)}
  - metric_table:
      id: 202
      title: Ratios
      metric:
        Flat to all: {value: AVG(TA_FLAT_WAVEFRONTS_sum / TA_TOTAL_WAVEFRONTS_sum)}
        Buffer to all: {value: AVG(TA_BUFFER_WAVEFRONTS_sum / TA_TOTAL_WAVEFRONTS_sum)}
        Flat to buffer: {value: AVG(TA_FLAT_WAVEFRONTS_sum / TA_BUFFER_WAVEFRONTS_sum)}
";

/// Its first table is in the format of 2025, and its second in that of 2026.
const LDS_PANEL: &str = "
Panel Config:
  id: 1200
  title: Local memory
  data source:
  - metric_table:
      id: 1201
      title: Before
      metric:
        Latency: {avg: AVG(SQ_ACCUM_PREV_HIRES / SQ_INSTS_LDS), coll_level: SQ_INST_LEVEL_LDS}
        No level: {avg: AVG(SQ_ACCUM_PREV_HIRES)}
        Foreign: {avg: AVG(GL2C_HIT_sum)}
        Broken: {avg: AVG(SQ_WAVES +)}
        Wide: {avg: AVG(GRBM_COUNT + GRBM_GUI_ACTIVE + GRBM_SPI_BUSY)}
  - metric_table:
      id: 1202
      title: After
      metric:
        Latency: {avg: SUM(SQ_INST_LEVEL_VMEM_ACCUM) / SUM(SQ_INSTS_VMEM), peak: 9, pct_of_peak: true}
  - metric_table:
      id: 1203
      title: Hits by channel
      metric:
        ::_1:
          expr: TCC_HIT[::_1]
        placeholder_range:
          ::_1: $total_l2_chan
  metrics_description:
    Latency: Cycles in flight.
";

impl Sandbox {
    /// A ROCm install that has two panels for gfx942, and a spec for it.
    pub fn with_panels() -> Self {
        let sandbox = Self::new();
        sandbox.write_config("gfx942/0200_overview.yaml", OVERVIEW_PANEL);
        sandbox.write_config("gfx942/1200_lds.yaml", LDS_PANEL);
        sandbox.write_spec(&["gfx942"], "SQ: 8");
        sandbox
    }

    pub fn write_config(&self, name: &str, content: &str) {
        self.write(&format!("{COMPUTE}/rocprof_compute_soc/analysis_configs/{name}"), content);
    }

    pub fn write_spec(&self, architectures: &[&str], limits: &str) {
        let entry = |arch: &&str| format!("  - {{gpu_arch: {arch}, perfmon_config: {{{limits}}}}}\n");
        let entries: String = architectures.iter().map(entry).collect();
        self.write(&format!("{COMPUTE}/utils/mi_gpu_spec.yaml"), format!("mi_gpu_spec:\n- gpu_archs:\n{entries}"));
    }

    /// The passes of `rocpmc plan --arch gfx942` with these arguments.
    pub fn passes(&self, arguments: &str) -> Vec<String> {
        passes(&self.json(&format!("plan --arch gfx942 {arguments}")))
    }
}

/// A file of schema 1. Each counter is a name and the keys of its definition.
pub fn definition_file(architectures: &str, counters: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    let entries = counters.iter().map(|(name, keys)| {
        let (name, keys) = (name.as_ref(), keys.as_ref());
        format!("  - name: {name}\n    description: About {name}\n    definitions:\n    - {{architectures: [{architectures}], {keys}}}\n")
    });
    format!("rocprofiler-sdk:\n  counters-schema-version: 1\n  counters:\n{}", entries.collect::<String>())
}

pub fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter()
}

/// One text field of each element.
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    each(list).map(|element| element[field].as_str().unwrap()).collect()
}

/// The element whose `field` is `value`.
pub fn find<'a>(list: &'a Value, field: &str, value: &str) -> &'a Value {
    each(list).find(|element| element[field] == value).unwrap_or_else(|| panic!("no {value} in {list}"))
}

/// The counters of each pass, separated by spaces.
pub fn passes(plan: &Value) -> Vec<String> {
    let names = |pass: &Value| each(&pass["counters"]).map(|name| name.as_str().unwrap()).collect::<Vec<_>>().join(" ");
    each(&plan["passes"]).map(names).collect()
}
