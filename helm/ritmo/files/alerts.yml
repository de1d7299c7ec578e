# Every coordinator reports the same per-account gauges, hence `max`. Outside Kubernetes there is
# no `namespace` label, and the rules work without it.
groups:
  - name: ritmo
    rules:
      - alert: RitmoMessagesLate
        # A long campaign waits by design: raise the threshold above the time that yours take.
        expr: |
          max by (namespace, account) (ritmo_oldest_wait_seconds) > 900
          unless max by (namespace, account) (ritmo_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message of {{ $labels.account }} has waited {{ $value | humanizeDuration }}"
          description: "`ritmo status` gives the cause and the time to drain."

      - alert: RitmoAccountHalted
        expr: max by (namespace, account) (ritmo_halted) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.account }} is halted and sends nothing"
          description: "`ritmo status` gives the reason. Its jobs are kept, and it resumes once that is mended."

      - alert: RitmoUnknownJobs
        expr: max by (namespace, account) (ritmo_jobs{state="unknown"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages of {{ $labels.account }} may or may not have been delivered"
          description: "See `ritmo jobs list --state unknown`, then retry or cancel each."

      - alert: RitmoThrottled
        expr: |
          sum by (namespace, provider) (rate(ritmo_reports_total{answer="throttled"}[10m]))
            / sum by (namespace, provider) (rate(ritmo_reports_total{answer!="unused"}[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} throttles {{ $value | humanizePercentage }} of requests"
          description: "Look for a program that spends the token without Ritmo, or a limit set too high."

      - alert: RitmoNoWorker
        expr: |
          max by (namespace, account) (ritmo_workers) == 0
          and max by (namespace, account) (ritmo_jobs{state="queued"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.account }} has queued messages and no worker"
          description: "See that workers run, reach a coordinator, and have this account in their config."

      - alert: RitmoNotReady
        # The second half catches coordinators that are gone, and with them every other metric.
        expr: |
          max by (namespace) (ritmo_ready) == 0
          or (max by (namespace) (max_over_time(ritmo_ready[1h])) unless max by (namespace) (ritmo_ready))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No coordinator is ready, so nothing is sent"
          description: "See that coordinators run, and what `ritmo check` says about Redis."
