"""A small API server in memory, for kinds and fields that the lab's Kubernetes does not have.

It has discovery, lists, watches, merge patches with their preconditions, Bindings and evictions. It checks no
schema and runs no controller.
"""

import contextlib
import copy
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from app.lab.process import LOOPBACK
from app.model.scalars import write_time

_PATH = re.compile(r"(/api/v1|/apis/[^/]+/[^/]+)(?:/namespaces/[^/]+)?/([^/]+)(?:/([^/]+))?(?:/([^/]+))?")
_USUAL = (
    "v1/Node",
    "v1/Pod",
    "v1/Namespace",
    "v1/ConfigMap",
    "v1/PersistentVolume",
    "v1/PersistentVolumeClaim",
)


class Refused(Exception):
    """With a status code."""


class ApiServer(ThreadingHTTPServer):
    """It has one namespace. An object is the same in all versions of its kind."""

    request_queue_size = 256

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Handler)
        self.served = set(_USUAL)
        self.refused = {}  # status codes, by a pattern for "METHOD /path"
        self.requests = []
        self.objects, self.events = {}, []  # by plural and name; each with its plural
        self.changed = threading.Condition()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def kubeconfig(self, folder):
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"http://{LOOPBACK}:{self.server_port}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "users": [],
            "current-context": "c",
        }
        (path := folder / "kubeconfig").write_text(json.dumps(config))
        return path

    def add(self, *objects):
        for obj in map(copy.deepcopy, objects):
            obj["metadata"] |= {
                "uid": f"uid-{len(self.events)}",
                "creationTimestamp": write_time(time.time()),
            }
            self._record("ADDED", _plural(obj["kind"]), obj)

    def get(self, plural, name):
        return self.objects[plural, name]

    def patch(self, plural, name, patch):
        with self.changed:
            if (obj := self.objects.get((plural, name))) is None:
                raise Refused(404)
            for field in ("uid", "resourceVersion"):
                if patch.get("metadata", {}).get(field) not in (None, "", obj["metadata"][field]):
                    raise Refused(409)
            return self._record("MODIFIED", plural, _merged(copy.deepcopy(obj), patch))

    def delete(self, plural, name):
        self._record("DELETED", plural, copy.deepcopy(self.objects[plural, name]))

    def clear(self):
        self.refused = {}
        for key in list(self.objects):
            self.delete(*key)
        self.requests.clear()

    def count(self, pattern):
        return sum(re.search(pattern, request) is not None for request in list(self.requests))

    def kinds_at(self, root):
        version = root.split("/", 2)[2]
        split = (kind.rpartition("/") for kind in self.served)
        return {_plural(name): name for of, _, name in split if of == version}

    def _record(self, change, plural, obj):
        with self.changed:
            obj["metadata"]["resourceVersion"] = str(len(self.events) + 1)
            self.objects[plural, obj["metadata"]["name"]] = obj
            if change == "DELETED":
                del self.objects[plural, obj["metadata"]["name"]]
            self.events.append((plural, change, obj))
            self.changed.notify_all()
            return obj


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(request := f"{self.command} {self.path}")
        try:
            for pattern, status in self.server.refused.items():
                if re.search(pattern, request):
                    raise Refused(status)
            status, reply = 200, self._answer(url.path, dict(parse_qsl(url.query)), json.loads(sent or "{}"))
        except Refused as refusal:
            status, reply = refusal.args[0], {"kind": "Status", "code": refusal.args[0], "message": "refused"}
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.end_headers()
            for part in [reply] if isinstance(reply, dict) else reply:
                self.wfile.write(json.dumps(part).encode() + b"\n")

    do_POST = do_PATCH = do_GET

    def _answer(self, path, query, body):
        server = self.server
        if path == "/apis":
            versions = {kind.rpartition("/")[0] for kind in server.served} - {"v1"}
            return {"groups": [{"versions": [{"groupVersion": version}]} for version in versions]}
        if re.fullmatch("/apis/[^/]+/[^/]+", path):
            return {"resources": [{"name": plural} for plural in server.kinds_at(path)]}
        if not (parts := _PATH.fullmatch(path)) or parts[2] not in server.kinds_at(parts[1]):
            raise Refused(404)
        root, plural, name, part = parts.groups()
        version = {"apiVersion": root.split("/", 2)[2]}
        if "watch" in query:
            return self._watch(root, plural, query, version)
        if not name:
            return self._list(plural, query) | version | {"kind": f"{server.kinds_at(root)[plural]}List"}
        if (plural, name) not in server.objects:
            raise Refused(404)
        if self.command == "GET" or "dryRun" in query:
            return server.get(plural, name)
        if part == "eviction":
            return server.delete(plural, name) or {}
        if part == "binding":
            body = {"metadata": body["metadata"], "spec": {"nodeName": body["target"]["name"]}}
            body["status"] = {"phase": "Running", "conditions": None}
        return server.patch(plural, name, body)

    def _list(self, plural, query):
        """As for any built-in kind, its items state neither their kind nor their version."""
        wanted = query.get("fieldSelector", "").partition("=")[2]
        with self.server.changed:
            found = [
                obj
                for (of, name), obj in self.server.objects.items()
                if of == plural and wanted in ("", name)
            ]
            items = [_merged(copy.deepcopy(obj), {"kind": None, "apiVersion": None}) for obj in found]
            items = [] if "labelSelector" in query else items
            return {"metadata": {"resourceVersion": str(len(self.server.events))}, "items": items}

    def _watch(self, root, plural, query, version):
        server, sent = self.server, int(query["resourceVersion"])
        deadline = time.monotonic() + int(query["timeoutSeconds"])
        while time.monotonic() < deadline and plural in server.kinds_at(root):
            with server.changed:
                if sent == len(server.events):
                    server.changed.wait(deadline - time.monotonic())
                events, sent = server.events[sent:], len(server.events)
            yield from (
                {"type": change, "object": obj | version} for of, change, obj in events if of == plural
            )


def _plural(kind):
    return kind.lower() + ("es" if kind.endswith("s") else "s")


def _merged(obj, patch):
    for key, value in patch.items():
        if value is None:
            obj.pop(key, None)
        else:
            obj[key] = _merged(obj.get(key) or {}, value) if isinstance(value, dict) else value
    return obj
