import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the default torch has no CUDA libraries")


def test_the_readme_and_the_guide_name_every_extra():
    extras = set(
        tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    )
    for page in ("README.md", "docs/guides/installing.md"):
        assert extras - set(re.findall(r"`(\w+)`", (ROOT / page).read_text(encoding="utf-8"))) == set(), page


@pytest.fixture
def installs(tmp_path):
    """What install-torch.sh asks of a stand-in for Python, whose pip may lack the CPU build."""

    def run(*, pip_has_it=True, driver=False, **environment):
        for tool in ("uname", "dirname", "grep", *["nvidia-smi"] * driver):
            (tmp_path / tool).symlink_to(shutil.which(tool) or shutil.which("true"))
        python = tmp_path / "python"
        python.write_text(f'#!/bin/sh\necho "$*"\ncase "$*" in *+cpu) exit {int(not pip_has_it)} ;; esac\n')
        python.chmod(0o755)
        command = [ROOT / "scripts" / "install-torch.sh", python]
        return subprocess.check_output(
            command, env={"PATH": os.fspath(tmp_path), **environment}, text=True
        ).splitlines()

    return run


@linux
def test_with_no_gpu_the_cpu_build_comes_from_pips_own_sources_first(installs):
    (only,) = installs()
    assert re.fullmatch(r"-m pip install .* torch==[\d.]+\+cpu", only)


@linux
def test_otherwise_uv_fetches_it(installs):
    assert re.fullmatch(r"-m uv pip install .* --torch-backend cpu torch==[\d.]+", installs(pip_has_it=False)[-1])


@linux
@pytest.mark.parametrize("machine", [{"driver": True}, {"TORCH": "default"}])
def test_a_gpu_keeps_the_default_build(installs, machine):
    assert installs(**machine) == []
