FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY gateway gateway
RUN python -m venv /opt/gateway \
    && /opt/gateway/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres,otlp]"

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --home-dir /data gateway \
    && install --directory --owner gateway --group gateway --mode 700 /data
COPY --from=build /opt/gateway /opt/gateway
# On 0.0.0.0 the gateway refuses to start without a key.
ENV PATH=/opt/gateway/bin:$PATH GATEWAY_HOST=0.0.0.0 GATEWAY_PORT=8090 GATEWAY_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8090
HEALTHCHECK --interval=15s --timeout=5s --start-period=10s CMD ["python", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['GATEWAY_PORT'])); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["gateway"]
CMD ["serve"]
