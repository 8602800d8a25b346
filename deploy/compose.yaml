# Onceward with PostgreSQL and RabbitMQ. The three secrets come from .env in this folder, and have no
# defaults: see docs/install.md. The passwords become part of URLs, so keep to letters and digits.
name: onceward

services:
  onceward:
    build: ..
    # It waits for both servers by itself.
    depends_on: [postgres, rabbitmq]
    environment:
      ONCEWARD_DATABASE: postgres://app:${POSTGRES_PASSWORD:?see docs/install.md}@postgres/app?sslmode=disable
      ONCEWARD_BROKER: amqp://app:${RABBITMQ_PASSWORD:?see docs/install.md}@rabbitmq/
      OPS_TOKEN: ${OPS_TOKEN:?see docs/install.md}
    volumes:
      - ./onceward.toml:/etc/onceward/onceward.toml:ro
    ports:
      - 127.0.0.1:8080:8080
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      # Not "onceward": a role has the schema of its own name first on its search path.
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/install.md}
    volumes:
      - postgres:/var/lib/postgresql/data
    restart: unless-stopped

  rabbitmq:
    image: rabbitmq:4.2
    # RabbitMQ files its data under the host's name, so a new name would start it empty.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: app
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?see docs/install.md}
    volumes:
      - rabbitmq:/var/lib/rabbitmq
    ports:
      - 127.0.0.1:5672:5672
    restart: unless-stopped

volumes:
  postgres:
  rabbitmq:
