"""A client for GitHub's REST API. The token is sent only to the API origin, and is redacted from errors."""

import re
import ssl
import time
from collections.abc import Iterator
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

from sizetool.errors import InputError

_MAX_ATTEMPTS = 3
_MAX_REDIRECTS = 5
_MAX_PAGES = 100
_TIMEOUT = 60  # seconds, for each read
_MAX_RETRY_DELAY = 90  # seconds: a job should fail rather than wait for an hourly rate limit to reset
_MAX_BODY_SIZE = 2 << 30
# Without compression, Content-Length is the size of the body in memory.
_HEADERS = {"User-Agent": "sizetool", "Accept-Encoding": "identity"}


class GitHubError(InputError):
    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code  # None if there was no response, or the failure is retryable


class GitHubClient:
    def __init__(self, url: str, token: str) -> None:
        self._token = token.strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise InputError("the GitHub token is empty or malformed; leave the token input at its default")
        try:
            self._url = httpx.URL(url.rstrip("/") + "/")
        except httpx.InvalidURL as error:
            raise InputError(f"the API's URL is malformed ({error}); check GITHUB_API_URL") from None
        self._ssl_context = ssl.create_default_context()  # reads SSL_CERT_FILE and SSL_CERT_DIR

    def request_json(self, method: str, path: str, body: object = None) -> Any:
        return _parse_json(self._request_with_retries(method, self._url.join(path), body))

    def iter_items(self, path: str, key: str | None = None) -> Iterator[Any]:
        """Yield the items of a paginated list. `key` names the array if each page is a JSON object."""
        url = self._url.join(path).copy_set_param("per_page", 100)
        for _ in range(_MAX_PAGES):
            response = self._request_with_retries("GET", url)
            page = _parse_json(response)
            items = page.get(key) if key and isinstance(page, dict) else page
            if not isinstance(items, list):
                raise GitHubError(f"GitHub's response for {url.path} is not a list; check GITHUB_API_URL")
            yield from items
            if "next" not in response.links:
                return
            url = url.join(response.links["next"]["url"])
            if not self._is_api_origin(url):
                raise GitHubError("GitHub's next page is on another host; check GITHUB_API_URL")

    def iter_items_if_found(self, path: str, key: str | None = None) -> Iterator[Any]:
        """Like `iter_items`, but empty if `path` names a commit, branch or workflow that does not exist."""
        try:
            yield from self.iter_items(path, key)
        except GitHubError as error:
            if error.status_code not in (httpx.codes.NOT_FOUND, httpx.codes.UNPROCESSABLE_ENTITY):
                raise

    def download_bytes(self, path: str) -> bytes:
        return self._request_with_retries("GET", self._url.join(path)).content

    def _request_with_retries(self, method: str, url: httpx.URL, body: object = None) -> httpx.Response:
        """Return a successful response, after at most `_MAX_ATTEMPTS` attempts."""
        attempt_count = 0
        while True:
            attempt_count += 1
            try:
                response = self._follow_redirects(method, url, body)
            except (httpx.RequestError, httpx.InvalidURL, ValueError) as error:
                # Other errors may quote the proxy's password, or a redirect's signed URL.
                reason = str(error) if isinstance(error, httpx.NetworkError) else type(error).__name__
                status_code, delay = None, _get_backoff_delay(method, attempt_count)
            else:
                if response.is_success:
                    return response
                reason = _read_error_message(response).replace(self._token, "***")[:300]
                status_code, delay = response.status_code, _get_retry_delay(response, attempt_count)
            if delay is None or delay > _MAX_RETRY_DELAY or attempt_count == _MAX_ATTEMPTS:
                outcome = f"GitHub answered {status_code}" if status_code else "GitHub could not be reached"
                raise GitHubError(
                    f"{outcome} for {method} {url.path}: {reason}", status_code if delay is None else None
                )
            time.sleep(delay)

    def _follow_redirects(self, method: str, url: httpx.URL, body: object) -> httpx.Response:
        """Keep `method` and `body`. On a 301 or 302, `follow_redirects=True` would turn a POST into a GET."""
        response = self._send_request(method, url, body)
        for _ in range(_MAX_REDIRECTS):
            redirect = response.next_request
            if redirect is None or response.status_code == httpx.codes.SEE_OTHER:
                break
            if method != "GET" and not self._is_api_origin(redirect.url):
                break
            response = self._send_request(method, redirect.url, body)
        return response

    def _send_request(self, method: str, url: httpx.URL, body: object) -> httpx.Response:
        if url.scheme != "https" and not (
            url.scheme == "http" and url.host in ("127.0.0.1", "::1", "localhost")
        ):
            raise GitHubError(f"refusing to connect to {url.host} without HTTPS; check GITHUB_API_URL")
        api_headers = {"Authorization": f"Bearer {self._token}", "Accept": "application/vnd.github+json"}
        with httpx.stream(
            method,
            url,
            json=body,
            headers=_HEADERS | api_headers if self._is_api_origin(url) else _HEADERS,
            proxy=_get_proxy_url(url),
            timeout=_TIMEOUT,
            verify=self._ssl_context,
            trust_env=False,
        ) as response:
            if int(response.headers.get("Content-Length", 0)) > _MAX_BODY_SIZE:
                raise GitHubError(
                    f"GitHub's response is over {_MAX_BODY_SIZE >> 30} GiB; use fewer binaries per run"
                )
            response.read()
        return response

    def _is_api_origin(self, url: httpx.URL) -> bool:
        return (url.scheme, url.netloc) == (self._url.scheme, self._url.netloc)


def _get_proxy_url(url: httpx.URL) -> str | None:
    """`trust_env=True` would also read ALL_PROXY, and raise ImportError if that names a SOCKS proxy."""
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _parse_json(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise GitHubError("GitHub's response is not JSON; check GITHUB_API_URL") from None


def _read_error_message(response: httpx.Response) -> str:
    try:
        return str(response.json()["message"])
    except ValueError, TypeError, KeyError:
        return "no reason given"


def _get_retry_delay(response: httpx.Response, attempt_count: int) -> float | None:
    """Return the seconds before the next attempt, or None if a retry would be useless or unsafe."""
    if response.is_server_error:
        return _get_backoff_delay(response.request.method, attempt_count)
    if response.status_code not in (403, 429):
        return None
    if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
        return int(retry_after)
    reset_time = response.headers.get("X-RateLimit-Reset", "")
    if response.headers.get("X-RateLimit-Remaining") == "0" and reset_time.isdecimal():
        return max(int(reset_time) - time.time(), 0) + 1
    return 60 if response.status_code == 429 or b"rate limit" in response.content else None


def _get_backoff_delay(method: str, attempt_count: int) -> float | None:
    """A failed POST may have taken effect, so a retry could duplicate the comment."""
    return None if method == "POST" else 0.5 * 4.0 ** (attempt_count - 1)
