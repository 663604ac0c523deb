"""A reply in the form of each of OpenAI's three APIs, whole or as server-sent events.

The search picks its answer only at its end. So a stream starts then, and has a chunk for each segment.
"""

import json
import secrets
import time
from collections.abc import Iterable
from typing import Any

from fastapi.responses import StreamingResponse

from selfrag.serving.chat_replies import Reply
from selfrag.serving.openai_schemas import Chat, Choosing, Input, Prompt

Json = dict[str, Any]


def chat_completion(body: Chat, reply: Reply) -> Json | StreamingResponse:
    whole = {"message": {"role": "assistant", "content": reply.text}}
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in reply.pieces), {}]
    kind = "chat.completion.chunk" if body.stream else "chat.completion"
    return _completion(body, reply, _head("chatcmpl-", kind, body.model), whole, [{"delta": d} for d in deltas])


def text_completion(body: Prompt, reply: Reply) -> Json | StreamingResponse:
    whole, *parts = ({"text": text, "logprobs": None} for text in (reply.text, *reply.pieces, ""))
    return _completion(body, reply, _head("cmpl-", "text_completion", body.model), whole, parts)


def response(body: Input, reply: Reply) -> Json | StreamingResponse:
    head = _head("resp_", "response", body.model)
    head |= {"created_at": head.pop("created"), "tools": [], "tool_choice": "none", "parallel_tool_calls": False}
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    item = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant", "status": "completed"}
    usage = {
        "input_tokens": reply.tokens_read,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": reply.tokens_written,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": reply.tokens_read + reply.tokens_written,
    }
    whole = {**head, "status": "completed", "output": [{**item, "content": [part]}], "usage": usage, **reply.fields}
    if not body.stream:
        return whole
    begun, place = {**head, "status": "in_progress", "output": []}, {"output_index": 0}
    within = {**place, "item_id": item["id"], "content_index": 0}
    events: list[tuple[str, Json]] = [
        ("created", {"response": begun}),
        ("in_progress", {"response": begun}),
        ("output_item.added", {**place, "item": {**item, "status": "in_progress", "content": []}}),
        ("content_part.added", {**within, "part": {**part, "text": ""}}),
        *(("output_text.delta", {**within, "delta": piece, "logprobs": []}) for piece in reply.pieces),
        ("output_text.done", {**within, "text": reply.text, "logprobs": []}),
        ("content_part.done", {**within, "part": part}),
        ("output_item.done", {**place, "item": {**item, "content": [part]}}),
        ("completed", {"response": whole}),
    ]
    rows = [{"type": f"response.{name}", "sequence_number": n, **data} for n, (name, data) in enumerate(events)]
    return _stream(f"event: {row['type']}\ndata: {json.dumps(row)}" for row in rows)


def _head(prefix: str, kind: str, model: str) -> Json:
    return {"id": prefix + secrets.token_hex(12), "object": kind, "created": int(time.time()), "model": model}


def _completion(body: Choosing, reply: Reply, head: Json, whole: Json, parts: list[Json]) -> Json | StreamingResponse:
    """``whole`` is the content of the one choice, and ``parts`` that of its chunks, of which the last is empty."""
    read, written = reply.tokens_read, reply.tokens_written
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    def choice(content: Json, ending: str | None = "stop") -> Json:
        return {**head, "choices": [{"index": 0, **content, "finish_reason": ending}]}

    if not body.stream:
        return {**choice(whole), "usage": usage, **reply.fields}
    chunks = [*(choice(part, None) for part in parts[:-1]), {**choice(parts[-1]), **reply.fields}]
    if body.stream_options and body.stream_options.include_usage:
        chunks.append({**head, "choices": [], "usage": usage})
    return _stream(f"data: {data}" for data in (*map(json.dumps, chunks), "[DONE]"))


def _stream(events: Iterable[str]) -> StreamingResponse:
    return StreamingResponse((f"{event}\n\n" for event in events), media_type="text/event-stream")
