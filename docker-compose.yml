# The demo:          docker compose up
# A live interface:  INTERFACE=eth0 docker compose --profile live up
# NetFlow or sFlow:  LISTEN=0.0.0.0:2055 docker compose --profile collect up
# A cluster:         INTERFACE=eth0 docker compose --profile cluster up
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
  # Settings go here, as NAME: value, and reach every oddflow service.
  environment: &settings
    ODDFLOW_TOKEN_FILE: /secrets/oddflow/token

x-cluster: &cluster
  <<: *oddflow
  profiles: [cluster]
  environment:
    <<: *settings
    ODDFLOW_KAFKA: kafka:19092
    ODDFLOW_DATABASE: postgresql://oddflow@postgres/oddflow
    ODDFLOW_HISTORY_FOLDER: /var/lib/oddflow/history
  # libpq takes the password from a variable, and not from a file that holds it alone.
  entrypoint: [sh, -c, 'PGPASSWORD=$$(cat /secrets/postgres/password) exec oddflow "$$@"', oddflow]
  volumes:
    - token:/secrets/oddflow:ro
    - postgres-password:/secrets/postgres:ro
    - kernels:/var/cache/oddflow
    - history:/var/lib/oddflow
  depends_on:
    kafka: { condition: service_healthy }
    postgres: { condition: service_healthy }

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
    entrypoint:
      [sh, /opt/oddflow/bin/make-secrets.sh, /secrets/oddflow/token, /secrets/grafana/password, /secrets/postgres/password]
    volumes: ["token:/secrets/oddflow", "grafana-password:/secrets/grafana", "postgres-password:/secrets/postgres"]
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
    profiles: ["", demo, cluster]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - ./deploy/prometheus/demo-targets.yml:/etc/prometheus/targets.yml:ro
      - token:/secrets/oddflow:ro
      - prometheus-demo:/prometheus

  grafana:
    <<: *grafana
    profiles: ["", demo, cluster]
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

  # On the host's network too: a published port can hide the exporters' addresses behind Docker's own.
  oddflow-collect:
    <<: *oddflow
    profiles: [collect]
    network_mode: host
    command: [collect, --listen, "${LISTEN:-127.0.0.1:2055}", --state, /var/lib/oddflow]
    volumes: ["token:/secrets/oddflow:ro", "kernels:/var/cache/oddflow", "collect-state:/var/lib/oddflow"]

  prometheus-live:
    <<: *prometheus
    profiles: [live, collect]
    network_mode: host
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "token:/secrets/oddflow:ro", "prometheus:/prometheus"]

  grafana-live:
    <<: *grafana
    profiles: [live, collect]
    network_mode: host
    environment:
      <<: *grafana-environment
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      PROMETHEUS_URL: http://127.0.0.1:9090

  # A whole cluster on one host, to try it out. Kafka has no sign-in here, so it is published on loopback alone.
  kafka:
    <<: *hardened
    profiles: [cluster]
    image: apache/kafka:4.1.0
    read_only: false # it writes its settings at each start
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      start_period: 60s

  postgres:
    <<: *hardened
    profiles: [cluster]
    image: postgres:17.6
    user: postgres
    group_add: ["10001"] # to read its password
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    environment: { POSTGRES_USER: oddflow, POSTGRES_PASSWORD_FILE: /secrets/postgres/password }
    volumes: ["postgres-password:/secrets/postgres:ro", "postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oddflow]
      interval: 5s
      start_period: 60s

  worker:
    <<: *cluster
    command: [worker]
    deploy: { replicas: 2 }
    healthcheck: { disable: true } # the server reports on the workers and sensors

  server:
    <<: *cluster
    command: [serve, --host, 0.0.0.0, --link, "http://127.0.0.1:8400"]
    ports: ["127.0.0.1:8400:8400"]
    networks: { default: { aliases: [oddflow] } } # the name that Prometheus scrapes

  sensor:
    <<: *oddflow
    profiles: [cluster]
    network_mode: host
    entrypoint: [python-capture, /opt/oddflow/bin/oddflow]
    command: [sensor, "${INTERFACE:-any}"]
    cap_add: [NET_RAW]
    security_opt: []
    volumes: ["kernels:/var/cache/oddflow"]
    depends_on:
      kafka: { condition: service_healthy }
    healthcheck: { disable: true }

volumes:
  kafka:
  postgres:
  postgres-password:
  token:
  grafana-password:
  state:
  collect-state:
  history:
  kernels:
  prometheus:
  prometheus-demo:
  grafana:
