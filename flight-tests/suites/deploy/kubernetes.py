"""A real kube-apiserver and etcd on loopback. They validate and store objects; nothing runs pods."""

import contextlib
import json
import re
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.credentials import Authority
from harness.tools import tool
from harness.wait import free_port, wait_until
from suites.deploy.daemon import daemon

TOKEN = "a-token-for-tests"


class Cluster:
    def __init__(self, folder: Path, port: int, authority: Authority) -> None:
        self.url = f"https://127.0.0.1:{port}"
        self._context = ssl.create_default_context(cadata=authority.cert)
        (folder / "ca.crt").write_text(authority.cert)
        self.kubeconfig = folder / "kubeconfig"
        config = {
            "clusters": [{"name": "c", "cluster": {"server": self.url, "certificate-authority": "ca.crt"}}],
            "users": [{"name": "u", "user": {"token": TOKEN}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))

    def request(self, path: str, body: Any = None) -> bytes:
        """GET, or POST with a body. Raises OSError with the server's words."""
        headers = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers)
        try:
            with urllib.request.urlopen(request, timeout=60, context=self._context) as reply:
                return bytes(reply.read())
        except urllib.error.HTTPError as error:
            raise OSError(error.read().decode()) from None

    def define(self, group: str, kind: str, version: str = "v1") -> None:
        """A stand-in for another project's kind. It checks metadata only."""
        plural = re.sub("y$", "ie", kind.lower()) + "s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "schema": schema}
        names = {"kind": kind, "plural": plural}
        metadata = {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
        spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [served]}
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        self.request(path, {"metadata": metadata, "spec": spec})
        wait_until(lambda: b'"Established","status":"True"' in self.request(f"{path}/{plural}.{group}"), kind)


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[Cluster]:
    authority, port = Authority(), free_port()
    tls = authority.issue().save(folder)
    (folder / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd: list[str | Path] = [
        tool("etcd", "etcd=3.4"),
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
        "--unsafe-no-fsync",
    ]
    apiserver: list[str | Path] = [
        tool("kube-apiserver", "kubernetes-server=1.34"),
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={tls['cert_file']}",
        f"--tls-private-key-file={tls['key_file']}",
        "--token-auth-file=tokens.csv",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--service-account-issuer=tests",
        f"--service-account-key-file={tls['cert_file']}",
        f"--service-account-signing-key-file={tls['key_file']}",
        # No controller makes each namespace's default account.
        "--disable-admission-plugins=ServiceAccount",
        "--watch-cache=false",
    ]
    api = Cluster(folder, port, authority)
    with (
        daemon(etcd, folder, lambda: urllib.request.urlopen(f"{store}/health", timeout=5).read()),
        daemon(apiserver, folder, lambda: api.request("/readyz")),
    ):
        yield api
