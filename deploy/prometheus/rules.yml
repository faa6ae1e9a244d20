groups:
  - name: oddflow-threats
    rules:
      # The counter catches an incident that opened and closed between two scrapes.
      - alert: OddflowSevereIncident
        expr: |
          sum by (instance, kind, severity) (oddflow_open_alerts{severity=~"high|critical"}) > 0
          or sum by (instance, kind, severity) (increase(oddflow_alerts_total{severity=~"high|critical"}[5m])) > 0
        annotations:
          summary: "A {{ $labels.severity }} {{ $labels.kind }} incident on {{ $labels.instance }}."

  - name: oddflow-sensor
    rules:
      - alert: OddflowDown
        expr: up{job="oddflow"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: OddflowBlind
        expr: increase(oddflow_packets_used_total[10m]) == 0 and oddflow_live == 1
        for: 5m
        labels: { severity: high }
        annotations:
          summary: "{{ $labels.instance }} sees no usable traffic. Check the mirror port and the filter."
      - alert: OddflowPartFailing
        expr: oddflow_failing == 1
        for: 1m
        labels: { severity: high }
        annotations:
          summary: "{{ $labels.part }} is failing on {{ $labels.instance }}. Its page and its log say why."
      - alert: OddflowDroppingPackets
        expr: rate(oddflow_packets_dropped_total[5m]) > 0.01 * rate(oddflow_packets_total[5m])
        for: 5m
        labels: { severity: medium }
        annotations:
          summary: "{{ $labels.instance }} drops over 1% of packets."
      - alert: OddflowLagging
        expr: oddflow_lag_seconds > 10
        for: 5m
        labels: { severity: medium }
        annotations:
          summary: "{{ $labels.instance }} is over 10 s behind the traffic."
      - alert: OddflowShedding
        expr: rate(oddflow_lost_total[5m]) > 0
        for: 15m
        labels: { severity: medium }
        annotations:
          summary: "The {{ $labels.table }} table of {{ $labels.instance }} has been full for 15 minutes."

      - alert: OddflowTablesTooSmall
        expr: oddflow_tables_too_small == 1 or oddflow_partition_tables_too_small == 1
        labels: { severity: medium }
        annotations:
          summary: "{{ $labels.instance }} can miss slow attacks for lack of room. Raise memory_mb."

  - name: oddflow-cluster
    rules:
      - alert: OddflowSensorSilent
        expr: max by (sensor) (oddflow_sensor_silence_seconds * oddflow_sensor_running) > 120
        labels: { severity: critical }
        annotations:
          summary: "The sensor {{ $labels.sensor }} has not been heard for 2 minutes."
      - alert: OddflowPartitionBehind
        expr: max by (partition) (oddflow_partition_silence_seconds > 60 or oddflow_partition_lag_messages > 1000)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.partition }} has no worker, or one that lags. All alerts wait for it."
