# For a monitor that samples its default set. None of these has a value for a GPU that is held or failing.
#
# All come from totals, which miss nothing between scrapes, unlike the gauges of the last interval. A total stands still
# while its GPU is held or the monitor rests, so its rate is divided by that of the time that was sampled.
groups:
  - name: rocpmc-recording
    rules:
      - record: instance_gpu:rocpmc_busy:ratio_rate5m
        expr: |
          sum without (name) (
            rate(rocpmc_events_total{name="busy_seconds"}[5m])
              / (rate(rocpmc_sampled_seconds_total{name="busy_seconds"}[5m]) > 0)
              and rocpmc_events_total{name="busy_seconds"}
          )

      # A hung GPU is busy, but does no FLOPs. Copies and integer work do none either, so those must be absent too.
      - record: instance_gpu:rocpmc_hung:info
        expr: |
          group without (name) (
            rate(rocpmc_utilised_seconds_total{name="flop_peak_share"}[5m])
              < 0.0001 * rate(rocpmc_sampled_seconds_total{name="flop_peak_share"}[5m])
          )
          and ignoring (name) (
            rate(rocpmc_utilised_seconds_total{name="hbm_peak_share"}[5m])
              < 0.01 * rate(rocpmc_sampled_seconds_total{name="hbm_peak_share"}[5m])
          )
          and instance_gpu:rocpmc_busy:ratio_rate5m > 0.9
          unless ignoring (name) (
            rate(rocpmc_utilised_seconds_total{name=~"valu_utilisation|mfma_utilisation"}[5m])
              > 0.25 * rate(rocpmc_sampled_seconds_total{name=~"valu_utilisation|mfma_utilisation"}[5m])
          )

      # A job must have had a GPU to itself for all of a rate's five minutes, or it would get another job's work.
      - record: instance_gpu:rocpmc_job:info
        expr: |
          group by (job, instance, gpu, job_id, owner, user, account, namespace) (
            rocpmc_job_info{shared="false"}
              and on (job, instance, gpu, job_id) rocpmc_job_info{shared="false"} offset 5m
          )

      # How many of a job's GPUs are wasted: all of a hung one, and the idle share of any other.
      - record: job_id:rocpmc_wasted_gpus:sum
        expr: |
          sum by (job, job_id, owner, user, account, namespace, mock) (
            (instance_gpu:rocpmc_hung:info or clamp_min(1 - instance_gpu:rocpmc_busy:ratio_rate5m, 0))
              * on (job, instance, gpu) group_left (job_id, owner, user, account, namespace)
            instance_gpu:rocpmc_job:info
          )

      # Shares of all the time and all the job's GPUs, so that idle ones lower them.
      - record: job_id_name:rocpmc_ratio:avg
        expr: |
          avg by (job, job_id, owner, user, account, namespace, name, mock) (
            (
              label_replace(instance_gpu:rocpmc_busy:ratio_rate5m, "name", "gpu_busy", "", "")
              or
              rate(rocpmc_utilised_seconds_total{name=~"mfma_utilisation|flop_peak_share|hbm_peak_share"}[5m])
                / (rate(rocpmc_sampled_seconds_total{name=~"mfma_utilisation|flop_peak_share|hbm_peak_share"}[5m]) > 0)
                and rocpmc_utilised_seconds_total
            )
              * on (job, instance, gpu) group_left (job_id, owner, user, account, namespace)
            instance_gpu:rocpmc_job:info
          )
