// The page's addresses. All is in the fragment, which a browser sends to no server and so to no log.
//
// A link to an answer holds its request, never its text: nobody can forge a link that puts words in the model's mouth.
const JSON_PARTS = { filter: {}, weights: {}, history: [] };

const fragment = (values) => `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
const spansText = (spans = []) => spans.map((span) => span.join("-")).join("_");
const spansOf = (text) => [...(text ?? "").matchAll(/(\d+)-(\d+)/g)].map(([, start, end]) => [+start, +end]);

export function answerLink(request) {
  const parts = Object.keys(JSON_PARTS).filter((name) => Object.keys(request[name]).length);
  const { question: ask, preset, strategy } = request;
  const json = Object.fromEntries(parts.map((name) => [name, JSON.stringify(request[name])]));
  return new URL(fragment({ ask, preset, strategy, ...json }), location.href).href;
}

export const documentLink = (doc) => fragment({ doc });

export function passageLink({ passage, marks, sentences }) {
  return fragment({ doc: passage.doc, passage: passage.id, marks: spansText(marks), sentences: spansText(sentences) });
}

function requestOf(given) {
  const request = { question: given.get("ask"), preset: given.get("preset"), strategy: given.get("strategy") };
  for (const [name, empty] of Object.entries(JSON_PARTS)) {
    request[name] = given.has(name) ? JSON.parse(given.get(name)) : empty;
    if (request[name].constructor !== empty.constructor) throw new TypeError(name);
  }
  if (!request.history.every((turn) => typeof turn.content === "string")) throw new TypeError("history");
  return request;
}

/** Its `view` is "answer", "document", "documents", "broken" or "". */
export function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (given.get("doc")) {
    const [marks, sentences] = ["marks", "sentences"].map((name) => spansOf(given.get(name)));
    return { view: "document", doc: given.get("doc"), passage: given.get("passage"), marks, sentences };
  }
  if (!given.get("ask")) return { view: given.has("documents") ? "documents" : "" };
  try {
    return { view: "answer", request: requestOf(given) };
  } catch {
    return { view: "broken" };
  }
}

export function clearAddress() {
  history.replaceState(null, "", location.pathname + location.search);
}
