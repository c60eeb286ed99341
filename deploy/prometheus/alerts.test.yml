# Host a has every fault. Host b has what looks like each, and must stay quiet.
rule_files: [recording.yml, alerts.yml]
group_eval_order: [rocpmc-recording, rocpmc-alerts]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="rocpmc", instance="a"}', values: 0x40 }
      - { series: 'up{job="rocpmc", instance="b"}', values: 1x32 0x2 1x5 }
      - { series: 'up{job="node", instance="b"}', values: 0x40 }
      - { series: 'rocpmc_worker_failures_total{instance="a"}', values: 0+1x40 }
      - { series: 'rocpmc_worker_failures_total{instance="b"}', values: 9x30 10x10 }
      - { series: 'rocpmc_gpu_sampled{instance="a", gpu="0"}', values: 0x40 }
      - { series: 'rocpmc_gpu_held{instance="a", gpu="0"}', values: 0x40 }
      - { series: 'rocpmc_gpu_sampled{instance="b", gpu="0"}', values: 0x40 }
      - { series: 'rocpmc_gpu_held{instance="b", gpu="0"}', values: 1x40 }
      - { series: 'rocpmc_gpu_doubts{instance="a", gpu="1"}', values: 1x40 }
      - { series: 'rocpmc_gpu_doubts{instance="b", gpu="1"}', values: 0x30 1x10 }
      - { series: 'rocpmc_oldest_hold_seconds{instance="a"}', values: 14000+60x40 }
      - { series: 'rocpmc_oldest_hold_seconds{instance="b"}', values: 0+60x40 }
      - { series: 'rocpmc_problems{instance="a"}', values: 2x40 }
      - { series: 'rocpmc_problems{instance="b"}', values: 0x32 1x8 }
      - { series: 'rocpmc_resident_memory_bytes{instance="a", process="daemon"}', values: 900000000x40 }
      - { series: 'rocpmc_resident_memory_bytes{instance="a", process="worker"}', values: 6000000000x40 }
      - { series: 'rocpmc_resident_memory_bytes{instance="b", process="worker"}', values: 4900000000x40 }
      - { series: 'rocpmc_job_info{instance="a", gpu="2", job_id="7", owner="1000", shared="false"}', values: 1x40 }
      - { series: 'rocpmc_events_total{instance="a", gpu="2", name="busy_seconds"}', values: 0x40 }
      - { series: 'rocpmc_sampled_seconds_total{instance="a", gpu="2", name="busy_seconds"}', values: 0+60x40 }
      # One minute of work in the half hour.
      - { series: 'rocpmc_job_info{instance="b", gpu="2", job_id="8", owner="1000", shared="false"}', values: 1x40 }
      - { series: 'rocpmc_events_total{instance="b", gpu="2", name="busy_seconds"}', values: 0x20 60x20 }
      - { series: 'rocpmc_sampled_seconds_total{instance="b", gpu="2", name="busy_seconds"}', values: 0+60x40 }
      - { series: 'rocpmc_job_info{instance="b", gpu="0", job_id="9", owner="1000", shared="false"}', values: 1x40 }
      - { series: 'rocpmc_job_info{instance="a", gpu="3", job_id="ml_pod", namespace="ml", shared="false"}', values: 1x40 }
      - { series: 'rocpmc_events_total{instance="a", gpu="3", name="busy_seconds"}', values: 0+60x40 }
      - { series: 'rocpmc_sampled_seconds_total{instance="a", gpu="3", name="busy_seconds"}', values: 0+60x40 }
      - { series: 'rocpmc_events_total{instance="a", gpu="3", name="busy_cycles"}', values: 0+30000x40 }
      - { series: 'rocpmc_gpu_top_clock_hertz{instance="a", gpu="3"}', values: 2000x40 }
      - { series: 'rocpmc_utilised_seconds_total{instance="a", gpu="3", name="flop_peak_share"}', values: 0x40 }
      - { series: 'rocpmc_sampled_seconds_total{instance="a", gpu="3", name="flop_peak_share"}', values: 0+60x40 }
      - { series: 'rocpmc_utilised_seconds_total{instance="a", gpu="3", name="hbm_peak_share"}', values: 0x40 }
      - { series: 'rocpmc_sampled_seconds_total{instance="a", gpu="3", name="hbm_peak_share"}', values: 0+60x40 }
      # Ten minutes with no FLOPs, and as many at a low clock.
      - { series: 'rocpmc_job_info{instance="b", gpu="3", job_id="10", owner="1000", shared="false"}', values: 1x40 }
      - { series: 'rocpmc_events_total{instance="b", gpu="3", name="busy_seconds"}', values: 0+60x40 }
      - { series: 'rocpmc_sampled_seconds_total{instance="b", gpu="3", name="busy_seconds"}', values: 0+60x40 }
      - { series: 'rocpmc_events_total{instance="b", gpu="3", name="busy_cycles"}', values: 0+120000x25 3030000+30000x15 }
      - { series: 'rocpmc_gpu_top_clock_hertz{instance="b", gpu="3"}', values: 2000x40 }
      - { series: 'rocpmc_utilised_seconds_total{instance="b", gpu="3", name="flop_peak_share"}', values: 0+6x25 150x15 }
      - { series: 'rocpmc_sampled_seconds_total{instance="b", gpu="3", name="flop_peak_share"}', values: 0+60x40 }
      - { series: 'rocpmc_utilised_seconds_total{instance="b", gpu="3", name="hbm_peak_share"}', values: 0x40 }
      - { series: 'rocpmc_sampled_seconds_total{instance="b", gpu="3", name="hbm_peak_share"}', values: 0+60x40 }
    alert_rule_test:
      - alertname: RocpmcDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: rocpmc, instance: a }
            exp_annotations: { summary: Cannot scrape a; see systemctl status rocpmc }
      - alertname: RocpmcLongHold
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: A hold on a is over four hours old; see rocpmc status }
      - alertname: RocpmcWorkerFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: rocprofiler-sdk keeps failing on a; see rocpmc status }
      - alertname: RocpmcGpuNotSampled
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, gpu: "0" }
            exp_annotations: { summary: GPU 0 of a is not being sampled; see rocpmc status }
      - alertname: RocpmcValuesWithheld
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, gpu: "1" }
            exp_annotations: { summary: GPU 1 of a would give wrong values; see rocpmc doctor }
      - alertname: RocpmcProblems
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: The state directory or the monitor of a has a fault; see rocpmc status }
      - alertname: RocpmcMemoryHigh
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: rocpmc on a is near its memory cap }
      - alertname: RocpmcJobIdle
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: info, job_id: "7", owner: "1000" }
            exp_annotations: { summary: Job 7 of 1000 leaves 1 of its GPUs idle }
      - alertname: RocpmcJobHung
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job_id: ml_pod, namespace: ml }
            exp_annotations:
              summary: Job ml_pod of ml keeps 1 of its GPUs busy with no arithmetic and no memory traffic
      - alertname: RocpmcGpuThrottled
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, gpu: "3" }
            exp_annotations:
              summary: GPU 3 of a works at 25% of its top clock; check its cooling and its power limit
