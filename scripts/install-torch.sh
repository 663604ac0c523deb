#!/bin/sh
# On Linux with no NVIDIA driver, install torch's CPU build: the default one brings gigabytes of CUDA libraries.
# Usage: install-torch.sh PYTHON [PIP OPTIONS]. TORCH=default leaves the choice to pip, as for an image that will get a GPU.
set -eu

python=$1
shift
if [ "${TORCH:-}" = default ] || [ "$(uname -s)" != Linux ] || command -v nvidia-smi >/dev/null; then exit 0; fi
constraints=$(dirname "$0")/../constraints.txt
pin=$(grep '^torch==' "$constraints")

# pip finds this build where it is installed already, or where pip's own sources have it. uv knows PyTorch's index.
"$python" -m pip install --quiet --no-deps "$@" "$pin+cpu" 2>/dev/null || {
    "$python" -m pip install --quiet -c "$constraints" uv &&
        "$python" -m uv pip install --python "$python" --no-deps --torch-backend cpu "$pin"
} || echo "warning: torch's CPU build could not be fetched, so the much larger default one is installed." >&2
