"""Check that every extra resolves, with the constraints, on each supported platform and Python. Only metadata is read.

Extras are resolved together: where a set of them has a solution under the constraints, so has each one alone, with or
without the constraints. With --sizes, print what a plain install downloads on each platform instead.
"""

import argparse
import os
import subprocess
import sys
import tomllib
from itertools import product
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
ARM_LINUX = "aarch64-manylinux_2_35"
PLATFORMS = ("x86_64-manylinux_2_34", ARM_LINUX, "aarch64-apple-darwin", "x86_64-pc-windows-msvc")
OLDEST_MACOS = "14.0"
# vLLM needs NumPy 2 and scispaCy NumPy 1, so no environment holds both. "dev" includes scispaCy.
EXCLUSIVE = ({"vllm"}, {"scispacy", "dev"})


def resolve(platform: str, python: str, extras: set[str], *options: str) -> subprocess.CompletedProcess[str]:
    """Wheels only, so that no user needs a compiler. The exception is scispaCy's nmslib, on Linux for Arm."""
    command = [find_uv_bin(), "pip", "compile", "pyproject.toml", "-c", "constraints.txt"]
    command += [] if platform == ARM_LINUX and "scispacy" in extras else ["--only-binary", ":all:"]
    command += ["--python", sys.executable, "--python-platform", platform, "--python-version", python, *options]
    command += [f"--extra={extra}" for extra in sorted(extras)]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8")


def check(pythons: list[str], extras: set[str]) -> int:
    cases = list(product(PLATFORMS, pythons, [extras - left_out for left_out in EXCLUSIVE]))
    results = []
    for case in cases:  # most need nothing that the earlier ones did not put in uv's cache
        cached = resolve(*case, "--offline")
        results.append(resolve(*case) if cached.returncode else cached)
    failures = [(case, result) for case, result in zip(cases, results, strict=True) if result.returncode]
    for (platform, python, chosen), result in failures:
        print(f"{platform}, Python {python}, extras {', '.join(sorted(chosen))}:\n{result.stderr}", file=sys.stderr)
    print(f"{len(cases) - len(failures)} of {len(cases)} sets of extras, platform and Python resolve.")
    return bool(failures)


def print_sizes(python: str) -> None:
    for platform in PLATFORMS:
        result = resolve(platform, python, set(), "--format", "pylock.toml")
        result.check_returncode()
        sizes = {each["name"]: each["wheels"][-1]["size"] / 1e6 for each in tomllib.loads(result.stdout)["packages"]}
        torch = sum(size for name, size in sizes.items() if name.startswith(("torch", "triton", "nvidia-", "cuda-")))
        print(f"{platform}: {sum(sizes.values()):,.0f} MB, of which torch and any CUDA libraries are {torch:,.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", action="store_true")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    claimed = [line.split()[-1] for line in project["classifiers"] if line.startswith("Programming Language :: Python")]
    if parser.parse_args().sizes:
        print_sizes(claimed[0])
    else:
        sys.exit(check(claimed, set(project["optional-dependencies"])))
