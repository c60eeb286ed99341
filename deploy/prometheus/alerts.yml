# These need recording.yml, and a scrape job called rocpmc.
groups:
  - name: rocpmc-alerts
    rules:
      - alert: RocpmcDown
        expr: up{job="rocpmc"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Cannot scrape {{ $labels.instance }}; see systemctl status rocpmc"

      - alert: RocpmcWorkerFailing
        expr: increase(rocpmc_worker_failures_total[15m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "rocprofiler-sdk keeps failing on {{ $labels.instance }}; see rocpmc status"

      # A GPU that is lent to a profiler is no fault.
      - alert: RocpmcGpuNotSampled
        expr: rocpmc_gpu_sampled == 0 unless rocpmc_gpu_held == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} is not being sampled; see rocpmc status"

      - alert: RocpmcLongHold
        expr: rocpmc_oldest_hold_seconds > 4 * 3600
        labels: { severity: warning }
        annotations:
          summary: "A hold on {{ $labels.instance }} is over four hours old; see rocpmc status"

      - alert: RocpmcValuesWithheld
        expr: rocpmc_gpu_doubts > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.instance }} would give wrong values; see rocpmc doctor"

      - alert: RocpmcProblems
        expr: rocpmc_problems > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The state directory or the monitor of {{ $labels.instance }} has a fault; see rocpmc status"

      # Three quarters of the unit's MemoryMax. Eight cards take 3.6 GiB, whole or as 64 partitions.
      - alert: RocpmcMemoryHigh
        expr: sum without (process) (rocpmc_resident_memory_bytes) > 6 * 2 ^ 30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "rocpmc on {{ $labels.instance }} is near its memory cap"

      - alert: RocpmcJobIdle
        expr: |
          count by (job, job_id, owner, user, account, namespace) (
            instance_gpu:rocpmc_job:info and on (job, instance, gpu) instance_gpu:rocpmc_busy:ratio_rate5m < 0.05
          )
        for: 30m
        labels: { severity: info }
        annotations:
          summary: >-
            Job {{ $labels.job_id }} of {{ or $labels.user $labels.owner $labels.namespace }}
            leaves {{ $value }} of its GPUs idle

      - alert: RocpmcJobHung
        expr: |
          count by (job, job_id, owner, user, account, namespace) (
            instance_gpu:rocpmc_job:info and on (job, instance, gpu) instance_gpu:rocpmc_hung:info
          )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Job {{ $labels.job_id }} of {{ or $labels.user $labels.owner $labels.namespace }}
            keeps {{ $value }} of its GPUs busy with no arithmetic and no memory traffic

      # The power limit alone takes about a third off the clock, and a GPU with little work lowers it by itself.
      - alert: RocpmcGpuThrottled
        expr: |
          rate(rocpmc_events_total{name="busy_cycles"}[5m])
            / ignoring (name) rate(rocpmc_events_total{name="busy_seconds"}[5m])
            / rocpmc_gpu_top_clock_hertz < 0.5
          and instance_gpu:rocpmc_busy:ratio_rate5m > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            GPU {{ $labels.gpu }} of {{ $labels.instance }} works at {{ $value | humanizePercentage }}
            of its top clock; check its cooling and its power limit
