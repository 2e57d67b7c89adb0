"""Programs from conda-forge, installed into the cache folder on first use."""

import asyncio
import fcntl
import os
import shutil
from pathlib import Path

import rattler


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
    with open(tools / f".{folder.name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            asyncio.run(_install(package.split(), folder))
            done.touch()
    return folder


def tool(program: str, package: str | None = None) -> Path:
    """The path of `program`, from the package of the same name unless another is given."""
    folder = prefix(package or program)
    for path in (folder / "bin" / program, folder / "sbin" / program):
        if path.exists():
            return path
    raise FileNotFoundError(f"{folder} has no program named {program}")


async def _install(specs: list[str], folder: Path) -> None:
    downloads = folder.parent / ".downloads"
    gateway = rattler.Gateway(cache_dir=downloads / "index")
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, gateway=gateway, virtual_packages=machine)
    await rattler.install(records, folder, cache_dir=downloads / "packages", show_progress=False)
