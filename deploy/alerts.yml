# Alerts for Prometheus. docs/runbook.md has an entry for each.
groups:
  - name: shelfwise
    rules:
      - alert: ShelfwiseRewardDrop
        expr: max by (template) (shelfwise_alarm{alarm="reward_drop"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A template earns less than half its usual rate", runbook: "docs/runbook.md#reward_drop"}
      - alert: ShelfwiseClicksWithoutImpressions
        expr: max(shelfwise_alarm{alarm="clicks_without_impressions"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Clicks arrive, and their impressions do not", runbook: "docs/runbook.md#clicks_without_impressions"}
      - alert: ShelfwiseRisingRejects
        expr: max(shelfwise_alarm{alarm="rising_rejects"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Many events are rejected", runbook: "docs/runbook.md#rising_rejects"}
      - alert: ShelfwiseStaleModel
        expr: max(shelfwise_alarm{alarm="stale_model"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Nothing is being learned", runbook: "docs/runbook.md#stale_model"}
      - alert: ShelfwiseLag
        expr: max(shelfwise_alarm{alarm="lag"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Events wait long to be learned", runbook: "docs/runbook.md#lag"}
      - alert: ShelfwiseWorkerDown
        expr: up{job="shelfwise"} == 0 or shelfwise_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A worker is down or not ready", runbook: "docs/runbook.md#workers"}
      - alert: ShelfwiseDegradedAnswers
        expr: sum(rate(shelfwise_degraded_answers_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Answers lack their users' history", runbook: "docs/runbook.md#workers"}
      - alert: ShelfwiseUnloggedAnswers
        expr: sum(rate(shelfwise_unlogged_answers_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Decisions do not reach the journal in time", runbook: "docs/runbook.md#workers"}
