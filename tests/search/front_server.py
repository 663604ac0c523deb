"""A loopback proxy in front of OpenSearch. It can pose as Elasticsearch, want credentials, use TLS, and fail.

Posing exercises the real ``elasticsearch`` client and our requests' form. It is not Elasticsearch: native vector
requests are checked for their shape and then rewritten as scripts.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

_SCRIPT = (
    "double s = 0; def v = doc['vector'];"
    "for (int i = 0; i < v.size(); i++) { s += (v.get(i) - 10 * i) * params.q[i]; } return Math.max(0.0, (1 + s) / 2);"
)


class Front(ThreadingHTTPServer):
    """``intercept(method, path, lines)`` may return a ``(status, body)`` to send in place of the server's."""

    def __init__(self, upstream, version=None, authorization=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.upstream = httpx.Client(base_url=upstream, timeout=60, trust_env=False, verify=False)
        self.version = version
        self.authorization = authorization
        self.intercept = lambda method, path, lines: None
        self.requests = []
        self.agents = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()
        self.upstream.close()

    def answer(self, method, path, headers, lines):
        self.requests.append((method, path.partition("?")[0]))
        self.agents.add(re.split("[/ ]", headers.get("user-agent", ""))[0])
        if self.authorization and headers.get("authorization") != self.authorization:
            return 401, {"error": f"cannot authenticate {headers.get('authorization')}"}
        if reply := self.intercept(method, path, lines):
            return reply
        if self.version:
            major = int(self.version.partition(".")[0])
            dialects = {re.search(r"with=(\d+)|$", headers.get(name, ""))[1] for name in ("accept", "content-type")}
            if dialects - {None, str(major), str(major - 1)}:
                return 400, {"error": {"type": "media_type_header_exception", "reason": "Invalid media-type value"}}
            if path == "/":
                return 200, {"version": {"number": self.version}, "tagline": "You Know, for Search"}
            lines = [_without_native_vectors(line) for line in lines]
        content = "".join(json.dumps(line) + "\n" for line in lines)
        reply = self.upstream.request(method, path, content=content, headers={"content-type": "application/json"})
        return reply.status_code, reply.json()


def _without_native_vectors(line):
    if field := line.get("mappings", {}).get("properties", {}).get("vector"):
        assert (field["type"], field["similarity"]) == ("dense_vector", "cosine") and field["dims"] > 0
        line["mappings"]["properties"]["vector"] = {"type": "double", "index": False}
    elif "vector" in line and line["vector"][-1] <= 1:  # a copied document has been rewritten already
        assert abs(sum(x * x for x in line["vector"]) - 1) < 1e-4
        line["vector"] = [x + 10 * i for i, x in enumerate(line["vector"])]
    elif knn := line.pop("knn", None):
        assert knn["field"] == "vector" and knn["k"] <= knn["num_candidates"] <= 10_000
        script = {"source": _SCRIPT, "params": {"q": knn["query_vector"]}}
        line["query"] = {"script_score": {"query": knn["filter"], "script": script}}
    return line


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        lines = [json.loads(line) for line in self.rfile.read(int(self.headers.get("content-length", 0))).splitlines()]
        status, body = self.server.answer(self.command, self.path, self.headers, lines)
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        if self.server.version and status != 401:
            self.send_header("x-elastic-product", "Elasticsearch")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def log_message(self, *arguments):
        pass
