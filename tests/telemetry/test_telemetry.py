import socket
import subprocess
import sys

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from gateway.core.context import RequestContext
from gateway.core.environment import Environment
from gateway.core.errors import ConfigError
from gateway.telemetry import finish_request
from gateway.telemetry.exporters import exporter_classes
from tests.harness.collector import attributes
from tests.harness.process import ROOT, samples, total
from tests.simulators import Fault, Reply

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
MODEL = "GigaChat-3-Ultra"


def test_each_callback_runs_once_even_if_one_before_it_fails(caplog):
    context, seen = RequestContext(), []
    context.on_end += [lambda _: 1 / 0, lambda ended: seen.append((ended.method, ended.route, ended.status))]
    finish_request(context, "POST", "/responses", 200)
    finish_request(context, "GET", "-", 500)
    assert seen == [("POST", "/responses", 200)]
    assert "ZeroDivisionError" in caplog.text


def test_a_request_is_one_json_line_under_the_id_of_its_reply(lab, serve):
    sim, profile = lab.profile("gigachat-v1")
    gateway = serve(lab.variables(profile))
    sim.script(Reply("Hello", usage=(11, 7)), Fault.cut())
    line = gateway.line_of(gateway.ask(service_tier="flex").http)
    assert line.keys() >= {"time", "ms", "queued_ms", "first_token_ms"}
    assert (line["level"], line["method"], line["route"], line["status"]) == ("INFO", "POST", "/responses", 200)
    assert (line["profile"], line["model"], line["finish"]) == (profile["profile_id"], MODEL, "stop")
    assert (line["input_tokens"], line["output_tokens"]) == (11, 7)
    assert "service_tier.ignored" in line["adjusted"]
    line = gateway.line_of(gateway.stream().http)
    assert (line["level"], line["status"], line["error"]) == ("WARNING", 200, "provider_protocol_error")


def test_as_text_a_callers_line_break_stays_on_its_line(lab, serve):
    _, profile = lab.profile("gigachat-v1")
    gateway = serve({**lab.variables(profile), "GATEWAY_LOG_FORMAT": "text", "GATEWAY_LOG_LEVEL": "warning"})
    refused = gateway.ask(**{"a\nb\x1b[2J": 1}).http
    gateway.stop()
    (line,) = [line for line in gateway.log.splitlines()[1:] if not line.startswith("  ")]  # Past the banner.
    assert f" WARNING {refused.headers['x-request-id']} POST /responses 400 " in line
    assert "error=unsupported_semantic" in line
    assert line.isprintable()


def test_prometheus_reads_the_requests_tokens_and_queues(lab, serve):
    sim, profile = lab.profile("gigachat-v1")
    gateway = serve({**lab.variables(profile), "GATEWAY_API_KEY": "operator"})
    sim.script(Reply("One", usage=(16, 7)), Reply("Two", usage=(100, 3)), Fault.status(400))
    gateway.ask(service_tier="flex"), gateway.stream(), gateway.ask()
    text = gateway.http.get("/metrics").text
    tokens = {"gen_ai_request_model": MODEL, "gen_ai_provider_name": "gigachat", "gen_ai_token_type": "input"}
    assert total(text, "gen_ai_client_token_usage_sum", **tokens) == 116
    assert total(text, "gen_ai_client_token_usage_sum", gen_ai_token_type="output") == 10
    edges = ("4.0", "16.0", "64.0", "256.0", "+Inf")
    assert [total(text, "gen_ai_client_token_usage_bucket", le=edge, **tokens) for edge in edges] == [0, 1, 1, 2, 2]
    assert total(text, "gen_ai_server_request_duration_seconds_count") == 3
    assert total(text, "gen_ai_server_request_duration_seconds_count", error_type="provider_failure") == 1
    assert total(text, "gen_ai_server_time_to_first_token_seconds_count") == 2
    assert total(text, "http_server_request_duration_seconds_count", http_response_status_code="400") == 1
    assert total(text, "gateway_adjustments_total", gateway_rule="service_tier.ignored") == 1
    assert [sample.value for sample in samples(text)["gateway_requests_active"]] == [0]
    assert gateway.http.get("/metrics", headers={"authorization": "Bearer wrong"}).status_code == 401


def test_a_client_cannot_grow_the_label_sets(lab):
    # With no list of models, any name at all is passed on to the provider.
    sim, gateway = lab.built_in({"GIGACHAT_MAX_RETRIES": "0"})
    gateway.pipeline.routes.all[0].inventory.listed = None

    def series_after(words):
        for word, method in words:
            assert gateway.ask(model=word).http.status_code >= 400
            gateway.ask(**{word: 1})
            (
                gateway.http.get(f"/{word}"),
                gateway.http.get(f"/models/{word}"),
                gateway.http.request(method, "/responses"),
            )
        gateway.http.get("/metrics")
        found = samples(gateway.http.get("/metrics").text)
        return {(name, str(sample.labels)) for name in found for sample in found[name]}

    assert series_after([("first", "PURGE")]) == series_after([("second", "LOCK"), ("third", "MOVE")])
    assert [request.body["model"] for request in sim.requests] == ["first", "second", "third"]


