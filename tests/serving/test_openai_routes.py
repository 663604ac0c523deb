import json
from dataclasses import replace

import httpx
import openai
import pytest

import selfrag
from selfrag.decoding.beam import Decoded
from selfrag.records import Answer, Passage, Turn
from selfrag.reporting.answers import caveat
from selfrag.serving.chat_replies import bare_answer, reply_of
from selfrag.serving.service import Served

QUESTION = "What causes cholera?"
USER = [{"role": "user", "content": QUESTION}]
SITE = "http://localhost:3000"


@pytest.fixture(scope="module")
def served(start):
    """A client, its server's URL, and each query that the server has answered."""
    with start(cors=[SITE + "/"]) as (url, service):
        queries, answer = [], service.answerer.answer
        service.answerer.answer = lambda asked, *rest: queries.extend(asked) or answer(asked, *rest)
        yield openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0), url, queries


def say(client, messages=USER, **options):
    return client.chat.completions.create(model="paper", messages=messages, **options).choices[0].message.content


def test_few_models_are_listed_with_their_meaning_and_the_old_names_work(served):
    client, *_ = served
    assert [bool(model.description) for model in client.models.list()] == [True] * 4
    for name in ("self-rag", "one-step"):
        assert client.models.retrieve(name).id == client.chat.completions.create(model=name, messages=USER).model


def test_earlier_turns_are_the_history_without_our_marks_or_their_images(served):
    client, _, queries = served
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 600_000}}
    earlier = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]},
        {"role": "assistant", "content": "A germ. [1]\n\nDoubtful: confidence is low.\n\n[1] Cholera (cholera.md)"},
    ]
    say(client, earlier + USER)
    assert (queries[-1].text, queries[-1].history) == (
        QUESTION,
        (Turn("user", "What is this?"), Turn("assistant", "A germ.")),
    )
    with pytest.raises(openai.BadRequestError, match="text only"):
        say(client, earlier[:2])


def test_completions_and_responses_give_the_same_text_whole_or_streamed(served):
    client, _, queries = served
    text = say(client)
    assert client.completions.create(model="paper", prompt=QUESTION).choices[0].text == text
    chunks = client.completions.create(model="paper", prompt=f"user: {QUESTION}\nassistant: ", stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == text
    assert client.responses.create(model="paper", input=USER).output_text == text
    with client.responses.stream(model="paper", input=QUESTION) as stream:
        assert "".join(event.delta for event in stream if event.type == "response.output_text.delta") == text
        assert stream.get_final_response().output_text == text
    client.completions.create(model="paper", prompt="system: Be brief.\nuser: a\nassistant: b\nuser: c\nassistant: ")
    assert (queries[-1].text, queries[-1].history) == ("c", (Turn("user", "a"), Turn("assistant", "b")))


def test_a_response_format_is_followed_or_refused(served):
    client, *_ = served

    def shaped(**properties):
        schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in properties.items()}}
        return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}

    whole = json.loads(say(client, response_format={"type": "json_object"}))
    assert "[1]" in whole["answer"] and whole["sources"][0].startswith("[1] ")
    part = json.loads(say(client, response_format=shaped(answer="string", confidence="number")))
    assert list(part) == ["answer", "confidence"] and part["confidence"] == whole["confidence"]
    with pytest.raises(openai.BadRequestError, match=r"confidence \(number\)"):
        say(client, response_format=shaped(mood="string"))


@pytest.mark.parametrize("wanted", [{"title": QUESTION}, {"tags": ["clinic"]}, {"follow_ups": []}])
def test_open_webuis_hidden_prompts_cost_no_search(served, wanted):
    client, _, queries = served
    chat = f"<chat_history>\nUSER: {QUESTION}\nASSISTANT: {'A germ. ' * 400}\n</chat_history>"
    prompt, before = f'### Task:\nDescribe the chat.\nJSON: {{ "{next(iter(wanted))}": "..." }}\n{chat}', len(queries)
    assert json.loads(say(client, [{"role": "user", "content": prompt}])) == wanted and len(queries) == before


def test_only_the_named_origins_may_call_from_a_browser(served, served_run):
    def allowed(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        reply = httpx.options(f"{served[1]}/v1/chat/completions", headers=headers, trust_env=False)
        return reply.headers.get("access-control-allow-origin")

    assert (allowed(SITE), allowed("http://localhost:3001")) == (SITE, None)
    for origin, message in (("*", "any web page"), ("localhost:3000", "no origin")):
        with pytest.raises(selfrag.SelfRAGError, match=message):
            selfrag.create_app(served_run, cors=[origin])


def test_a_clarifying_question_is_the_reply_and_comes_back_whole():
    asking = Answer("", True, 0.0, 0.0, clarification="Which do you mean: Kettle or Toaster?")
    near = replace(asking, nearest=(Passage("p", "kettle.md", "Kettle", "Two years."),))
    reply = reply_of(Served(Decoded(near, 0, 1, QUESTION), caveat(near), 0, 0.0))
    assert reply.text.startswith(asking.clarification) and bare_answer(reply.text) == asking.clarification
