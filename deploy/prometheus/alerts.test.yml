# Run by `make lint`. Each case has an account that must fire and one that must not.
rule_files: [alerts.yml]
tests:
  - name: a late message fires once however many coordinators report it, unless its account is paused
    interval: 1m
    input_series:
      - {series: 'ritmo_oldest_wait_seconds{account="late", instance="a"}', values: 0+60x30}
      - {series: 'ritmo_oldest_wait_seconds{account="late", instance="b"}', values: 0+60x30}
      - {series: 'ritmo_oldest_wait_seconds{account="prompt", instance="a"}', values: 20x30}
      - {series: 'ritmo_oldest_wait_seconds{account="paused", instance="a"}', values: 0+60x30}
      - {series: 'ritmo_paused{account="late", instance="a"}', values: 0x30}
      - {series: 'ritmo_paused{account="paused", instance="a"}', values: 1x30}
    alert_rule_test:
      - {alertname: RitmoMessagesLate, eval_time: 20m}
      - alertname: RitmoMessagesLate
        eval_time: 25m
        exp_alerts:
          - exp_labels: {account: late, severity: warning}
            exp_annotations:
              summary: A message of late has waited 25m 0s
              description: "`ritmo status` gives the cause and the time to drain."

  - name: a halt fires unless it mends itself at once
    interval: 1m
    input_series:
      - {series: 'ritmo_halted{account="revoked"}', values: 0 1 1 1 1}
      - {series: 'ritmo_halted{account="blip"}', values: 0 0 0 1 0}
    alert_rule_test:
      - alertname: RitmoAccountHalted
        eval_time: 3m
        exp_alerts:
          - exp_labels: {account: revoked, severity: critical}
            exp_annotations:
              summary: revoked is halted and sends nothing
              description: "`ritmo status` gives the reason. Its jobs are kept, and it resumes once that is mended."

  - name: unknown jobs fire until a person has dealt with them
    interval: 1m
    input_series:
      - {series: 'ritmo_jobs{account="shop", state="unknown", instance="a"}', values: 3 3 3 3 0}
      - {series: 'ritmo_jobs{account="shop", state="unknown", instance="b"}', values: 3 3 3 3 0}
      - {series: 'ritmo_jobs{account="other", state="failed", instance="a"}', values: 9x4}
    alert_rule_test:
      - alertname: RitmoUnknownJobs
        eval_time: 3m
        exp_alerts:
          - exp_labels: {account: shop, severity: warning}
            exp_annotations:
              summary: 3 messages of shop may or may not have been delivered
              description: "See `ritmo jobs list --state unknown`, then retry or cancel each."
      - {alertname: RitmoUnknownJobs, eval_time: 4m}

  - name: one 429 in ten fires and one in a hundred does not, and unused permits are no requests
    interval: 1m
    input_series:
      - {series: 'ritmo_reports_total{provider="zapster", answer="ok"}', values: 0+90x30}
      - {series: 'ritmo_reports_total{provider="zapster", answer="throttled"}', values: 0+10x30}
      - {series: 'ritmo_reports_total{provider="zapster", answer="unused"}', values: 0+900x30}
      - {series: 'ritmo_reports_total{provider="wappfy", answer="ok"}', values: 0+99x30}
      - {series: 'ritmo_reports_total{provider="wappfy", answer="throttled"}', values: 0+1x30}
    alert_rule_test:
      - alertname: RitmoThrottled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {provider: zapster, severity: warning}
            exp_annotations:
              summary: zapster throttles 10% of requests
              description: Look for a program that spends the token without Ritmo, or a limit set too high.

  - name: no worker matters only with a backlog
    interval: 1m
    input_series:
      - {series: 'ritmo_workers{account="stranded"}', values: 0x5}
      - {series: 'ritmo_jobs{account="stranded", state="queued"}', values: 7x5}
      - {series: 'ritmo_workers{account="idle"}', values: 0x5}
      - {series: 'ritmo_jobs{account="idle", state="queued"}', values: 0x5}
      - {series: 'ritmo_workers{account="served"}', values: 2x5}
      - {series: 'ritmo_jobs{account="served", state="queued"}', values: 7x5}
    alert_rule_test:
      - alertname: RitmoNoWorker
        eval_time: 3m
        exp_alerts:
          - exp_labels: {account: stranded, severity: critical}
            exp_annotations:
              summary: stranded has queued messages and no worker
              description: See that workers run, reach a coordinator, and have this account in their config.

  - name: one ready coordinator is enough, and coordinators that vanish are not ready
    interval: 1m
    input_series:
      - {series: 'ritmo_ready{namespace="half", instance="a"}', values: 1x5}
      - {series: 'ritmo_ready{namespace="half", instance="b"}', values: 0x5}
      - {series: 'ritmo_ready{namespace="no-redis", instance="a"}', values: 1 0 0 0 0 0}
      - {series: 'ritmo_ready{namespace="gone", instance="a"}', values: 1 stale}
    alert_rule_test:
      - alertname: RitmoNotReady
        eval_time: 4m
        exp_alerts:
          - exp_labels: {namespace: no-redis, severity: critical}
            exp_annotations: &not-ready
              summary: No coordinator is ready, so nothing is sent
              description: See that coordinators run, and what `ritmo check` says about Redis.
          - exp_labels: {namespace: gone, severity: critical}
            exp_annotations: *not-ready