def test_spans_and_metrics_reach_a_collector_and_join_the_callers_trace(lab, serve, collector):
    sim, profile = lab.profile("gigachat-v1")
    otel = {"OTEL_SERVICE_NAME": "ours", "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue", **collector.variables}
    gateway = serve({**lab.variables(profile), **otel})
    sim.script(Reply("Hello", usage=(11, 7)), Fault.cut())
    joined = gateway.stream(headers={"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "team=blue"}).http
    failed = gateway.stream(headers={"traceparent": "not a trace"}).http
    unsampled = gateway.ask(headers={"traceparent": f"00-{TRACE}-{PARENT}-00"}).http
    refused = gateway.ask(model="none").http
    gateway.stop()

    def spans_of(reply):
        ours = [span for span in collector.spans if reply.headers["x-request-id"] in attributes(span).values()]
        return ours + [span for span in collector.spans if ours and span.parent_span_id == ours[0].span_id]

    server, call = spans_of(joined)
    assert (server.name, server.kind, server.trace_state) == ("POST /responses", Span.SPAN_KIND_SERVER, "team=blue")
    assert (server.trace_id.hex(), server.parent_span_id.hex()) == (TRACE, PARENT)
    assert (call.name, call.kind, call.trace_id.hex()) == (f"chat {MODEL}", Span.SPAN_KIND_CLIENT, TRACE)
    assert server.start_time_unix_nano <= call.start_time_unix_nano < call.end_time_unix_nano
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "gigachat",
        "gen_ai.request.model": MODEL,
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.response.finish_reasons": ["stop"],
    }
    assert {name: attributes(call)[name] for name in expected} == expected
    assert [(span.status.code, attributes(span)["error.type"]) for span in spans_of(failed)] == [
        (Status.STATUS_CODE_ERROR, "provider_protocol_error")
    ] * 2
    assert spans_of(unsampled) == []
    assert [span.status.code for span in spans_of(refused)] == [Status.STATUS_CODE_UNSET]
    assert attributes(collector.batches[0].resource)["service.name"] == "ours"
    assert collector.headers["x-team"] == "blue"
    assert sum(point.count for point in collector.metrics["gen_ai.server.request.duration"].histogram.data_points) == 3
    assert all("traceparent" not in request.headers for request in sim.traffic)


def test_a_collector_that_never_answers_delays_neither_a_request_nor_the_exit(lab, serve):
    silent = lab.enter_context(socket.create_server(("127.0.0.1", 0)))
    silent.settimeout(30)
    _, profile = lab.profile("gigachat-v1")
    otel = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "3600",
        "OTEL_BSP_SCHEDULE_DELAY": "1",
    }
    gateway = serve({**lab.variables(profile), **otel})
    lab.enter_context(silent.accept()[0])
    assert [gateway.ask().status for _ in range(5)] == ["completed"] * 5
    gateway.stop()


@pytest.mark.parametrize(
    ("variables", "of_spans", "of_metrics"),
    [
        ({}, [], []),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:9"}, ["OTLPSpanExporter"], []),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9", "OTEL_SDK_DISABLED": "true"}, [], []),
        (
            {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9", "OTEL_TRACES_EXPORTER": "none"},
            [],
            ["OTLPMetricExporter"],
        ),
        ({"OTEL_TRACES_EXPORTER": "console", "OTEL_METRICS_EXPORTER": "prometheus"}, ["ConsoleSpanExporter"], []),
    ],
)
def test_the_standard_variables_choose_the_exporters(variables, of_spans, of_metrics):
    chosen = [exporter_classes(Environment(variables), signal) for signal in ("TRACES", "METRICS")]
    assert [[each.__name__ for each in classes] for classes in chosen] == [of_spans, of_metrics]


def test_an_exporter_that_is_unknown_or_not_installed_is_named(monkeypatch):
    with pytest.raises(ConfigError, match="OTEL_TRACES_EXPORTER must be"):
        exporter_classes(Environment({"OTEL_TRACES_EXPORTER": "zipkin"}), "TRACES")
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    with pytest.raises(ConfigError, match="pip install opentelemetry-exporter-otlp-proto-http"):
        exporter_classes(Environment({"OTEL_TRACES_EXPORTER": "otlp"}), "TRACES")


def test_a_start_imports_no_library_of_telemetry():
    program = "import sys, gateway.cli.commands.serve;print(*{'opentelemetry', 'prometheus_client'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).strip() == ""
