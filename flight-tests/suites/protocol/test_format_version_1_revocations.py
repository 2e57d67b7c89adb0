"""Today's binary opens a stored revocation."""

import shutil

from harness.credentials import ADMIN_ROLE, SECRET, token
from harness.format_samples import REVOKED


def test_it_ends_only_the_earlier_tokens_of_its_subject(serve, tmp_path):
    config = {
        "state": shutil.copytree(REVOKED, tmp_path / "_state"),
        "auth": {"secret": SECRET, "roles": ADMIN_ROLE},
    }
    server = serve(tmp_path, config=config)
    revoked = server.connect_flight(token=token("admin", sub="ada", iat=1))
    assert revoked.fails(lambda: revoked.get("SELECT 1")).name == "ERR_UNAUTHENTICATED"
    assert server.connect(token=token("admin", sub="bob", iat=1)).value("SELECT 1") == 1
