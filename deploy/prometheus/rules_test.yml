# Samples are a minute apart. Most cases list all that is firing, so they also show that nothing else is.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: the first letters of a new origin are counted, once
    interval: 1m
    input_series:
      - {series: 'coroner_ready{job="c",instance="a"}', values: 1x30}
      - {series: 'coroner_letters_total{job="c",instance="a",source="s",dlq="d",origin="orders",reason="rejected"}', values: _x10 500x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: CoronerArrivalRateHigh}
      - eval_time: 10m
        alertname: CoronerArrivalRateHigh
        exp_alerts:
          - exp_labels: {job: c, source: s, origin: orders, severity: warning}
            exp_annotations:
              summary: 500 letters from orders in 5 minutes, over five times the usual
              description: Run `coroner groups --since 1h`.
      - {eval_time: 10m, alertname: CoronerReasonShift}
      - {eval_time: 16m, alertname: CoronerArrivalRateHigh}

  - name: a new process is counted from zero, and one that was only not scraped is not
    interval: 1m
    input_series:
      - {series: 'coroner_ready{job="c",instance="new"}', values: _x20 1x10}
      - {series: 'process_start_time_seconds{job="c",instance="new"}', values: _x20 1170x10}
      - {series: 'coroner_letters_total{job="c",instance="new",source="s",origin="orders",reason="maxlen"}', values: _x20 70x10}
      - {series: 'coroner_ready{job="c",instance="old"}', values: _x20 1x10}
      - {series: 'process_start_time_seconds{job="c",instance="old"}', values: _x20 0x10}
      - {series: 'coroner_letters_total{job="c",instance="old",source="s",origin="orders",reason="maxlen"}', values: _x20 90000x10}
    promql_expr_test:
      - expr: sum(origin_reason:coroner_letters:increase5m)
        eval_time: 22m
        exp_samples: [{labels: '{}', value: 70}]

  - name: a steady flow is usual, until it leaps or its reason changes
    interval: 1m
    input_series:
      - {series: 'coroner_ready{job="c"}', values: 1x520}
      - {series: 'coroner_letters_total{job="c",source="s",origin="steady",reason="expired"}', values: 0+30x520}
      - {series: 'coroner_letters_total{job="c",source="s",origin="leaps",reason="expired"}', values: 0+30x500 15500+500x19}
      - {series: 'coroner_letters_total{job="c",source="s",origin="shifts",reason="expired"}', values: 0+30x500 15000x19}
      - {series: 'coroner_letters_total{job="c",source="s",origin="shifts",reason="rejected"}', values: _x501 10+10x19}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 500m}
      - expr: ALERTS
        eval_time: 510m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CoronerArrivalRateHigh",alertstate="firing",severity="warning",job="c",source="s",origin="leaps"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerReasonShift",alertstate="firing",severity="warning",job="c",source="s",origin="shifts",reason="rejected"}'}

  - name: an installation that was never scraped is down
    interval: 1m
    promql_expr_test:
      - expr: ALERTS
        eval_time: 3m
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="CoronerDown",alertstate="firing",severity="critical"}'}]

  - name: an installation is down or stalled only if all its replicas are
    interval: 1m
    input_series:
      - {series: 'coroner_ready{job="gone",instance="a"}', values: 1x4 stale}
      - {series: 'coroner_ready{job="fine",instance="a"}', values: 1x4 stale}
      - {series: 'coroner_ready{job="fine",instance="b"}', values: 1x20}
      - {series: 'coroner_ready{job="fine",instance="c"}', values: 0x20}
      - {series: 'coroner_ready{job="stalled",instance="a"}', values: 1x4 0x20}
      - {series: 'coroner_dlq_status{job="stalled",instance="a",source="s",dlq="d",status="draining"}', values: 1x4 0x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 7m}
      - expr: ALERTS
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CoronerDown",alertstate="firing",severity="critical",job="gone"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerStalled",alertstate="firing",severity="critical",job="stalled"}'}

  - name: each DLQ in trouble has one alert
    interval: 1m
    input_series:
      - {series: 'coroner_ready{job="c"}', values: 1x70}
      - {series: 'coroner_dlq_status{job="c",instance="a",dlq="fine",status="draining"}', values: 1x70}
      - {series: 'coroner_dlq_status{job="c",instance="b",dlq="fine",status="draining"}', values: 0x70}
      - {series: 'coroner_dlq_status{job="c",dlq="missing",status="draining"}', values: 0x70}
      - {series: 'coroner_dlq_status{job="c",dlq="missing",status="failing"}', values: 1x70}
      - {series: 'coroner_dlq_status{job="c",dlq="held",status="draining"}', values: 0x70}
      - {series: 'coroner_dlq_status{job="c",dlq="held",status="held"}', values: 1x70}
      - {series: 'coroner_dlq_status{job="c",dlq="paused",status="draining"}', values: 0x70}
      - {series: 'coroner_dlq_status{job="c",dlq="paused",status="paused"}', values: 1x70}
      - {series: 'coroner_dlq_depth{job="c",dlq="deep"}', values: 5000x70}
      - {series: 'coroner_dlq_depth{job="c",dlq="burst"}', values: 0x55 400000x14}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="CoronerDLQPaused",alertstate="firing"}', eval_time: 59m}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 65m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CoronerDLQNotDrained",alertstate="firing",severity="critical",job="c",dlq="missing"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerDLQHeld",alertstate="firing",severity="critical",job="c",dlq="held"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerDLQPaused",alertstate="firing",severity="warning",job="c",dlq="paused"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerDLQDeep",alertstate="firing",severity="warning",job="c",dlq="deep"}'}

  - name: handlers that fail or are late, but not one that gets through on a retry
    interval: 1m
    input_series:
      - {series: 'coroner_ready{job="c"}', values: 1x20}
      - {series: 'coroner_webhook_posts_total{job="c",webhook="down",result="failed"}', values: 0+1x20}
      - {series: 'coroner_webhook_posts_total{job="c",webhook="down",result="delivered"}', values: 7x20}
      - {series: 'coroner_webhook_posts_total{job="c",webhook="flaky",result="failed"}', values: 0+1x20}
      - {series: 'coroner_webhook_posts_total{job="c",webhook="flaky",result="delivered"}', values: 0+1x20}
      - {series: 'coroner_webhook_posts_total{job="c",webhook="picky",result="refused"}', values: 0x9 1x10}
      - {series: 'coroner_webhook_posts_total{job="c",webhook="picky",result="delivered"}', values: 0+1x20}
      - {series: 'coroner_republishes_total{job="c",source="bad",outcome="failed"}', values: 0x9 1x10}
      - {series: 'coroner_republishes_total{job="c",source="good",outcome="confirmed"}', values: 0+9x20}
      - {series: 'coroner_overdue_seconds{job="c",kind="republish"}', values: 600+60x20}
      - {series: 'coroner_overdue_seconds{job="c",kind="alert"}', values: 30x20}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CoronerWebhookFailing",alertstate="firing",severity="warning",job="c",webhook="down"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerWebhookFailing",alertstate="firing",severity="warning",job="c",webhook="picky"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerRepublishFailing",alertstate="firing",severity="warning",job="c",source="bad"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerWorkOverdue",alertstate="firing",severity="warning",job="c",kind="republish"}'}

  - name: what every replica reads from the database is not added up
    interval: 1m
    input_series:
      - {series: 'coroner_ready{job="c"}', values: 1x40}
      - {series: 'coroner_store_bytes{job="c",instance="a"}', values: 600x19 950x20}
      - {series: 'coroner_store_bytes{job="c",instance="b"}', values: 600x19 950x20}
      - {series: 'coroner_store_budget_bytes{job="c",instance="a"}', values: 1000x40}
      - {series: 'coroner_store_bytes{job="no-budget"}', values: 1e12x40}
      - {series: 'coroner_oldest_open_letter_age_seconds{job="c",instance="a"}', values: 258000+60x40}
      - {series: 'coroner_oldest_open_letter_age_seconds{job="c",instance="b"}', values: 258000+60x40}
      - {series: 'coroner_config_reload_failed{job="c",instance="a"}', values: 0x40}
      - {series: 'coroner_config_reload_failed{job="c",instance="b"}', values: 0x19 1x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 19m}
      - expr: ALERTS
        eval_time: 40m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CoronerStoreNearBudget",alertstate="firing",severity="warning",job="c"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerOpenLettersOld",alertstate="firing",severity="info",job="c"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerConfigRefused",alertstate="firing",severity="warning",job="c",instance="b"}'}

  - name: a broker that loses letters or cannot be examined, but not one with hints
    interval: 1m
    input_series:
      - {series: 'coroner_ready{job="c"}', values: 1x20}
      - {series: 'coroner_doctor_findings{job="c",source="lossy",severity="loss"}', values: 2x20}
      - {series: 'coroner_doctor_findings{job="c",source="fine",severity="loss"}', values: 0x20}
      - {series: 'coroner_doctor_findings{job="c",source="fine",severity="hint"}', values: 9x20}
      - {series: 'coroner_management_up{job="c",instance="a",source="fine"}', values: 1x20}
      - {series: 'coroner_management_up{job="c",instance="b",source="fine"}', values: 0x20}
      - {series: 'coroner_management_up{job="c",instance="a",source="down"}', values: 0x20}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CoronerBrokerLosesLetters",alertstate="firing",severity="warning",job="c",source="lossy"}'}
          - {value: 1, labels: 'ALERTS{alertname="CoronerManagementDown",alertstate="firing",severity="warning",job="c",source="down"}'}
