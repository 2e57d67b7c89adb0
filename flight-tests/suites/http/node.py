"""Node.js and the TypeScript `lancedb` client, installed into the cache folder on first use."""

import fcntl
import os
import platform
import shutil
import subprocess
from pathlib import Path

from harness.tools import cache_dir, prefix

NODE = "nodejs=24"  # It runs TypeScript as it is.
VERSION = "0.40.0"


def _environment() -> dict[str, str]:
    return os.environ | {"PATH": f"{prefix(NODE) / 'bin'}{os.pathsep}{os.environ['PATH']}"}


def _modules() -> Path:
    environment = _environment()
    folder = cache_dir() / "tools" / f"lancedb-node-{VERSION}"
    processor = "x64" if platform.machine() == "x86_64" else "arm64"
    # The client's optional packages are its builds for each platform, and large ones for embedding models.
    build = "darwin-arm64" if platform.system() == "Darwin" else f"linux-{processor}-gnu"
    packages = [f"@lancedb/lancedb@{VERSION}", f"@lancedb/lancedb-{build}@{VERSION}", "apache-arrow@18.1.0"]
    with open(folder.with_name(f".{folder.name}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".installed").exists():
            flags = ["--omit=optional", "--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
            subprocess.run(
                ["npm", "install", "--prefix", str(folder), *flags, *packages], env=environment, check=True
            )
            (folder / ".installed").touch()
    return folder / "node_modules"


def run_script(script: Path, folder: Path, *args: str) -> str:
    """Runs a copy of the script in `folder`, where it finds the client, and returns what it prints."""
    (folder / "node_modules").symlink_to(_modules())
    line = ["node", str(shutil.copy(script, folder)), *args]
    result = subprocess.run(
        line, env=_environment(), capture_output=True, text=True, timeout=300, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
