//! Recordings of made-up kernels, with the whole of their launches, on a GPU with round numbers.

#![allow(dead_code, reason = "the tests of two crates each use a part")]

use std::fmt::Write;

use crate::support::Sandbox;

pub const COMPUTE_UNITS: f64 = 100.0;
/// Of a kernel that takes the usual millisecond, at 2 GHz.
pub const CYCLES: f64 = 2e6;
/// One percent of the cycles of all compute units.
pub const PERCENT: f64 = CYCLES * COMPUTE_UNITS / 100.0;

const HEADINGS: &str = "Dispatch_Id,Agent_Id,Process_Id,Kernel_Name,Grid_Size,Workgroup_Size,LDS_Block_Size,Scratch_Size,\
                        VGPR_Count,Accum_VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp";
const AGENT_HEADINGS: &str = "Node_Id,Logical_Node_Id,Agent_Type,Cu_Count,Num_Xcc,Num_Shader_Banks,Simd_Per_Cu,\
                              Wave_Front_Size,Max_Waves_Per_Simd,Max_Waves_Per_Cu,Max_Engine_Clk_Fcompute,Name,Product_Name";
pub const GFX942: &str = "100,8,32,4,64,8,32,2000,gfx942,AMD Instinct MI300X";
pub const GFX950: &str = "100,8,32,4,64,8,32,2000,gfx950,AMD Instinct MI350X";
pub const GFX90A: &str = "100,1,8,4,64,8,32,2000,gfx90a,AMD Instinct MI210";
pub const GFX1100: &str = "96,1,6,2,32,16,32,2000,gfx1100,AMD Radeon RX 7900 XTX";
pub const GFX1151: &str = "40,1,2,2,32,16,32,2000,gfx1151,AMD Radeon 8060S";
pub const GFX1201: &str = "64,1,4,2,32,16,32,2000,gfx1201,AMD Radeon RX 9070 XT";

/// One dispatch.
#[derive(Clone)]
pub struct Launch {
    pub name: String,
    pub workgroups: u32,
    pub lds: u32,
    pub scratch: u32,
    pub registers: u32,
    pub microseconds: f64,
    pub counts: Vec<(String, f64)>,
}

/// One that nothing is wrong with, in workgroups of 256.
pub fn launch(name: &str) -> Launch {
    let counts = vec![("SQ_WAVES".into(), 40_000.0)];
    Launch { name: name.into(), workgroups: 10_000, lds: 0, scratch: 0, registers: 32, microseconds: 1000.0, counts }
}

impl Launch {
    pub fn counting(mut self, counts: &[(&str, f64)]) -> Self {
        self.counts.retain(|(known, _)| !counts.iter().any(|(name, _)| name == known));
        self.counts.extend(counts.iter().map(|(name, count)| (name.to_string(), *count)));
        self
    }

    /// The first of `channels` counts `busiest`, and each of the rest `others`.
    pub fn in_channels(mut self, counter: &str, channels: u32, busiest: f64, others: f64) -> Self {
        let count = |channel| (format!("{counter}[{channel}]"), if channel == 0 { busiest } else { others });
        self.counts.extend((0..channels).map(count));
        self
    }

    pub fn taking(self, microseconds: f64) -> Self {
        Self { microseconds, ..self }
    }

    pub fn of_workgroups(self, workgroups: u32) -> Self {
        Self { workgroups, ..self }
    }
}

/// Writes what rocprofv3 would, into `folder`.
pub fn record(sandbox: &Sandbox, folder: &str, gpu: &str, launches: &[Launch]) {
    let mut text = format!("{HEADINGS}\n");
    for (id, Launch { name, workgroups, lds, scratch, registers, microseconds, counts }) in (1_u64..).zip(launches) {
        let start = 1_000_000_007 * id;
        let (end, grid) = (start + (1e3 * microseconds) as u64, 256 * workgroups);
        for (counter, count) in counts {
            let launch = format!("{grid},256,{lds},{scratch},{registers},0,16");
            writeln!(text, "{id},Agent 1,9,\"{name}\",{launch},{counter},{count},{start},{end}").unwrap();
        }
    }
    sandbox.write(&format!("{folder}/9_counter_collection.csv"), text);
    sandbox.write(&format!("{folder}/9_agent_info.csv"), format!("{AGENT_HEADINGS}\n1,1,GPU,{gpu}\n"));
}
