# The gateway with PostgreSQL. Put GATEWAY_API_KEY, POSTGRES_PASSWORD and your provider's variables in .env.
services:
  gateway:
    build: .
    env_file: .env
    environment:
      GATEWAY_API_KEY: ${GATEWAY_API_KEY:?Set GATEWAY_API_KEY in .env}
      GATEWAY_HOST: 0.0.0.0
      GATEWAY_PORT: "8090"
      GATEWAY_DATA_DIR: /data
      GATEWAY_DATABASE_URL: postgresql://gateway@postgres/gateway
      # Apart from the URL, so that it may hold any character.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    ports:
      - "127.0.0.1:8090:8090"
    volumes:
      - data:/data
    depends_on:
      postgres:
        condition: service_healthy
    # Longer than GATEWAY_GRACE_SECONDS. Docker's own 10 s would cut streams.
    stop_grace_period: 40s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: gateway
      POSTGRES_DB: gateway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: the server that first sets the database up listens on a socket file only.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "gateway"]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  data:
  postgres:
