"""What can be known of the image without building it."""

import json
import re
import tomllib

import yaml

from harness.credentials import SECRET, token
from harness.server import REPOSITORY
from suites.deploy.chart import CHART

DOCKERFILE = (REPOSITORY / "Dockerfile").read_text()
COPIED = {
    source
    for line in re.findall(r"^COPY (?!--from)(.*)", DOCKERFILE, re.MULTILINE)
    for source in line.split()[:-1]
}


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def test_the_context_is_what_is_copied():
    let_in = re.findall(r"^!(.*)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE)
    assert set(let_in) == COPIED
    assert [source for source in COPIED if not (REPOSITORY / source).exists()] == []


def test_the_build_needs_nothing_else():
    for file in REPOSITORY.glob("src/**/*.rs"):
        for path in re.findall(
            r'include_(?:str|bytes)!\("(.*?)"\)', file.read_text().split("#[cfg(test)]")[0]
        ):
            assert (file.parent / path).resolve().relative_to(REPOSITORY).parts[0] in COPIED, (file, path)
    manifest = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())
    # The layer of dependencies has only an empty main.rs.
    assert not {"lib", "bench", "test", "example", "workspace"} & set(manifest)
    assert f"BUILD_IMAGE=rust:{manifest['package']['rust-version']}-" in DOCKERFILE


def test_the_chart_runs_as_the_images_user():
    security = yaml.safe_load((CHART / "values.yaml").read_text())["podSecurityContext"]
    assert instruction("USER") == f"{security['runAsUser']}:{security['runAsGroup']}"


def test_the_default_command_serves_given_a_secret(serve, tmp_path):
    here = instruction("CMD").replace("/data", str(tmp_path)).replace("0.0.0.0:50051", "127.0.0.1:0")
    command, *args = json.loads(here)
    env = {"LANCEGATE_AUTH_SECRET": SECRET, "LANCEGATE_AUTH__ROLES__ADMIN__ADMIN": "true"}
    server = serve(command=command, args=args, listen=None, env=env)
    assert server.connect(token=token("admin")).column("SHOW DATABASES") == ["default"]
