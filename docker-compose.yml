# Kafka, two workers, Prometheus and Grafana, reachable from this machine only. See docs/running.md.

x-worker: &worker
  build: .
  command: [serve, --config, /etc/shelfwise.toml, --host, 0.0.0.0, --port, "8080", --broker, "kafka:19092", --log-json]
  environment:
    SHELFWISE_TOKEN: ${SHELFWISE_TOKEN:-}
    SHELFWISE_ADMIN_TOKEN: ${SHELFWISE_ADMIN_TOKEN:-}
  volumes:
    - ${SHELFWISE_CONFIG:-./offline/simulator/music.toml}:/etc/shelfwise.toml:ro
  depends_on:
    kafka:
      condition: service_healthy
  restart: on-failure

services:
  kafka:
    image: apache/kafka:4.4.0
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,WORKERS://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,WORKERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,WORKERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: WORKERS
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 5s
      timeout: 20s
      retries: 20

  worker-1:
    <<: *worker
    ports:
      - 127.0.0.1:8080:8080

  worker-2:
    <<: *worker
    ports:
      - 127.0.0.1:8081:8080

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    secrets: [shelfwise_token]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro

secrets:
  shelfwise_token:
    environment: SHELFWISE_TOKEN

volumes:
  kafka:
