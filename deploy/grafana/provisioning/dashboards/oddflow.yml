apiVersion: 1
providers:
  - name: oddflow
    folder: oddflow
    type: file
    options:
      path: /etc/grafana/dashboards
