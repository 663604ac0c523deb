"""The peer: plain RAG on llama.cpp's server, with the run's base model at Q8_0 and all passages in one prompt."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from selfrag.files import cache_dir, fingerprint
from selfrag.models.chat_format import ChatPrompts
from selfrag.records import Hit
from selfrag.settings.schema import Settings

INSTALLER = Path(__file__).parents[2] / "scripts" / "install-server.sh"
TOKENS_PER_SLOT = 2048


def program(name: str) -> Path:
    prefix = os.environ.get("SELFRAG_TEST_LLAMA") or subprocess.check_output([INSTALLER, "llama"], text=True).strip()
    return Path(prefix, "bin", name)


def quantised_model(name: str, kind: str = "Q8_0") -> Path:
    """The model as a GGUF file in the cache. llama.cpp's own program quantises it."""
    path = cache_dir() / "gguf" / f"{fingerprint(name)}-{kind}.gguf"
    if not path.exists():
        from selfrag.models.backbone import Backbone
        from selfrag.models.export.gguf_file import write_gguf

        path.parent.mkdir(parents=True, exist_ok=True)
        write_gguf(Backbone.load(name, "cpu", 1, 1), whole := path.with_suffix(".f32"))
        part = path.with_suffix(".part")
        subprocess.run([program("llama-quantize"), whole, part, kind], check=True, capture_output=True)
        part.rename(path)
        whole.unlink()
    return path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(command: Sequence[object]) -> Iterator[str]:
    """The URL of a server that takes ``--port``, once it is healthy."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                if process.poll() is not None:
                    raise RuntimeError(f"This ended before it served: {' '.join(words)}")
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/health", timeout=60).is_success:
                        break
                time.sleep(0.02)
            yield url
        finally:
            process.kill()


class Peer:
    """Its system message is that of our candidates, and the server caches it."""

    def __init__(self, settings: Settings, threads: int) -> None:
        self._model, self._threads = quantised_model(settings.generator.model), threads
        self._prompts, self._limit = ChatPrompts.for_answers(settings.answer), settings.decoding.max_new_tokens
        self._http = httpx.Client(timeout=600)

    @contextmanager
    def started(self, slots: int = 1) -> Iterator[None]:
        options = ["--threads", self._threads, "--parallel", slots, "--ctx-size", slots * TOKENS_PER_SLOT]
        with running([program("llama-server"), "--model", self._model, *options]) as self._url:
            yield

    def answer(self, question: str, hits: Sequence[Hit]) -> str:
        turn = self._prompts.user_turn(question, "\n\n".join(hit.passage.content for hit in hits))
        messages = [{"role": "system", "content": self._prompts.with_passage}, {"role": "user", "content": turn}]
        body = {"messages": messages, "temperature": 0, "max_tokens": self._limit}
        reply = self._http.post(f"{self._url}/v1/chat/completions", json=body).raise_for_status()
        return reply.json()["choices"][0]["message"]["content"]
