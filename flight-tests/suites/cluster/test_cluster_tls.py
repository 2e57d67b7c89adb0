"""With `[tls]` the worker port speaks only TLS, and a replica shares work only with peers that it trusts."""

import ssl
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness.credentials import Authority, Certificate, token
from harness.lake import tuples
from harness.minio import Bucket
from harness.rpc import Rpc
from harness.server import Server, Servers
from harness.wait import free_port, wait_until
from suites.cluster.tables import RIGHT_TOTALS, TOTALS, WIDE
from suites.cluster.tap import Tap
from suites.cluster.trio import Trio

AUTHORITY = Authority()
CLIENT = AUTHORITY.issue()
# No certificate names this address.
HOST = "127.0.0.2"


def with_tls(folder: Path, certificates: Sequence[Certificate], **more: Path) -> list[Mapping[str, Any]]:
    for number in range(len(certificates)):
        (folder / str(number)).mkdir()
    return [{"tls": own.save(folder / str(number)) | more} for number, own in enumerate(certificates)]


def ask(server: Server) -> None:
    client = server.connect_flight(
        token=token("admin"), tls_root_certs=AUTHORITY.cert, cert_chain=CLIENT.cert, private_key=CLIENT.key
    )
    assert tuples(client.get(TOTALS)) == RIGHT_TOTALS


def who_works(trio: Trio) -> list[bool]:
    trio.forget()
    ask(trio.replicas[0])
    return list(map(bool, trio.files_read()))


def test_nothing_crosses_in_the_clear(serve: Servers, warehouse: Bucket, tmp_path: Path) -> None:
    """A fourth replica reaches the three workers through taps."""
    configs = with_tls(tmp_path, [AUTHORITY.issue()] * 3)
    with Trio(serve, warehouse, configs) as trio, ExitStack() as stack:
        taps = [stack.enter_context(Tap(int(worker.split(":")[1]))) for worker in trio.workers]
        own = f"127.0.0.1:{free_port()}"
        cluster = {"listen": own, "peers": [own, *(tap.address for tap in taps)], "min_bytes": 0}
        ask(trio.start(0, {"cluster": cluster}))
        assert any(trio.files_read()[1:])
        sent = b"".join(stream for tap in taps for stream in tap.streams)
        assert (b"wide" in sent, b"PRI * HTTP/2.0" in sent) == (False, False)
        with Rpc(trio.workers[1]) as plain:
            assert plain.call("worker.WorkerService/GetWorkerInfo", b"").status == "UNAVAILABLE"


def test_a_replica_trusts_its_own_certificate_and_the_one_before(
    serve: Servers, warehouse: Bucket, tmp_path: Path
) -> None:
    old, new = AUTHORITY.issue(), AUTHORITY.issue()
    with Trio(serve, warehouse, with_tls(tmp_path, [old, old, new]), host=HOST) as trio:
        assert who_works(trio) == [True, True, False]
        new.save(tmp_path / "0")
        wait_until(lambda: all(who_works(trio)), "the renewed certificate to be used")


def test_a_shuffle_is_answered_while_one_replica_alone_has_the_new_certificate(
    serve: Servers, warehouse: Bucket, tmp_path: Path
) -> None:
    """It trusts the others, who do not trust it."""
    old, new = AUTHORITY.issue(), AUTHORITY.issue()
    groups = "SELECT count(*) FROM (SELECT v, count(*) FROM wide GROUP BY v)"
    with Trio(serve, warehouse, with_tls(tmp_path, [old] * 3)) as trio:
        new.save(tmp_path / "0")
        address = ("127.0.0.1", trio.replicas[0].port)
        wait_until(lambda: ssl.get_server_certificate(address) == new.cert, "the new certificate to be used")
        for replica in trio.replicas:
            client = replica.connect_flight(token=token("admin"), tls_root_certs=AUTHORITY.cert)
            if replica is trio.replicas[0]:
                assert "Shuffle" in str(tuples(client.get(f"EXPLAIN {groups}")))
            for _ in range(2):
                assert tuples(client.get(groups)) == [(len(WIDE["v"].unique()),)]


def test_an_authority_vouches_for_peers_whatever_their_names(
    serve: Servers, warehouse: Bucket, tmp_path: Path
) -> None:
    """The worker port asks for no client's certificate, even if the clients' port does."""
    (trusted := tmp_path / "ca.crt").write_text(AUTHORITY.cert)
    certificates = [AUTHORITY.issue(), AUTHORITY.issue(), Authority("other").issue()]
    configs = with_tls(tmp_path, certificates, client_ca_file=trusted)
    with Trio(serve, warehouse, configs, HOST, ca_file=trusted) as trio:
        assert who_works(trio) == [True, True, False]


def test_a_worker_without_tls_gets_no_work(serve: Servers, warehouse: Bucket, tmp_path: Path) -> None:
    with Trio(serve, warehouse, [*with_tls(tmp_path, [AUTHORITY.issue()] * 2), {}]) as trio:
        assert who_works(trio) == [True, True, False]
