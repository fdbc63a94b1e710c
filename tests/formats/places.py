"""How the writer of fixtures, and their tests, reach a store, a server and a bucket."""

import hashlib
import json
import os
import urllib.parse

from cache_server.processes import Stoker, request
from harness import run_stoker

# Nodes were last heard when the fixture was written, so they must not expire for decades.
SETTINGS = "tokens = tokens\nmax-size = 1G\nnode-timeout = 250000h\nnode-expiry = 250000h\n"
NAMESPACES = {"default": "", "signed": "/ns/signed"}


def stoker_in(store, *words, **variables):
    """Its JSON. It must not warn, which is how a build tells of a cache that it cannot read."""
    variables = {"STOKER_CACHE_DIR": store, "STOKER_OFFLINE": 0} | variables
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = run_stoker(*words, "--json", env=environment)
    assert "warning" not in result.stderr, result.stderr
    return json.loads(result.stdout)


class Site(Stoker):
    """A server whose folder has its settings, its tokens file, and each token in a file."""

    def __init__(self, folder, *flags):
        super().__init__(folder, "--config", "server.conf", *flags)

    def header(self, token="admin"):
        return {"Authorization": "Bearer " + (self.folder / f"{token}.token").read_text().strip()}

    def variables(self, space="default", token="admin"):
        url, file = self.url + NAMESPACES[space], self.folder / f"{token}.token"
        return {"STOKER_CACHE_URL": url, "STOKER_TOKEN_FILE": file}

    def call(self, method, path, body=b""):
        status, answer = self.request(method, path, body, **self.header())
        assert status == 200, (method, path, answer)
        return answer

    def fingerprint(self, method, path, body):
        return hashlib.sha256(self.call(method, path, bytes.fromhex(body))).hexdigest()

    def listings(self):
        """What it says of itself in JSON, apart from what changes with time."""
        paths = ["/v1/stats", "/v1/releases", "/ns/signed/v1/releases", "/v1/fleet/nodes"]
        listings = {path: json.loads(self.call("GET", path)) for path in paths}
        for node in listings["/v1/fleet/nodes"]["nodes"]:
            del node["silence_ms"]
        return listings


class Bucket:
    """A prefix in SeaweedFS, through its filer, which needs no signature."""

    def __init__(self, s3, prefix):
        self.url = f"{s3.url}/{prefix}"
        self.port, self.root = s3.ports["filer.port"], f"/buckets/cache/{prefix}/"

    def _request(self, method, name, body=None, **headers):
        path = urllib.parse.quote(self.root + name)
        status, answer = request(self.port, method, path, body, **headers)
        assert status in (200, 201), (path, answer)
        return answer

    def download(self, folder, under=""):
        (folder / under).mkdir(parents=True)
        listing = json.loads(self._request("GET", under, Accept="application/json"))
        assert not listing["ShouldDisplayLoadMore"]
        for entry in listing["Entries"] or []:
            name = entry["FullPath"].removeprefix(self.root)
            if entry["Mode"] >> 31:  # Go's mark of a folder.
                self.download(folder, name + "/")
            else:
                (folder / name).write_bytes(self._request("GET", name))

    def upload(self, folder):
        for file in filter(os.path.isfile, folder.rglob("*")):
            self._request("PUT", str(file.relative_to(folder)), file.read_bytes())
