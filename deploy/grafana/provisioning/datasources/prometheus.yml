apiVersion: 1
datasources:
  - name: Prometheus
    uid: oddflow-prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    isDefault: true
    jsonData:
      timeInterval: 15s # the step of a backfill, which is longer than that of a scrape
