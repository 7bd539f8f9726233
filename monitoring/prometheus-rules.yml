# Alerts on the watchdog's own health. They expect its scrape job to be called gpu-watchdog.
# Idle GPUs have no rule here: the watchdog's own judgement reaches Alertmanager through [[alertmanager]].
groups:
  - name: gpu-watchdog
    rules:
      - alert: GpuWatchdogDown
        expr: up{job="gpu-watchdog"} == 0 or absent(up{job="gpu-watchdog"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: gpu-watchdog cannot be scraped, so idle GPUs may go unreported.
          description: Run `gpu-watchdog health` on its host, and check `listen` and the scrape job's name.

      - alert: GpuWatchdogUnhealthy
        expr: gpu_watchdog_healthy == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: gpu-watchdog on {{ $labels.instance }} has stopped sweeping, sending or saving.
          description: Its /healthz says which, and why.

      - alert: GpuWatchdogRestarting
        expr: changes(process_start_time_seconds{job="gpu-watchdog"}[30m]) >= 3
        labels:
          severity: warning
        annotations:
          summary: gpu-watchdog on {{ $labels.instance }} has restarted {{ $value }} times in 30 minutes.
          description: Read its log, and look for kills for memory in the kernel's.

      - alert: GpuWatchdogLaneBlind
        expr: gpu_watchdog_lane_up == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: gpu-watchdog has not had a whole listing of {{ $labels.lane }} {{ $labels.name }} for 30 minutes.
          description: New workloads there go unnoticed. `gpu-watchdog status` shows the error.

      - alert: GpuWatchdogMostlyBlind
        expr: |
          sum without (owner) (rate(gpu_watchdog_unobserved_gpu_seconds_total[15m]))
            / sum without (owner) (rate(gpu_watchdog_held_gpu_seconds_total[15m])) > 0.5
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: gpu-watchdog cannot read {{ $value | humanizePercentage }} of the GPUs on {{ $labels.lane }}.
          description: They may be idle without an alert. `gpu-watchdog status` says why for each workload.

      - alert: GpuWatchdogAlertsUndelivered
        expr: gpu_watchdog_outbox_messages > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: gpu-watchdog on {{ $labels.instance }} has had alerts waiting for 30 minutes.
          description: They are stored, and will be sent. `gpu-watchdog alerts` shows which destination refuses them.

      - alert: GpuWatchdogSweepsSlow
        expr: gpu_watchdog_sweep_duration_seconds > gpu_watchdog_sweep_interval_seconds
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The sweeps of gpu-watchdog on {{ $labels.instance }} take longer than sample_every.
          description: Some workloads are sampled less often than asked. Look for hosts that hang, or raise sample_every.

      - alert: GpuWatchdogLogDropped
        expr: increase(gpu_watchdog_log_lines_dropped_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: gpu-watchdog on {{ $labels.instance }} is dropping lines of its log.
          description: Nothing reads its standard error in time. Alerts are still stored and sent.
