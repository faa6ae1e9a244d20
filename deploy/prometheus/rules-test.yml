# promtool test rules deploy/prometheus/rules-test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: severe incidents fire, whether lasting or brief, and mild ones do not
    interval: 1m
    input_series:
      - { series: 'oddflow_open_alerts{instance="a",kind="flood",severity="critical"}', values: 0x4 1x9 0x20 }
      - { series: 'oddflow_alerts_total{instance="a",kind="dns_tunnel",severity="high"}', values: 0x4 1x30 }
      - { series: 'oddflow_open_alerts{instance="a",kind="beacon",severity="low"}', values: 1x35 }
    alert_rule_test:
      - { eval_time: 3m, alertname: OddflowSevereIncident }
      - eval_time: 6m
        alertname: OddflowSevereIncident
        exp_alerts:
          - exp_labels: { instance: a, kind: flood, severity: critical }
            exp_annotations: { summary: A critical flood incident on a. }
          - exp_labels: { instance: a, kind: dns_tunnel, severity: high }
            exp_annotations: { summary: A high dns_tunnel incident on a. }
      - { eval_time: 20m, alertname: OddflowSevereIncident }

  - name: a sick sensor fires each rule, and a healthy one or a finished replay fires none
    interval: 1m
    input_series:
      - { series: 'up{job="oddflow",instance="sick"}', values: 0x30 }
      - { series: 'up{job="oddflow",instance="well"}', values: 1x28 0 1 }
      - { series: 'oddflow_live{instance="sick"}', values: 1x30 }
      - { series: 'oddflow_live{instance="well"}', values: 1x30 }
      - { series: 'oddflow_live{instance="replay"}', values: 0x30 }
      - { series: 'oddflow_packets_used_total{instance="sick"}', values: 5x30 }
      - { series: 'oddflow_packets_used_total{instance="well"}', values: 0+1000x30 }
      - { series: 'oddflow_packets_used_total{instance="replay"}', values: 5x30 }
      - { series: 'oddflow_packets_total{instance="sick"}', values: 0+1000x30 }
      - { series: 'oddflow_packets_total{instance="well"}', values: 0+1000x30 }
      - { series: 'oddflow_packets_dropped_total{instance="sick"}', values: 0+50x30 }
      - { series: 'oddflow_packets_dropped_total{instance="well"}', values: 0+1x30 }
      - { series: 'oddflow_failing{instance="sick",part="store"}', values: 1x30 }
      - { series: 'oddflow_failing{instance="well",part="store"}', values: 0x30 }
      - { series: 'oddflow_lag_seconds{instance="sick"}', values: 40x30 }
      - { series: 'oddflow_lag_seconds{instance="well"}', values: 1x30 }
      - { series: 'oddflow_lost_total{instance="sick",table="flows"}', values: 0+9x30 }
      - { series: 'oddflow_lost_total{instance="well",table="flows"}', values: 0x26 900x3 }
      - { series: 'oddflow_shed_total{instance="well",table="evicted_windows"}', values: 0+9x30 }
      - { series: 'oddflow_tables_too_small{instance="sick"}', values: 1x30 }
      - { series: 'oddflow_tables_too_small{instance="well"}', values: 0x30 }
    alert_rule_test:
      - eval_time: 29m
        alertname: OddflowDown
        exp_alerts:
          - exp_labels: { job: oddflow, instance: sick, severity: critical }
            exp_annotations: { summary: sick does not answer. }
      - eval_time: 29m
        alertname: OddflowBlind
        exp_alerts:
          - exp_labels: { instance: sick, severity: high }
            exp_annotations: { summary: sick sees no usable traffic. Check the mirror port and the filter. }
      - eval_time: 29m
        alertname: OddflowPartFailing
        exp_alerts:
          - exp_labels: { instance: sick, part: store, severity: high }
            exp_annotations: { summary: store is failing on sick. Its page and its log say why. }
      - eval_time: 29m
        alertname: OddflowDroppingPackets
        exp_alerts:
          - exp_labels: { instance: sick, severity: medium }
            exp_annotations: { summary: sick drops over 1% of packets. }
      - eval_time: 29m
        alertname: OddflowLagging
        exp_alerts:
          - exp_labels: { instance: sick, severity: medium }
            exp_annotations: { summary: sick is over 10 s behind the traffic. }
      - eval_time: 29m
        alertname: OddflowShedding
        exp_alerts:
          - exp_labels: { instance: sick, table: flows, severity: medium }
            exp_annotations: { summary: The flows table of sick has been full for 15 minutes. }
      - eval_time: 20m
        alertname: OddflowTablesTooSmall
        exp_alerts:
          - exp_labels: { instance: sick, severity: medium }
            exp_annotations: { summary: sick can miss slow attacks for lack of room. Raise memory_mb. }

  - interval: 1m
    input_series:
      - { series: 'oddflow_sensor_silence_seconds{sensor="dead"}', values: 0+60x10 }
      - { series: 'oddflow_sensor_running{sensor="dead"}', values: 1x10 }
      - { series: 'oddflow_sensor_silence_seconds{sensor="stopped"}', values: 0+60x10 }
      - { series: 'oddflow_sensor_running{sensor="stopped"}', values: 0x10 }
      - { series: 'oddflow_partition_lag_messages{partition="flows-0"}', values: 2000x10 }
      - { series: 'oddflow_partition_lag_messages{partition="flows-1"}', values: 3x10 }
    alert_rule_test:
      - eval_time: 9m
        alertname: OddflowSensorSilent
        exp_alerts:
          - exp_labels: { sensor: dead, severity: critical }
            exp_annotations: { summary: The sensor dead has not been heard for 2 minutes. }
      - eval_time: 9m
        alertname: OddflowPartitionBehind
        exp_alerts:
          - exp_labels: { partition: flows-0, severity: critical }
            exp_annotations: { summary: "flows-0 has no worker, or one that lags. All alerts wait for it." }
