# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'shelfwise_alarm{alarm="reward_drop", template="home"}', values: 0+0x10 1+0x10}
    alert_rule_test:
      - {alertname: ShelfwiseRewardDrop, eval_time: 9m}
      - alertname: ShelfwiseRewardDrop
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, template: home}
            exp_annotations: {summary: "A template earns less than half its usual rate", runbook: "docs/runbook.md#reward_drop"}
  - interval: 1m
    input_series:
      - {series: 'shelfwise_alarm{alarm="clicks_without_impressions"}', values: 0+0x10 1+0x10}
    alert_rule_test:
      - {alertname: ShelfwiseClicksWithoutImpressions, eval_time: 9m}
      - alertname: ShelfwiseClicksWithoutImpressions
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Clicks arrive, and their impressions do not", runbook: "docs/runbook.md#clicks_without_impressions"}
  - interval: 1m
    input_series:
      - {series: 'shelfwise_alarm{alarm="rising_rejects"}', values: 0+0x10 1+0x10}
    alert_rule_test:
      - {alertname: ShelfwiseRisingRejects, eval_time: 9m}
      - alertname: ShelfwiseRisingRejects
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Many events are rejected", runbook: "docs/runbook.md#rising_rejects"}
  - interval: 1m
    input_series:
      - {series: 'shelfwise_alarm{alarm="stale_model"}', values: 0+0x10 1+0x10}
    alert_rule_test:
      - {alertname: ShelfwiseStaleModel, eval_time: 9m}
      - alertname: ShelfwiseStaleModel
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Nothing is being learned", runbook: "docs/runbook.md#stale_model"}
  - interval: 1m
    input_series:
      - {series: 'shelfwise_alarm{alarm="lag"}', values: 0+0x10 1+0x10}
    alert_rule_test:
      - {alertname: ShelfwiseLag, eval_time: 9m}
      - alertname: ShelfwiseLag
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Events wait long to be learned", runbook: "docs/runbook.md#lag"}
  - interval: 1m
    input_series:
      - {series: 'up{job="shelfwise", instance="a"}', values: 1+0x10 0+0x10}
    alert_rule_test:
      - {alertname: ShelfwiseWorkerDown, eval_time: 9m}
      - alertname: ShelfwiseWorkerDown
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: shelfwise, instance: a}
            exp_annotations: {summary: "A worker is down or not ready", runbook: "docs/runbook.md#workers"}
  - interval: 1m
    input_series:
      - {series: 'shelfwise_degraded_answers_total', values: 0+0x10 0+60x10}
    alert_rule_test:
      - {alertname: ShelfwiseDegradedAnswers, eval_time: 9m}
      - alertname: ShelfwiseDegradedAnswers
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Answers lack their users' history", runbook: "docs/runbook.md#workers"}
  - interval: 1m
    input_series:
      - {series: 'shelfwise_unlogged_answers_total', values: 0+0x10 0+60x10}
    alert_rule_test:
      - {alertname: ShelfwiseUnloggedAnswers, eval_time: 9m}
      - alertname: ShelfwiseUnloggedAnswers
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Decisions do not reach the journal in time", runbook: "docs/runbook.md#workers"}
