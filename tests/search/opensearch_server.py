"""Runs conda-forge's OpenSearch on a free loopback port, writing nothing into its installation."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

NOBODY = 65534
START_SECONDS = 180


@contextmanager
def running(prefix):
    """Yield the server's URL."""
    installed = Path(prefix).resolve() / "libexec" / "opensearch"
    as_root = os.geteuid() == 0  # which the server refuses
    # pytest's own folders, and perhaps TMPDIR, are closed to other users.
    with tempfile.TemporaryDirectory(prefix="selfrag-opensearch-", dir="/tmp" if as_root else None) as folder:
        home = Path(folder)
        for name in ("bin", "config"):
            shutil.copytree(installed / name, home / name)
        for name in ("lib", "modules", "agent"):
            if (installed / name).exists():
                shutil.copytree(installed / name, home / name, copy_function=_link)
        for name in ("logs", "plugins", "tmp"):
            (home / name).mkdir()
        if as_root:
            for path in (home, *home.rglob("*")):
                if path.is_dir() or path.stat().st_nlink == 1:
                    os.chown(path, NOBODY, NOBODY)
        environment = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(installed.parents[1] / "lib" / "jvm"),
            "OPENSEARCH_TMPDIR": str(home / "tmp"),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
        }
        settings = [
            "discovery.type=single-node",
            "network.host=127.0.0.1",
            "http.port=0",
            "transport.port=0",
            "node.portsfile=true",
            "cluster.routing.allocation.disk.threshold_enabled=false",
        ]
        command = [home / "bin" / "opensearch", *(f"-E{setting}" for setting in settings)]
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if as_root else {}
        with (home / "output").open("wb") as output:
            server = subprocess.Popen(command, cwd=home, env=environment, stdout=output, stderr=output, **user)
        try:
            yield _wait(server, home)
        finally:
            server.kill()
            server.wait()


def _link(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def _wait(server, home):
    ports = home / "logs" / "http.ports"
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if ports.exists() and (address := re.search(r"127\.0\.0\.1:\d+", ports.read_text(encoding="utf-8"))):
            url = f"http://{address.group()}"
            if httpx.get(f"{url}/_cluster/health?wait_for_status=yellow", timeout=60, trust_env=False).is_success:
                return url
        time.sleep(0.2)
    output = (home / "output").read_text(encoding="utf-8", errors="replace")
    raise RuntimeError(f'OpenSearch did not start. Under root, "nobody" must be able to read it.\n{output[-3000:]}')
