import socket

import httpx2
import pytest
from starlette.responses import FileResponse
from support.labels import write_sample_video, write_table_dataset, write_text
from support.review import start_server  # noqa: F401

from phaseline.core.errors import PhaselineError
from phaseline.server.review import local


@pytest.fixture
def client(start_server, tmp_path):  # noqa: F811
    write_sample_video(tmp_path / "op.mp4", 2)
    write_text(tmp_path / "secret.md", "not a case")
    return start_server(tmp_path)


@pytest.mark.parametrize("path", ["", "main.js", "api/cases", "api/video?case=op"])
def test_every_address_needs_the_token_a_loopback_host_and_its_own_origin(client, path):
    url = client.base_url
    origin, token = f"http://127.0.0.1:{url.port}", url.path.strip("/")
    assert client.get(path).status_code == 200
    assert (
        client.get(path, headers={"host": "localhost:9", "origin": "http://localhost:9"}).status_code == 200
    )
    for prefix in ("", f"/{token[:-1]}", f"/{token}x", "/é"):
        assert client.get(f"{origin}{prefix}/{path}").status_code == 403
    for host in ("other.example", f"127.0.0.1.other.example:{url.port}", ""):
        assert client.get(path, headers={"host": host}).status_code == 403
    for other in ("http://other.example", "http://127.0.0.1:1", "null"):
        assert client.get(path, headers={"origin": other}).status_code == 403


def test_responses_forbid_framing_caching_and_outside_content(client):
    for response in (client.get(""), client.get("api/video?case=op"), client.get("", headers={"host": "x"})):
        policy = response.headers["content-security-policy"]
        assert (
            "default-src 'self'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
        assert response.headers["cache-control"] == "no-store"
        assert response.headers["referrer-policy"] == "no-referrer"


def test_only_the_cases_own_files_are_served(client, tmp_path):
    part = client.get("api/video?case=op", headers={"range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, (tmp_path / "op.mp4").read_bytes()[10:20])
    for name in ("secret.md", "secret", "op.mp4", "../op", str(tmp_path / "secret.md")):
        assert client.get("api/video", params={"case": name}).status_code == 404
    for path in ("secret.md", "..%2Fapp.py", "docs", "openapi.json", "api/fragment?case=op&index=-1"):
        assert client.get(path).status_code == 404


def test_server_listens_on_loopback_with_a_new_token_each_time(start_server, tmp_path, monkeypatch):  # noqa: F811
    listeners, create = [], socket.create_server
    monkeypatch.setattr(
        socket, "create_server", lambda address: listeners.append(create(address)) or listeners[-1]
    )
    first, second = (start_server(write_table_dataset(tmp_path, "a")).base_url for _ in range(2))
    assert [listener.getsockname() for listener in listeners] == [
        ("127.0.0.1", url.port) for url in (first, second)
    ]
    assert first.path != second.path and len(first.path) > 30


def test_a_port_in_use_is_one_line(client):
    with (
        pytest.raises(PhaselineError, match="already in use"),
        local.serve_app(local.create_private_app(), client.base_url.port),
    ):
        pass


def test_requests_are_not_reported_to_a_tracer_that_the_machine_has_set_up(monkeypatch):
    trace = pytest.importorskip("opentelemetry.trace")
    from fastapi import FastAPI

    tracer_requests = []

    class Provider(trace.TracerProvider):
        def get_tracer(self, *_, **__):
            tracer_requests.append(True)
            return trace.NoOpTracer()

    monkeypatch.setattr(trace, "get_tracer_provider", Provider)
    for app, reports in ((local.create_private_app(), False), (FastAPI(), True)):
        with local.serve_app(app) as address:
            httpx2.get(address, trust_env=False)
        assert bool(tracer_requests) == reports


def test_the_browser_is_not_given_the_token_on_its_command_line(monkeypatch):
    from pathlib import Path

    observed = []

    def open_browser(url):
        observed.extend(
            (url, (path := Path(url.removeprefix("file://"))).read_text(), path.parent.stat().st_mode & 0o77)
        )
        raise KeyboardInterrupt

    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(local.webbrowser, "open", open_browser)
    local.wait_for_interrupt("http://127.0.0.1:1/the-token/", True)
    assert "the-token" not in observed[0] and "the-token" in observed[1] and observed[2] == 0


def test_stopping_while_a_browser_holds_a_video_open_logs_no_error(tmp_path, caplog):
    with (path := tmp_path / "long.mp4").open("wb") as file:
        file.truncate(2**28)
    with httpx2.Client(trust_env=False) as client:
        with local.serve_app(FileResponse(path)) as address:
            response = client.send(client.build_request("GET", address), stream=True)
        assert response.status_code == 200
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
