"""Programs from conda-forge, installed into the cache folder on first use."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path


def cache_dir() -> Path:
    return Path(os.environ.get("LANCEGATE_CACHE") or Path.home() / ".cache" / "lancegate")


def prefix(package: str) -> Path:
    """The folder that holds `package`: conda specs such as `nginx` or `maven openjdk=17`."""
    tools = cache_dir() / "tools"
    tools.mkdir(parents=True, exist_ok=True)
    folder = tools / package.replace("=", "-").replace(" ", "+")
    done = folder / ".installed"
    if done.exists():
        return folder
    # One lock for all packages: they share micromamba's download cache.
    with open(tools / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            _install(package, folder)
            done.touch()
    return folder


def tool(program: str, package: str | None = None) -> Path:
    """The path of `program`, from the package of the same name unless another is given."""
    folder = prefix(package or program)
    for path in (folder / "bin" / program, folder / "sbin" / program):
        if path.exists():
            return path
    raise FileNotFoundError(f"{folder} has no program named {program}")


def _install(package: str, folder: Path) -> None:
    micromamba = shutil.which("micromamba") or shutil.which("micromamba", path=cache_dir() / "bin")
    if micromamba is None:
        raise RuntimeError(f"the tests install {package} with micromamba, which is not on PATH")
    shutil.rmtree(folder, ignore_errors=True)
    command = [micromamba, "create", "--yes", "--quiet", "--prefix", str(folder)]
    command += ["--root-prefix", str(folder.parent / ".mamba")]
    command += ["--override-channels", "--channel", "conda-forge", *package.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"could not install {package}:\n{result.stdout}\n{result.stderr}")
