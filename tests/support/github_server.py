"""A mock GitHub on the loopback interface, with pagination, errors and a separate storage host."""

import io
import json
import re
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "ghs_notARealToken123"
BOT_USER = {"login": "github-actions[bot]", "type": "Bot"}


class MockHttpServer:
    """Responds with `handle_request(method, path, query, body) -> status, content, headers`."""

    def __init__(self, handle_request, ssl_context=None):
        self.requests = []  # method, path and Authorization header
        server = self

        class Handler(BaseHTTPRequestHandler):
            def handle_method(self):
                url = urlsplit(self.path)
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                server.requests.append((self.command, url.path, self.headers.get("Authorization")))
                status, content, headers = handle_request(
                    self.command, url.path, dict(parse_qsl(url.query)), body
                )
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PATCH = handle_method

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        if ssl_context:
            self._server.socket = ssl_context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class MockGitHub:
    def __init__(self):
        self.artifacts, self.comments = [], []
        self.commits = []  # of pull request 7 and of any comparison, unless `git_directory` is set
        self.git_directory = None  # a repository from which commits are listed and compared
        self.pull_requests = {}  # by number
        self.workflow_runs = []
        self.is_token_read_only = False  # true for a pull request from a fork
        self.injected_responses = {}  # (method, path suffix) -> responses to return before the normal one
        self._archives = {}
        self.api = MockHttpServer(self._handle_api_request)
        self.storage = MockHttpServer(lambda _, path, *__: (200, self._archives[int(path[1:])], {}))

    def close(self):
        self.api.close()
        self.storage.close()

    def add_artifact(
        self, files, commit, branch="main", name="sizetool-default", fork=False, expired=False, run_id=None
    ):
        artifact_id, content = len(self.artifacts) + 1, io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for member, data in files.items():
                archive.writestr(member, data)
        self._archives[artifact_id] = content.getvalue()
        workflow_run = {
            "id": run_id or artifact_id,
            "repository_id": 1,
            "head_repository_id": 1 + fork,
            "head_branch": branch,
            "head_sha": commit,
        }
        self.artifacts.insert(
            0, {"id": artifact_id, "name": name, "expired": expired, "workflow_run": workflow_run}
        )

    def add_pull_request(self, number, base_commit, head_commit, merge_commit=None, branch="main"):
        self.pull_requests[number] = {
            "number": number,
            "base": {"ref": branch, "sha": base_commit},
            "head": {"sha": head_commit},
            "merged_at": "2025-03-03T12:00:00Z" if merge_commit else None,
            "merge_commit_sha": merge_commit,
        }
        return self.pull_requests[number]

    def add_mock_comment(self, body, user):
        self.comments.append({"id": len(self.comments) + 1, "body": body, "user": user})
        return self.comments[-1]

    def _handle_api_request(self, method, path, query, body):
        if self.api.requests[-1][2] != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}, {}
        for (fault_method, path_suffix), responses in self.injected_responses.items():
            if fault_method == method and path.endswith(path_suffix) and responses:
                return responses.pop(0)
        if path == "/user" or (method != "GET" and self.is_token_read_only):
            return 403, {"message": "Resource not accessible by integration"}, {}
        if body and len(body["body"]) > 65_536:
            return 422, {"message": "Validation Failed"}, {}
        route = f"{method} {path.removeprefix('/repos/team/app/')}"
        if self.git_directory:
            try:
                if response := self._handle_commit_request(route, path, query):
                    return response
            except subprocess.CalledProcessError:
                return 404, {"message": "Not Found"}, {}
        if route.startswith("GET compare/"):
            page, headers = self._select_page(self.commits, path, query)
            return 200, {"commits": page}, headers
        if route == "GET actions/runs":
            runs = [each for each in self.workflow_runs if each["head_sha"] == query["head_sha"]]
            return 200, {"total_count": len(runs), "workflow_runs": runs}, {}
        if match := re.fullmatch(r"GET actions/(?:runs/(\d+)/)?artifacts", route):
            artifacts = [
                each
                for each in self.artifacts
                if query.get("name", each["name"]) == each["name"]
                and match[1] in (None, str(each["workflow_run"]["id"]))
            ]
            page, headers = self._select_page(artifacts, path, query)
            return 200, {"total_count": len(artifacts), "artifacts": page}, headers
        if match := re.fullmatch(r"GET actions/artifacts/(\d+)/zip", route):
            return 302, b"", {"Location": f"{self.storage.url}/{match[1]}?signature=secret"}
        if collections := {
            "GET issues/7/comments": [self.comments],
            "GET pulls/7/commits": [self.commits],
        }.get(route):
            return 200, *self._select_page(collections[0], path, query)
        if route == "POST issues/7/comments":
            return 201, self.add_mock_comment(body["body"], BOT_USER), {}
        if match := re.fullmatch(r"PATCH issues/comments/(\d+)", route):
            self.comments[int(match[1]) - 1] |= body
            return 200, self.comments[int(match[1]) - 1], {}
        return 404, {"message": "Not Found"}, {}

    def _handle_commit_request(self, route, path, query):
        if match := re.fullmatch(r"GET compare/(.+)\.\.\.(.+)", route):
            commits = self._list_commits("--reverse", f"{match[1]}..{match[2]}")
            if "per_page" not in query:
                return 200, {"commits": commits[-250:]}, {}
            page, headers = self._select_page(commits, path, query)
            return 200, {"commits": page}, headers
        if route == "GET commits":
            return 200, *self._select_page(self._list_commits(query["sha"]), path, query)
        if match := re.fullmatch(r"GET commits/(\w+)/pulls", route):
            return (
                200,
                [
                    each
                    for each in self.pull_requests.values()
                    if match[1]
                    in (
                        each["merge_commit_sha"],
                        *(commit["sha"] for commit in self._list_pull_request_commits(each)),
                    )
                ],
                {},
            )
        if match := re.fullmatch(r"GET pulls/(\d+)(/commits)?", route):
            pull_request = self.pull_requests[int(match[1])]
            if not match[2]:
                return 200, pull_request, {}
            return 200, *self._select_page(self._list_pull_request_commits(pull_request)[:250], path, query)
        return None

    def _list_pull_request_commits(self, pull_request):
        return self._list_commits(
            "--reverse", f"{pull_request['base']['sha']}..{pull_request['head']['sha']}"
        )

    def _list_commits(self, *arguments):
        command = ["git", "-C", self.git_directory, "log", "-z", "--format=%H %B", *arguments, "--"]
        entries = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\0")[:-1]
        return [{"sha": entry[:40], "commit": {"message": entry[41:].strip()}} for entry in entries]

    def _select_page(self, items, path, query):
        page_size, page_number = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        last_page = max(1, -(-len(items) // page_size))
        pages = {"prev": page_number - 1} if page_number > 1 else {}
        pages |= {"next": page_number + 1, "last": last_page} if page_number < last_page else {}
        links = (
            f'<{self.api.url}{path}?{urlencode(query | {"page": n})}>; rel="{rel}"'
            for rel, n in pages.items()
        )
        return items[(page_number - 1) * page_size : page_number * page_size], {
            "Link": ", ".join(links)
        } if pages else {}
