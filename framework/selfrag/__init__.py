"""Turn a team's documents into a specialised Self-RAG model.

The names in ``__all__`` are public; every other module is private. They load on first use, so that
importing the package stays quick.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"
__all__ = [
    "Answer",
    "Document",
    "Question",
    "Run",
    "SelfRAG",
    "SelfRAGError",
    "adapt",
    "create_app",
    "create_mcp_server",
    "export",
    "load_domain",
    "preview",
    "publish",
    "show_file",
]

_HOMES = {
    "Answer": "records",
    "Document": "records",
    "Question": "records",
    "SelfRAGError": "errors",
    "export": "publishing.export",
    "publish": "publishing.hub",
    "create_app": "serving.app",
    "create_mcp_server": "serving.mcp_server",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'selfrag' has no attribute {name!r}")
    return getattr(import_module(f"selfrag.{_HOMES.get(name, 'api')}"), name)
