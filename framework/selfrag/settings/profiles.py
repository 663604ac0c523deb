"""What each profile changes from the defaults."""

import shutil
from typing import Any

from selfrag.settings.cards import GIB, usable_card
from selfrag.settings.schema import Settings

# The gpu profile's generator takes 7 GiB of the card in half precision, and 13 GiB of main memory while it loads.
GPU_PROFILE_MEMORY, GPU_PROFILE_HOST_MEMORY = 14 * GIB, 20 * GIB
TENSOR_CORES = (7, 0)  # the first compute capability with matrix units for float16

_INSTRUCT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_GRANITE_3B = "ibm-granite/granite-4.0-micro"
_LARGE = {"model": _INSTRUCT, "learning_rate": 2e-4, "max_tokens": 1024, "batch_size": 32}

PROFILES: dict[str, dict[str, Any]] = {
    "laptop": {},
    "extractive": {
        "questions": {"synthetic_count": 600},
        "generator": {"model": "google/flan-t5-small"},
        "reflection": {"enabled": False},
        "tune": {"judged": 50},
        "eval": {"rag_k": [1, 2, 3], "setup_questions": 0},
    },
    "gpu": {
        "questions": {"writer": _GRANITE_3B, "synthetic_count": 8000},
        "search": {"depth": 50},
        "teacher": {"model": _INSTRUCT, "rows": 4000, "label_rows": 20000},
        "critic": {**_LARGE, "support_model": ""},
        "annotate": {"questions": 20000, "negatives": 1.0},
        "generator": {**_LARGE, "model": _GRANITE_3B, "epochs": 2},
        "reflection": {"questions": 5000, "layers": 0, "batch_size": 8},
        "listwise": {"questions": 20000},
        "training": {"checkpointing": True, "micro_batch": 8, "save_seconds": 120},
        "engine": {"precision": "auto", "rows": 128, "cache_mb": 8192},
        "decoding": {"k": 5},
        "self_search": {
            "model": _INSTRUCT,
            "questions": 20000,
            "learning_rate": 2e-4,
            "batch_size": 32,
            "steps": 500,
            "prompts": 8,
            "rl_learning_rate": 1e-5,
        },
        "tune": {"trials": 1000, "questions": 1000, "judged": 1000},
        "eval": {"rag_k": [1, 2, 3, 5], "judged": 1000, "setup_questions": 0},
    },
}


def profile_defaults(profile: str) -> dict[str, Any]:
    """Every setting's default under that profile, in this release."""
    return Settings.model_validate(PROFILES[profile]).model_dump(mode="json")


def default_profile() -> str:
    """``gpu`` where its models fit. Torch is asked only if a driver is there, as importing it takes seconds."""
    if not (shutil.which("nvidia-smi") and (card := usable_card())):
        return "laptop"
    import psutil

    has_room = card.memory >= GPU_PROFILE_MEMORY and psutil.virtual_memory().total >= GPU_PROFILE_HOST_MEMORY
    return "gpu" if has_room and card.capability >= TENSOR_CORES else "laptop"
