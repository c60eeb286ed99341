//! The job reports and holds that earlier releases stored still open whole.

use serde_json::{Value, json};

use crate::jobs::{MOCK, report, seconds, state_files, with_config};
use crate::sampling_support::value;
use crate::support::{Sandbox, wait_until};

/// As the first release wrote them. Every later one must read them.
#[test]
fn version_1_of_the_stored_formats_opens_whole() {
    let sandbox = Sandbox::new();
    let this = rocpmc::tenancy::process::Process::find(std::process::id() as i32).unwrap();
    sandbox.write("state/job-00001700000000000000-7.json", include_str!("../data/job-v1.json"));
    let mut hold: Value = serde_json::from_str(include_str!("../data/hold-v1.json")).unwrap();
    hold["process"] = json!(this);
    hold["since"] = json!(humantime::format_rfc3339(std::time::SystemTime::now()).to_string());
    sandbox.write("state/hold-1-1.json", hold.to_string());
    let _daemon = sandbox.serve(MOCK);
    let (job, status) = (report(&sandbox, "7"), sandbox.json("status"));
    assert_eq!(
        (&job["end_missed"], &job["gpus"][0]["gaps"][0]["reason"]),
        (&json!("the host has rebooted"), &json!("held"))
    );
    assert_eq!(
        (&value(&job["gpus"][0], "hbm_read_bytes")["total"], &value(&job["gpus"][0], "gpu_busy")["mean"]),
        (&json!(1500.0), &json!(50.0))
    );
    assert_eq!((&status["holds"][0]["devices"], &status["problems"]), (&json!([1]), &json!([])));
}

/// The first release wrote this file, and its own `job report` gave these numbers for it.
#[test]
fn a_report_of_version_1_keeps_every_value_and_says_that_its_ratios_are_means() {
    let sandbox = Sandbox::new();
    sandbox.write("state/job-00001798790017886490-8.json", include_str!("../data/job-v1-sampled.json"));
    let _daemon = sandbox.serve(MOCK);
    let mut job = report(&sandbox, "8");
    for value in job["gpus"][0]["values"].as_array_mut().unwrap() {
        let is_mean = value.as_object_mut().unwrap().remove("is_mean_of_samples");
        assert_eq!(is_mean, Some(json!(value.get("mean").is_some())));
    }
    let then: Value = serde_json::from_str(include_str!("../data/job-v1-sampled.report.json")).unwrap();
    assert_has_all_of(&job, &then["job"]);
    sandbox.run("job report 8").prints("its ratios are means over time");
}

#[test]
fn a_job_that_version_1_left_running_goes_on() {
    let sandbox = with_config("");
    let mut job: Value = serde_json::from_str(include_str!("../data/job-v1-sampled.json")).unwrap();
    job["state"] = json!("running");
    job["time_limit"] = json!("100years");
    job["boot_id"] = json!(*rocpmc::tenancy::process::BOOT_ID);
    sandbox.write("state/job-00001798790017886490-8.json", job.to_string());
    let daemon = sandbox.serve(MOCK);
    let before = job["gpus"][0]["alone"]["seconds"].as_f64().unwrap();
    wait_until("it is sampled further", || seconds(&sandbox, "8", "sampled_seconds") > before);
    let stopped = sandbox.json("job stop 8")["job"].take();
    let busy = value(&stopped["gpus"][0], "gpu_busy");
    assert!(busy["is_mean_of_samples"] == true && busy["seconds"].as_f64().unwrap() > before, "{busy}");
    drop(daemon);
    let _daemon = sandbox.serve(MOCK);
    assert_eq!((state_files(&sandbox).len(), &report(&sandbox, "8")["running"]), (1, &json!(false)));
}

#[test]
fn a_hold_of_version_2_goes_on() {
    let sandbox = Sandbox::new();
    let mut hold: Value = serde_json::from_str(include_str!("../data/hold-v2.json")).unwrap();
    hold["process"] = json!(rocpmc::tenancy::process::Process::find(std::process::id() as i32).unwrap());
    let uptime = std::fs::read_to_string("/proc/uptime").unwrap();
    hold["since_boot"] = json!(format!("{}s", uptime.split('.').next().unwrap()));
    sandbox.write("state/hold-1-1.json", hold.to_string());
    let _daemon = sandbox.serve(MOCK);
    let status = sandbox.json("status");
    assert_eq!((&status["holds"][0]["devices"], &status["problems"]), (&json!([1]), &json!([])));
}

/// Release 0.2.0 wrote the file and printed the report. Its files could be larger than it would read.
#[test]
fn a_report_of_version_2_opens_whole_however_large() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "state/job-00001798891588734748-9.json",
        include_str!("../data/job-v2.json").to_owned() + &" ".repeat(17 << 20),
    );
    let _daemon = sandbox.serve(MOCK);
    let then: Value = serde_json::from_str(include_str!("../data/job-v2.report.json")).unwrap();
    assert_has_all_of(&report(&sandbox, "9"), &then["job"]);
}

#[track_caller]
fn assert_has_all_of(now: &Value, then: &Value) {
    match then {
        Value::Object(fields) => fields.iter().for_each(|(name, then)| assert_has_all_of(&now[name], then)),
        Value::Array(items) => {
            assert_eq!(now.as_array().unwrap().len(), items.len());
            items.iter().enumerate().for_each(|(position, then)| assert_has_all_of(&now[position], then));
        }
        _ => assert_eq!(now, then),
    }
}
