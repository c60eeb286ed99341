rule_files: [recording.yml]
tests:
  - name: a rate ends when its GPU is held, and afterwards is that of the time that was sampled
    interval: 1m
    input_series:
      - { series: 'rocpmc_events_total{instance="a", gpu="0", name="busy_seconds"}', values: 0+15x6 stale _ _ 105 }
      - { series: 'rocpmc_sampled_seconds_total{instance="a", gpu="0", name="busy_seconds"}', values: 0+60x6 stale _ _ 420 }
    promql_expr_test:
      - expr: '{__name__=~".+:.+"}'
        eval_time: 7m
        exp_samples: []
      - expr: instance_gpu:rocpmc_busy:ratio_rate5m
        eval_time: 10m
        exp_samples:
          - { labels: 'instance_gpu:rocpmc_busy:ratio_rate5m{instance="a", gpu="0"}', value: 0.25 }

  - name: a job spans hosts, and gets neither a shared GPU nor the work of the job before it
    interval: 1m
    input_series:
      - { series: 'rocpmc_job_info{instance="a", gpu="0", job_id="7", user="ada", shared="false"}', values: 1x10 }
      - { series: 'rocpmc_job_info{instance="b", gpu="1", job_id="7", user="ada", shared="false"}', values: 1x10 }
      - { series: 'rocpmc_job_info{instance="a", gpu="1", job_id="7,8", user="ada,bob", shared="true"}', values: 1x10 }
      - { series: 'rocpmc_job_info{instance="b", gpu="0", job_id="9", user="bob", shared="false"}', values: _x8 1x2 }
      - { series: 'rocpmc_events_total{instance="a", gpu="0", name="busy_seconds"}', values: 0x10 }
      - { series: 'rocpmc_sampled_seconds_total{instance="a", gpu="0", name="busy_seconds"}', values: 0+60x10 }
      - { series: 'rocpmc_events_total{instance="b", gpu="1", name="busy_seconds"}', values: 0+45x10 }
      - { series: 'rocpmc_sampled_seconds_total{instance="b", gpu="1", name="busy_seconds"}', values: 0+60x10 }
      - { series: 'rocpmc_events_total{instance="a", gpu="1", name="busy_seconds"}', values: 0+60x10 }
      - { series: 'rocpmc_sampled_seconds_total{instance="a", gpu="1", name="busy_seconds"}', values: 0+60x10 }
      - { series: 'rocpmc_events_total{instance="b", gpu="0", name="busy_seconds"}', values: 0+60x10 }
      - { series: 'rocpmc_sampled_seconds_total{instance="b", gpu="0", name="busy_seconds"}', values: 0+60x10 }
      - { series: 'rocpmc_utilised_seconds_total{instance="a", gpu="0", name="mfma_utilisation"}', values: 0x10 }
      - { series: 'rocpmc_sampled_seconds_total{instance="a", gpu="0", name="mfma_utilisation"}', values: 0+60x10 }
      - { series: 'rocpmc_utilised_seconds_total{instance="b", gpu="1", name="mfma_utilisation"}', values: 0+30x10 }
      - { series: 'rocpmc_sampled_seconds_total{instance="b", gpu="1", name="mfma_utilisation"}', values: 0+60x10 }
    promql_expr_test:
      - expr: '{__name__=~"job_id.*:.+"}'
        eval_time: 10m
        exp_samples:
          - { labels: 'job_id:rocpmc_wasted_gpus:sum{job_id="7", user="ada"}', value: 1.25 }
          - { labels: 'job_id_name:rocpmc_ratio:avg{job_id="7", user="ada", name="gpu_busy"}', value: 0.375 }
          - { labels: 'job_id_name:rocpmc_ratio:avg{job_id="7", user="ada", name="mfma_utilisation"}', value: 0.25 }
