# Prometheus alerting rules for Onceward. Change the thresholds to suit your work.
#
# Every process reports the same gauges, so they are combined with max. Counters are each process's
# own, and are added up. If one Prometheus watches several databases, add its job label to each "by".
groups:
  - name: onceward
    rules:
      - alert: OncewardCannotReadDatabase
        expr: onceward_database_read_failed == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot read the database."

      - alert: OncewardNoProcess
        expr: max(onceward_processes) == 0 or absent(onceward_processes)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "No worker or dispatcher is known to be running."

      - alert: OncewardJobsFailing
        expr: >-
          sum by (type) (rate(onceward_job_outcomes_total{outcome=~"retrying|failed"}[5m]))
          / sum by (type) (rate(onceward_job_outcomes_total{outcome=~"retrying|failed|completed"}[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Over 5% of the runs of {{ $labels.type }} fail. See onceward jobs errors."

      - alert: OncewardJobsWaiting
        expr: max by (type) (onceward_oldest_due_job_age_seconds) > 300 unless max by (type) (onceward_paused) == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "A due job of {{ $labels.type }} has waited over five minutes for a worker."

      - alert: OncewardOutboxLagging
        expr: max(onceward_outbox_lag_seconds) > 120
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "An event has been unsent for over two minutes. See onceward outbox list."

      - alert: OncewardFailedJobsKept
        expr: max by (type) (onceward_jobs{status="failed"}) > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} failed jobs of {{ $labels.type }} wait to be retried or cancelled."

      - alert: OncewardKeyConflicts
        expr: sum by (type) (increase(onceward_conflicts_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "A producer sent one key of {{ $labels.type }} with two payloads."

      - alert: OncewardLeftPaused
        expr: max by (type) (onceward_paused) == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.type }} has been paused for an hour."

      - alert: OncewardSlowCommits
        expr: histogram_quantile(0.99, sum by (le) (rate(onceward_commit_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "One commit in a hundred takes over a second."
