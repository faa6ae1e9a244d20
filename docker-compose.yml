# The demo:          docker compose up
# A live interface:  INTERFACE=eth0 docker compose --profile live up
# The page is on 127.0.0.1:8400, Grafana on 3000 and Prometheus on 9090. See docs/deployment.md.
name: oddflow

x-hardened: &hardened
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  read_only: true
  tmpfs: [/tmp]
  restart: unless-stopped
  depends_on:
    secrets: { condition: service_completed_successfully }

x-oddflow: &oddflow
  <<: *hardened
  build: { context: ., dockerfile: deploy/Dockerfile }
  environment:
    ODDFLOW_TOKEN_FILE: /secrets/oddflow/token

x-prometheus: &prometheus
  <<: *hardened
  image: prom/prometheus:v3.5.0
  group_add: ["10001"] # to read the token
  healthcheck:
    test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:9090/-/ready"]
    interval: 15s

x-grafana: &grafana
  <<: *hardened
  image: grafana/grafana:12.1.1
  group_add: ["10001"] # to read its password
  volumes:
    - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
    - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    - grafana-password:/secrets/grafana:ro
    - grafana:/var/lib/grafana
  healthcheck:
    test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:3000/api/health"]
    interval: 15s
    start_period: 60s

x-grafana-environment: &grafana-environment
  GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana/password
  GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/threats.json
  # Nothing leaves the machine.
  GF_ANALYTICS_REPORTING_ENABLED: "false"
  GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
  GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
  GF_PLUGINS_PREINSTALL_DISABLED: "true"
  GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
  GF_NEWS_NEWS_FEED_ENABLED: "false"
  GF_SECURITY_DISABLE_GRAVATAR: "true"

services:
  secrets:
    <<: *oddflow
    entrypoint: [sh, /opt/oddflow/bin/make-secrets.sh, /secrets/oddflow/token, /secrets/grafana/password]
    volumes: ["token:/secrets/oddflow", "grafana-password:/secrets/grafana"]
    network_mode: none
    depends_on: {}
    restart: "no"
    healthcheck: { disable: true }

  # The empty profile makes these three the default, and leaves them out when another is asked for.
  oddflow:
    <<: *oddflow
    profiles: ["", demo]
    command: [demo, --host, 0.0.0.0, --link, "http://127.0.0.1:8400"]
    ports: ["127.0.0.1:8400:8400"]
    volumes: ["token:/secrets/oddflow:ro", "kernels:/var/cache/oddflow"]

  prometheus:
    <<: *prometheus
    profiles: ["", demo]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - ./deploy/prometheus/demo-targets.yml:/etc/prometheus/targets.yml:ro
      - token:/secrets/oddflow:ro
      - prometheus-demo:/prometheus

  grafana:
    <<: *grafana
    profiles: ["", demo]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      <<: *grafana-environment
      PROMETHEUS_URL: http://prometheus:9090

  # Capture needs the host's network. The other two join it, so that all three can listen on loopback alone.
  oddflow-live:
    <<: *oddflow
    profiles: [live]
    network_mode: host
    entrypoint: [python-capture, /opt/oddflow/bin/oddflow]
    command: [watch, "${INTERFACE:-any}", --state, /var/lib/oddflow]
    cap_add: [NET_RAW]
    security_opt: [] # no-new-privileges can void the capability that python-capture carries
    volumes: ["token:/secrets/oddflow:ro", "kernels:/var/cache/oddflow", "state:/var/lib/oddflow"]

  prometheus-live:
    <<: *prometheus
    profiles: [live]
    network_mode: host
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "token:/secrets/oddflow:ro", "prometheus:/prometheus"]

  grafana-live:
    <<: *grafana
    profiles: [live]
    network_mode: host
    environment:
      <<: *grafana-environment
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      PROMETHEUS_URL: http://127.0.0.1:9090

volumes:
  token:
  grafana-password:
  state:
  kernels:
  prometheus:
  prometheus-demo:
  grafana:
