# Coroner with a broker and a database of its own, published on loopback only.
#
# Set the variables below in the environment or in .env. The passwords go into
# URLs, so keep to letters, digits and -._~; each takes effect when its volume
# is first created.
name: coroner

services:
  coroner:
    build:
      context: .
      args:
        VERSION: ${CORONER_VERSION:-}
    # With the same hostname, a new container retakes the old one's leases at once.
    hostname: coroner
    environment:
      CORONER_AMQP_URL: amqp://coroner:${RABBITMQ_PASSWORD:-coroner}@rabbitmq:5672/
      CORONER_DATABASE_URL: postgres://coroner:${POSTGRES_PASSWORD:-coroner}@postgres:5432/coroner?sslmode=disable
      # The dead-letter queues to drain, comma-separated. Coroner does not declare them.
      CORONER_QUEUES: ${CORONER_QUEUES:-dead-letters}
      CORONER_HTTP_ADDR: 0.0.0.0:8470
    ports:
      - 127.0.0.1:${CORONER_PORT:-8470}:8470
    depends_on:
      rabbitmq:
        condition: service_healthy
      postgres:
        condition: service_healthy
    # The image has the health check. Coroner needs up to 10 s to commit and
    # acknowledge its last batch.
    stop_grace_period: 15s
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  rabbitmq:
    image: rabbitmq:4-management
    # RabbitMQ files its data under the hostname, and starts empty under a new one.
    hostname: rabbitmq
    # As root, an early health check could create an Erlang cookie that the broker cannot read.
    user: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: coroner
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:-coroner}
    ports:
      - 127.0.0.1:${RABBITMQ_PORT:-5672}:5672
      - 127.0.0.1:${RABBITMQ_MANAGEMENT_PORT:-15672}:15672
    volumes:
      - rabbitmq:/var/lib/rabbitmq
    healthcheck:
      test: [CMD, rabbitmq-diagnostics, -q, check_port_listener, "5672"]
      interval: 10s
      timeout: 10s
      retries: 5
      start_period: 60s
    stop_grace_period: 60s
    restart: unless-stopped

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: coroner
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-coroner}
      POSTGRES_DB: coroner
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      # From 18 the image keeps its data in 18/docker under this path, not in data.
      - postgres:/var/lib/postgresql
    shm_size: 256mb
    healthcheck:
      # Over TCP, because the server that sets up a new volume answers on its socket only.
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, coroner, -d, coroner]
      interval: 5s
      timeout: 5s
      retries: 5
      start_period: 30s
    stop_grace_period: 60s
    restart: unless-stopped

volumes:
  rabbitmq:
  postgres:
