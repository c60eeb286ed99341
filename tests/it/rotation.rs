//! Multiplexing, against the mock's known totals on a simulated clock.

use std::time::Duration;

use rocpmc::api::status_of;
use rocpmc::api::v1::Status;
use rocpmc::device::{Phase, Workload};
use rocpmc::sampler::{Sample, TooShort, WatchSpec};
use rocpmc_core::catalog::builtin;
use rocpmc_core::catalog::{Agent, Catalogs, Install};
use rocpmc_core::metrics::{Field, Library, Metric};

use crate::simulation::{Received, Simulation, error_of_total, phase, wanted};

const SECOND: Duration = Duration::from_secs(1);

fn steady() -> Simulation {
    Simulation::new("mi300x", Workload(vec![phase(1000, 0.8)]))
}

fn samples(received: &Received) -> Vec<Sample> {
    received.lock().unwrap().drain(..).map(|(_, sample)| sample).collect()
}

fn defined(formula: &str) -> WatchSpec {
    WatchSpec {
        definitions: vec![Metric {
            id: "mine".into(),
            fields: vec![Field::new("Value", formula)],
            ..Metric::default()
        }],
        ..WatchSpec::default()
    }
}

#[test]
fn steady_counts_of_eight_passes_are_within_one_percent() {
    let mut simulation = steady();
    let (_, received) = simulation.subscribe(&simulation.eight_passes(&[]), SECOND).unwrap();
    simulation.run_for(10 * SECOND);
    assert_eq!(simulation.engine.health().gpus[0].passes, 8);
    let counters = simulation.estimates(&received);
    assert!(counters.len() > 56 && counters[0].len() >= 9);
    assert!(counters.iter().flatten().all(|pair| error_of_total(&[*pair]) < 0.01), "{counters:?}");
    for value in samples(&received).iter().flat_map(|sample| sample.values.iter()) {
        assert!(
            status_of(&value.outcome) == Status::Scaled
                && (0.10..0.26).contains(&value.running.div_duration_f64(value.enabled)),
            "{value:?}"
        );
    }
}

#[test]
fn a_ratio_is_exact_however_bursty_the_load() {
    let mut simulation = Simulation::new("mi300x", Workload(vec![phase(13, 1.0), phase(170, 0.01), phase(31, 0.5)]));
    let (_, received) = simulation.subscribe(&simulation.eight_passes(&["l2_hit_rate"]), SECOND).unwrap();
    simulation.run_for(10 * SECOND);
    let samples = samples(&received);
    assert!(samples.len() >= 9);
    for value in samples.iter().map(|sample| &sample.values[0]) {
        // Counts are whole numbers, which is all that keeps it from being exactly 70.
        assert!(
            status_of(&value.outcome) == Status::Measured && (value.outcome.number().unwrap() - 70.0).abs() < 1e-3,
            "{value:?}"
        );
    }
}

#[test]
fn a_load_with_the_period_of_the_rotation_does_not_alias() {
    // In a fixed order, one pass of the eight would see only the heavy work, and the others never.
    let light = Phase { occupancy: 0.01, vector: 0.01, matrix: 0.01, ..phase(70, 1.0) };
    let mut simulation = Simulation::new("mi300x", Workload(vec![phase(10, 1.0), light]));
    let (_, received) = simulation.subscribe(&simulation.eight_passes(&[]), Duration::from_millis(160)).unwrap();
    simulation.run_for(40 * SECOND);
    assert_eq!(simulation.engine.health().gpus[0].window, Duration::from_millis(10));
    let worst = simulation.estimates(&received).iter().map(|pairs| error_of_total(pairs)).fold(0.0, f64::max);
    assert!(worst < 0.35, "{worst}");
}

#[test]
fn an_interval_too_short_for_a_rotation_is_refused_with_the_shortest_that_works() {
    let mut simulation = steady();
    let wanted = simulation.eight_passes(&[]);
    let Err(TooShort { passes: 8, shortest }) = simulation.subscribe(&wanted, Duration::from_millis(79)) else {
        panic!()
    };
    assert!(simulation.engine.step().is_none() && simulation.engine.health().starts == 0);
    let (_, received) = simulation.subscribe(&wanted, shortest).unwrap();
    simulation.run_for(shortest * 20);
    let samples = samples(&received);
    assert!(
        samples.len() >= 18
            && samples.iter().flat_map(|sample| sample.values.iter()).all(|value| value.outcome.number().is_some())
    );
}

#[test]
fn subscribers_share_one_plan_that_follows_them() {
    let mut simulation = steady();
    let passes = |simulation: &Simulation| simulation.engine.health().gpus.first().map(|gpu| gpu.passes);
    let (first, frequent) = simulation.subscribe(&wanted(&["SQ_WAVES"], &[]), Duration::from_millis(20)).unwrap();
    let statuses = || samples(&frequent).iter().map(|sample| status_of(&sample.values[0].outcome)).collect::<Vec<_>>();
    simulation
        .subscribe(&wanted(&["SQ_WAVES", "GRBM_COUNT"], &[]), SECOND)
        .map(|(second, _)| simulation.engine.unsubscribe(second, false))
        .unwrap();
    assert_eq!(passes(&simulation), Some(1));

    let (wide, _) = simulation.subscribe(&simulation.eight_passes(&[]), SECOND).unwrap();
    simulation.run_for(SECOND);
    let crowded = statuses();
    assert!(
        passes(&simulation) >= Some(8) && crowded.contains(&Status::NotScheduled) && crowded.contains(&Status::Scaled),
        "{crowded:?}"
    );

    simulation.engine.unsubscribe(wide, false);
    simulation.run_for(SECOND);
    assert!(passes(&simulation) == Some(1) && !statuses()[2..].contains(&Status::NotScheduled));
    assert_eq!(simulation.engine.health().starts, 1);
    simulation.engine.unsubscribe(first, false);
    assert_eq!((simulation.engine.step(), passes(&simulation)), (None, None));
}

#[test]
fn a_hold_shows_as_a_gap_and_no_count_is_scaled_across_it() {
    let mut simulation = steady();
    let (_, received) = simulation.subscribe(&wanted(&["GRBM_COUNT"], &[]), Duration::from_millis(200)).unwrap();
    for held in [&[][..], &["0000:05:00"], &[]] {
        simulation.engine.hold(held.iter().map(ToString::to_string).collect());
        simulation.run_for(Duration::from_millis(1100));
        assert!(held.is_empty() || simulation.has_released_its_card());
    }
    let samples = samples(&received);
    let seconds = |of_gaps| {
        samples
            .iter()
            .filter(|sample| sample.gap.is_some() == of_gaps)
            .map(|sample| sample.length.as_secs_f64())
            .sum::<f64>()
    };
    assert!((1.1..1.35).contains(&seconds(true)) && (1.8..2.2).contains(&seconds(false)), "{samples:#?}");
    assert!((1..).zip(&samples).all(|(number, sample)| sample.sequence == number));
    for sample in &samples {
        match (&sample.gap, &sample.values[0]) {
            (Some(_), value) => assert_eq!((status_of(&value.outcome), value.outcome.number()), (Status::Held, None)),
            (None, value) => {
                let truth = 8.0 * 2.1e9 * sample.length.as_secs_f64();
                assert!((value.outcome.number().unwrap() / truth - 1.0).abs() < 1e-3)
            }
        }
    }
}

#[test]
fn a_subscriber_of_one_pass_loses_little_at_its_start_and_its_end() {
    for tenths in 0..10 {
        let mut simulation = steady();
        let waves = wanted(&["SQ_WAVES"], &[]);
        simulation.subscribe(&waves, SECOND).unwrap();
        simulation.run_for(SECOND * tenths / 9);
        let (id, received) = simulation.subscribe(&waves, SECOND).unwrap();
        simulation.run_for(SECOND * 95 / 100);
        simulation.engine.unsubscribe(id, true);
        let sampled: Duration = samples(&received).iter().map(|sample| sample.length).sum();
        assert!(sampled >= SECOND * 75 / 100, "{sampled:?}");
    }
}

#[test]
fn a_running_total_with_a_gap_in_it_is_not_called_measured() {
    let mut simulation = steady();
    simulation.cumulative = true;
    let (_, received) = simulation.subscribe(&wanted(&["GRBM_COUNT"], &[]), SECOND).unwrap();
    let status_after = |held: &[&str]| {
        simulation.engine.hold(held.iter().map(ToString::to_string).collect());
        simulation.run_for(3 * SECOND);
        status_of(&samples(&received).pop().unwrap().values[0].outcome)
    };
    assert_eq!([&[][..], &["0000:05:00"], &[]].map(status_after), [Status::Measured, Status::Scaled, Status::Scaled]);
}

#[test]
fn a_name_for_one_gpu_and_for_all_gives_one_value() {
    let mut simulation = steady();
    let (_, received) = simulation.subscribe(&wanted(&["SQ_WAVES:device=0", "SQ_WAVES"], &[]), SECOND).unwrap();
    simulation.run_for(2 * SECOND);
    assert_eq!(samples(&received)[0].values.len(), 1);
}

#[test]
fn holds_in_quick_succession_cannot_restart_the_worker_at_will() {
    let mut simulation = steady();
    simulation.subscribe(&WatchSpec::default(), SECOND).unwrap();
    for round in 0..600 {
        simulation.engine.hold((round % 2 == 1).then(|| "0000:05:00".to_owned()).into_iter().collect());
        simulation.run_for(Duration::from_millis(100));
        assert!(round % 2 == 0 || simulation.has_released_its_card());
    }
    assert!((12..=18).contains(&simulation.engine.health().starts), "{:?}", simulation.engine.health());
}

#[test]
fn subscribers_that_come_one_after_another_do_not_wait() {
    let mut simulation = steady();
    for _ in 0..20 {
        let (id, received) = simulation.subscribe(&wanted(&["GRBM_COUNT"], &[]), Duration::from_millis(50)).unwrap();
        simulation.run_for(Duration::from_millis(200));
        assert_eq!(status_of(&samples(&received).pop().unwrap().values[0].outcome), Status::Measured);
        simulation.engine.unsubscribe(id, false);
        simulation.engine.step();
    }
}

#[test]
fn each_kind_of_value_has_its_status() {
    let five_of_l2 = "MAX(TCC_HIT + TCC_MISS, TCC_READ + TCC_WRITE + TCC_REQ)";
    for (formula, status) in [
        (five_of_l2, Status::MixesPasses),
        ("(TCC_MISS + TCC_READ + TCC_WRITE + TCC_HIT) / TCC_REQ", Status::Measured),
        ("TCC_HIT / (TCC_MISS + TCC_READ + TCC_WRITE + TCC_REQ)", Status::Scaled),
        ("TCC_ATOMIC / TCC_ATOMIC", Status::Undefined),
        ("TCC_ATOMIC", Status::Measured),
        ("Grid_Size * TCC_HIT", Status::Unsupported),
    ] {
        let mut simulation = steady();
        let (_, received) = simulation
            .subscribe(&WatchSpec { counters: vec!["GRBM_COUNT".into()], ..defined(formula) }, SECOND)
            .unwrap();
        simulation.run_for(3 * SECOND);
        let value = samples(&received)[1].values[0].clone();
        assert_eq!(
            (status_of(&value.outcome), value.outcome.number().is_some()),
            (status, value.outcome.gap().is_none()),
            "{formula}"
        );
    }
}

#[test]
fn mock_counters_agree_with_each_other_on_every_model() {
    for arch in builtin::architectures() {
        let catalog = Catalogs::builtin().typical(arch).unwrap();
        let mut simulation = Simulation::new(arch, Workload::seeded(7));
        let mut all = defined(if catalog.id("TCC_REQ").is_some() {
            "(TCC_HIT + TCC_MISS) / TCC_REQ"
        } else {
            "GRBM_COUNT / GRBM_COUNT"
        });
        all.selection.sets = ["overview", "flops", "memory", "lds", "roofline"].map(Into::into).into();
        let (_, received) = simulation.subscribe(&all, SECOND).unwrap();
        simulation.run_for(12 * SECOND);
        let samples = samples(&received);
        assert!(samples.len() >= 11);
        for value in samples.iter().flat_map(|sample| sample.values.iter()) {
            let range = match (value.label.name.as_str(), value.label.unit.as_str()) {
                ("mine", _) => 0.999_999..=1.000_001,
                (_, "%") => 0.0..=100.0,
                _ => 0.0..=f64::MAX,
            };
            let is_withheld = value.outcome.gap().is_some_and(|gap| {
                ["https://github.com/ROCm/", "upper bound"].iter().any(|cause| gap.detail.contains(cause))
            });
            assert!(
                is_withheld || value.outcome.number().is_some_and(|number| range.contains(&number)),
                "{arch}: {value:?}"
            );
        }
    }
}

#[test]
fn windows_are_short_where_registers_have_32_bits() {
    let window = |model| {
        let mut simulation = Simulation::new(model, Workload::seeded(1));
        simulation.subscribe(&wanted(&["SQ_BUSY_CYCLES"], &[]), 10 * SECOND).unwrap();
        simulation.engine.health().gpus[0].window
    };
    assert_eq!(["rx7900xtx", "rx9070xt", "mi300x"].map(window), [20, 20, 100].map(Duration::from_millis));
}

#[test]
fn every_counter_of_every_architecture_can_be_sampled_or_says_why_not() {
    let library = Library::new(Install::new("no-rocm"), &[]).unwrap();
    for arch in builtin::architectures() {
        let catalog = Catalogs::builtin().typical(arch).unwrap();
        let usable = catalog.counters.iter().filter(|counter| !counter.uses().is_empty());
        let all = WatchSpec { counters: usable.map(|counter| counter.name().into()).collect(), ..WatchSpec::default() };
        let watches = all.compile(&[Agent::typical(catalog, 0)], &library).unwrap();
        for (name, reason) in watches[0].1.unsupported() {
            assert!(
                ["more registers", "https://github.com/ROCm/"].iter().any(|known| reason.contains(known)),
                "{arch} {name}: {reason}"
            );
        }
    }
}

#[test]
fn metrics_that_multiply_or_deepen_at_every_level_are_refused() {
    let agents = [Agent::typical(Catalogs::builtin().typical("gfx942").unwrap(), 0)];
    for pattern in ["X + X + X + X".into(), format!("{}X{}", "(1 + ".repeat(70), ")".repeat(70))] {
        let formula = |n: usize| if n == 0 { "SQ_WAVES".into() } else { pattern.replace('X', &format!("m{}", n - 1)) };
        let level = |n| Metric {
            id: format!("m{n}"),
            fields: vec![Field::new("Value", formula(n))],
            is_part: n < 15,
            ..Metric::default()
        };
        let wanted = WatchSpec { definitions: (0..16).map(level).collect(), ..WatchSpec::default() };
        let refused = wanted.compile(&agents, &Library::new(Install::new("no-rocm"), &[]).unwrap()).unwrap_err();
        assert!(
            refused.to_string().contains("m15: the formulas that it refers to have more than 10000 terms"),
            "{refused}"
        );
    }
}

#[test]
fn free_registers_repeat_what_most_values_read_and_add_no_pass() {
    let mut simulation = Simulation::new("mi300x", Workload(vec![phase(1000, 0.8)]));
    // The L2 counters take two passes. Each pass has room for all of SQ's, and one has room for one more of L2's.
    let of_l2 = ["TCC_HIT", "TCC_MISS", "TCC_READ", "TCC_WRITE", "TCC_ATOMIC", "TCC_BUSY", "TCC_REQ"];
    let repeated = |simulation: &mut Simulation, more: &[&str]| {
        let (id, received) =
            simulation.subscribe(&wanted(&[&of_l2[..], &["SQ_WAVES"], more].concat(), &[]), SECOND).unwrap();
        simulation.run_for(3 * SECOND);
        assert_eq!(simulation.engine.health().gpus[0].passes, 2);
        simulation.engine.unsubscribe(id, false);
        let (_, sample) = received.lock().unwrap().pop().unwrap();
        let in_both = sample.values.iter().filter(|value| value.outcome.coverage > 0.9);
        Vec::from_iter(in_both.map(|value| value.label.name.clone()))
    };
    assert_eq!(repeated(&mut simulation, &[]), ["TCC_HIT", "SQ_WAVES"]);
    assert_eq!(repeated(&mut simulation, &["TCC_READ_sum"]), ["TCC_READ", "SQ_WAVES", "TCC_READ_sum"]);
}
