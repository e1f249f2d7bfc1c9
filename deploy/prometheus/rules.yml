# Every rule keeps the label job, so give each installation a job of its own.
groups:
  - name: coroner-letters
    # usual5m counts on 1,440 evaluations a day.
    interval: 1m
    rules:
      # An origin's series first appears with letters already in it, which increase() would miss. So take
      # the whole value if the process is new, or if it was scraped before and did not have the series.
      - record: origin_reason:coroner_letters:increase5m
        expr: |
          sum by (job, source, origin, reason) (
            coroner_letters_total and on (job, instance) time() - process_start_time_seconds < 300
            or
            (coroner_letters_total unless coroner_letters_total offset 5m) and on (job, instance) coroner_ready offset 5m
            or
            increase(coroner_letters_total[5m])
          )

      # The mean over the day that ended an hour ago. Time without the series counts as zero.
      - record: origin_reason:coroner_letters:usual5m
        expr: sum_over_time(origin_reason:coroner_letters:increase5m[1d] offset 1h) / 1440

      - alert: CoronerArrivalRateHigh
        expr: |
          sum by (job, source, origin) (origin_reason:coroner_letters:increase5m) >= 100
          unless
          sum by (job, source, origin) (origin_reason:coroner_letters:increase5m)
            <= 5 * sum by (job, source, origin) (origin_reason:coroner_letters:usual5m)
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanize }} letters from {{ or $labels.origin "no known origin" }} in 5 minutes, over five times the usual'
          description: Run `coroner groups --since 1h`.

      - alert: CoronerReasonShift
        expr: |
          origin_reason:coroner_letters:increase5m >= 20
          and
          origin_reason:coroner_letters:increase5m
            > on (job, source, origin) group_left 0.5 * sum by (job, source, origin) (origin_reason:coroner_letters:increase5m)
          and on (job, source, origin)
          sum by (job, source, origin) (origin_reason:coroner_letters:usual5m) > 0
          unless
          origin_reason:coroner_letters:usual5m
            >= on (job, source, origin) group_left 0.1 * sum by (job, source, origin) (origin_reason:coroner_letters:usual5m)
        labels: {severity: warning}
        annotations:
          summary: Most letters from {{ $labels.origin }} are now {{ $labels.reason }}, which was rare there
          description: Something new is failing. Run `coroner groups --since 1h`.

      - alert: CoronerOpenLettersOld
        expr: max by (job, owner) (coroner_oldest_open_letter_age_seconds) > 3 * 86400
        labels: {severity: info}
        annotations:
          summary: A letter of {{ or $labels.owner "no owner" }} has been open for {{ $value | humanizeDuration }}
          description: Run `coroner groups`, and replay or archive what is open.

  - name: coroner-service
    interval: 1m
    rules:
      - alert: CoronerDown
        expr: |
          (group by (job) (max_over_time(coroner_ready[1d])) unless group by (job) (coroner_ready))
          or on () absent(coroner_ready)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of Coroner answers
          description: Dead letters wait in their DLQs, under those queues' own limits, and no alert is sent about them.

      - alert: CoronerStalled
        expr: max by (job) (coroner_ready) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Coroner cannot write to its database, or can reach no broker
          description: /readyz and the log say why. A restart does not help.

      - alert: CoronerDLQNotDrained
        expr: |
          max by (job, source, dlq) (coroner_dlq_status{status=~"draining|paused|held"}) == 0
          unless on (job) max by (job) (coroner_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica drains {{ $labels.dlq }} of {{ $labels.source }}
          description: Run `coroner status` for the cause.

      - alert: CoronerDLQHeld
        expr: max by (job, source, dlq) (coroner_dlq_status{status="held"}) == 1
        labels: {severity: critical}
        annotations:
          summary: Coroner has stopped draining {{ $labels.dlq }} of {{ $labels.source }}, to keep its messages safe
          description: Run `coroner status` for the cause, fix it, and run `coroner resume`.

      - alert: CoronerDLQPaused
        expr: max by (job, source, dlq) (coroner_dlq_status{status="paused"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.dlq }} of {{ $labels.source }} has been paused for an hour'
          description: Run `coroner resume` if it was forgotten.

      - alert: CoronerDLQDeep
        expr: max by (job, source, dlq) (coroner_dlq_depth) > 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanize }} messages wait in {{ $labels.dlq }} of {{ $labels.source }}'
          description: Check the source's max_rate and the time that commits take.

      - alert: CoronerWorkOverdue
        expr: max by (job, kind) (coroner_overdue_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Work of the kind {{ $labels.kind }} is {{ $value | humanizeDuration }} late
          description: Run `coroner webhooks`, or look at the problem column of coroner.republishes.

      - alert: CoronerWebhookFailing
        expr: |
          sum by (job, webhook) (increase(coroner_webhook_posts_total{result="refused"}[15m])) > 0
          or
          sum by (job, webhook) (increase(coroner_webhook_posts_total{result="failed"}[15m])) > 0
            unless sum by (job, webhook) (increase(coroner_webhook_posts_total{result="delivered"}[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The webhook {{ $labels.webhook }} does not take Coroner's posts
          description: Run `coroner webhooks` for its last answer.

      - alert: CoronerRepublishFailing
        expr: sum by (job, source) (increase(coroner_republishes_total{outcome="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Letters could not be re-published to {{ $labels.source }}
          description: They are open, and their last_error says why.

      - alert: CoronerStoreNearBudget
        expr: max by (job) (coroner_store_bytes) / min by (job) (coroner_store_budget_bytes) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The store is at {{ $value | humanizePercentage }} of its size budget
          description: Shorten retention to stop its growth, or raise the budget.

      - alert: CoronerConfigRefused
        expr: max by (job, instance) (coroner_config_reload_failed) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} refused its config file, and would not start with it'
          description: Run `coroner check`.

  # These have data only for a source with a management URL.
  - name: coroner-broker
    interval: 1m
    rules:
      - alert: CoronerBrokerLosesLetters
        expr: max by (job, source) (coroner_doctor_findings{severity="loss"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The broker of {{ $labels.source }} can lose dead letters before Coroner gets them
          description: Run `coroner doctor` for the queues and the fix.

      - alert: CoronerManagementDown
        expr: max by (job, source) (coroner_management_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Coroner cannot read the management API of {{ $labels.source }}
          description: Draining goes on, but no new DLQ is discovered. Run `coroner doctor` for the cause.
