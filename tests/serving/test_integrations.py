"""Search, grading, MCP, and the recipes of the manual, each against the real library."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest

import selfrag

GUIDE = (Path(__file__).parents[2] / "docs" / "guides" / "integrations.md").read_text(encoding="utf-8")
ASKED = "Which bacterium causes cholera?"
ROW = {"question": ASKED, "passage": "Vibrio cholerae causes cholera.", "answer": "A virus does. It takes 9 days."}
ANSWERING = {"decoding.threshold": 0, "decoding.abstain_below": 0}


@pytest.fixture(scope="module")
def model(served_run):
    return selfrag.SelfRAG.from_pretrained(served_run, settings=ANSWERING)


def test_search_replies_as_the_command_and_python_do(url, http, model, cli, finished):
    hits = http.post(f"{url}/search", json={"query": ASKED, "k": 2, "filter": {"doc": "cholera"}}).json()
    assert hits == model.search(ASKED, k=2, filter={"doc": "cholera.md"}) and hits[0]["doc"] == "cholera.md"
    printed = json.loads(cli("search", finished[0], ASKED, "-k", 1, "--set", "search.reranker=", "--json"))
    assert printed[0] | {"score": 0} == hits[0] | {"score": 0}


def test_grade_replies_as_the_command_and_python_do(url, http, model, served_run):
    rows = [ROW | {"id": "x"}, {"context": ["One.", "Two."], "response": "Two."}]
    graded = json.loads(json.dumps(selfrag.Run(served_run).grade(rows)))
    assert http.post(f"{url}/grade", json={"rows": rows}).json() == graded == json.loads(json.dumps(model.grade(rows)))
    assert (graded[0]["id"], len(graded[0]["sentences"])) == ("x", 2)


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("search", {"query": " "}, 400, "is empty"),
        ("search", {"query": "x" * 2001}, 413, "2,000"),
        ("search", {"query": "x", "k": 0}, 422, "body.k"),
        ("search", {"query": "x", "filter": {"doc": "nowhere.md"}}, 400, "nowhere.md"),
        ("grade", {"rows": [ROW, {"answer": "x"}]}, 400, 'Row 2: no column "passage"'),
        ("grade", {"rows": [ROW] * 101}, 413, "the limit is 100"),
        ("grade", {"rows": "/etc/hosts"}, 422, "body.rows"),
    ],
)
def test_bad_input_is_refused_with_its_cause(url, http, route, body, status, message):
    reply = http.post(f"{url}/{route}", json=body)
    assert reply.status_code == status and message in reply.json()["error"]["message"]


def test_the_sdks_client_asks_searches_and_grades(served_run, model):
    from mcp import Client

    calls = [
        ("ask", {"question": ASKED}),
        ("search", {"query": ASKED, "k": 2}),
        ("grade", ROW),
        ("ask", {"question": ""}),
    ]

    async def session():
        async with Client(selfrag.create_mcp_server(served_run, settings=ANSWERING)) as client:
            return await asyncio.gather(*(client.call_tool(*call) for call in calls))

    *results, refused = asyncio.run(session())
    asked, searched, graded = (result.structured_content for result in results)
    answer = model.ask(ASKED)
    assert asked["confidence"] == pytest.approx(answer.confidence) and "[1]" in asked["answer"]
    assert asked["sources"][0]["id"] == answer.segments[0].passage.id
    assert [hit["id"] for hit in searched["passages"]] == [hit["id"] for hit in model.search(ASKED, k=2)]
    assert graded["support"] == pytest.approx(model.grade([ROW])[0]["support"])
    assert refused.is_error and "The question is empty" in refused.content[0].text


def test_the_command_speaks_the_protocol_over_standard_input_and_output(served_run):
    from mcp import Client, StdioServerParameters

    command = StdioServerParameters(
        command=sys.executable, args=["-m", "selfrag", "mcp", str(served_run)], env=dict(os.environ)
    )

    async def session():
        async with Client(command) as client:
            return (await client.list_tools()).tools, client.instructions

    tools, instructions = asyncio.run(session())
    assert [(tool.name, bool(tool.output_schema)) for tool in tools] == [(n, True) for n in ("ask", "search", "grade")]
    assert "Not | medical *advice*." in instructions


@pytest.fixture
def recipe(url, monkeypatch):
    """Runs a section's code as the guide has it, and gives its names."""
    quiet = {"HAYSTACK_TELEMETRY_ENABLED": "False", "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    for name, value in {**quiet, "SELFRAG_URL": url, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    names = {"__name__": __name__}

    def run(heading):
        for section in ("Frameworks", heading):
            exec(re.search(rf"# {section}\n.*?```python\n(.*?)```", GUIDE, re.DOTALL)[1], names)
        return names

    yield run
    names["server"].close()


@pytest.fixture(scope="module")
def expected(model):
    """The answer, its passages' ids and documents, and its confidence."""
    answer = model.ask(ASKED)
    cited = list(dict.fromkeys((segment.passage.id, segment.passage.doc) for segment in answer.segments))
    assert answer.answer and cited
    return answer.answer, cited, pytest.approx(answer.confidence, abs=1e-4)


def test_langchain_keeps_the_citations_and_the_confidence(recipe, expected, model):
    names = recipe("LangChain")
    result = names["selfrag_chain"].invoke(ASKED)
    assert (result["answer"], [(d.id, d.metadata["doc"]) for d in result["context"]], result["confidence"]) == expected
    assert [d.id for d in names["SelfRAGRetriever"](k=2).invoke(ASKED)] == [h["id"] for h in model.search(ASKED, k=2)]


def test_llamaindex_keeps_the_citations_and_the_confidence(recipe, expected, model):
    names = recipe("LlamaIndex")
    result = names["SelfRAGQueryEngine"]().query(ASKED)
    cited = [(node.node_id, node.metadata["doc"]) for node in result.source_nodes]
    assert (str(result), cited, result.metadata["confidence"]) == expected
    assert [node.score for node in names["SelfRAGRetriever"]().retrieve(ASKED)] == [
        h["score"] for h in model.search(ASKED)
    ]


def test_haystack_keeps_the_citations_and_the_confidence(recipe, expected):
    (result,) = recipe("Haystack")["pipeline"].run({"query": ASKED})["selfrag"]["answers"]
    assert (result.data, [(d.id, d.meta["doc"]) for d in result.documents], result.meta["confidence"]) == expected
