"""The HTTP client against loopback servers: redirects, limits, timeouts, proxies and certificates."""

import os
import socket
import ssl
import sys
from contextlib import ExitStack, closing

import pytest

from sizetool import InputError
from sizetool.ci import http
from sizetool.ci.http import GitHubClient, GitHubError
from tests.support.commands import run_command
from tests.support.github_server import TOKEN, MockHttpServer

AUTHORIZATION = f"Bearer {TOKEN}"


@pytest.fixture(autouse=True)
def clear_proxy_variables(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def retry_delays(monkeypatch):
    delays = []
    monkeypatch.setattr(http.time, "sleep", delays.append)
    return delays


@pytest.fixture
def start_server():
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(MockHttpServer(*arguments)))


def echo_body(method, path, query, body):
    return 200, body, {}


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_same_origin_redirect_keeps_method_body_and_token(start_server, status):
    api = start_server(
        lambda _, path, __, body: (200, body, {}) if path == "/new" else (status, b"", {"Location": "/new"})
    )
    assert GitHubClient(api.url, TOKEN).request_json("POST", "old", {"body": "text"}) == {"body": "text"}
    assert api.requests == [("POST", "/old", AUTHORIZATION), ("POST", "/new", AUTHORIZATION)]


def test_cross_origin_redirect_is_followed_only_for_get_and_without_token(start_server):
    storage = start_server(lambda *_: (404, b"", {}))
    api = start_server(lambda *_: (307, b"", {"Location": f"{storage.url}/secret?signature=secret"}))
    client = GitHubClient(api.url, TOKEN)
    with pytest.raises(GitHubError, match="307 for POST /comments"):
        client.request_json("POST", "comments", {"body": "text"})
    with pytest.raises(GitHubError, match="404 for GET /zip") as error:
        client.download_bytes("zip")
    assert storage.requests == [("GET", "/secret", None)]
    assert "secret" not in str(error.value)


def test_redirect_loop_is_an_error(start_server):
    api = start_server(lambda *_: (302, b"", {"Location": "/loop"}))
    with pytest.raises(GitHubError, match="302 for GET /loop"):
        GitHubClient(api.url, TOKEN).download_bytes("loop")
    assert len(api.requests) == 6


def test_redirect_to_another_scheme_is_rejected(start_server):
    storage = start_server(echo_body)
    api = start_server(lambda *_: (302, b"", {"Location": storage.url.replace("http", "ftp")}))
    with pytest.raises(GitHubError, match="without HTTPS"):
        GitHubClient(api.url, TOKEN).download_bytes("zip")


def test_malformed_api_url_is_an_input_error():
    with pytest.raises(InputError, match="check GITHUB_API_URL"):
        GitHubClient("https://127.0.0.1:port", TOKEN)


def test_oversized_response_is_rejected_before_it_is_read(start_server):
    api = start_server(lambda *_: (200, b"", {"Content-Length": 3 << 30}))
    with pytest.raises(GitHubError, match="over 2 GiB"):
        GitHubClient(api.url, TOKEN).download_bytes("zip")


def test_truncated_response_is_retried(start_server):
    responses = [(200, b"pa", {"Content-Length": 7}), (200, b"payload", {})]
    api = start_server(lambda *_: responses.pop(0))
    assert GitHubClient(api.url, TOKEN).download_bytes("zip") == b"payload"


def test_timeout_is_retried_with_backoff(monkeypatch, retry_delays):
    monkeypatch.setattr(http, "_TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = GitHubClient(f"http://127.0.0.1:{listener.getsockname()[1]}", TOKEN)
        with pytest.raises(GitHubError, match=r"could not be reached.*Timeout"):
            client.download_bytes("zip")
    assert retry_delays == [0.5, 2]


@pytest.mark.parametrize("prefix", ["http://", ""])
def test_proxy_variables_select_the_proxy(start_server, monkeypatch, prefix):
    api, proxy = start_server(echo_body), start_server(echo_body)
    address = proxy.url.removeprefix("http://")
    monkeypatch.setenv("http_proxy", prefix + address)
    monkeypatch.setenv("all_proxy", f"socks5://{address}")
    GitHubClient(api.url, TOKEN).download_bytes("proxied")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    GitHubClient(api.url, TOKEN).download_bytes("direct")
    assert proxy.requests == [("GET", "/proxied", AUTHORIZATION)]
    assert api.requests == [("GET", "/direct", AUTHORIZATION)]


def test_certificate_is_verified_against_ssl_cert_file(start_server, monkeypatch, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    run_command(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
    )
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ssl_context.load_cert_chain(certificate, key)
    api = start_server(echo_body, ssl_context)
    with pytest.raises(GitHubError, match="CERTIFICATE_VERIFY_FAILED"):
        GitHubClient(api.url, TOKEN).download_bytes("zip")
    assert not api.requests
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert GitHubClient(api.url, TOKEN).request_json("POST", "echo", [1]) == [1]


def test_other_commands_do_not_import_the_http_library():
    log = run_command(sys.executable, "-X", "importtime", "-m", "sizetool", "--help").stderr
    assert "sizetool.cli.output" in log and "httpx" not in log
