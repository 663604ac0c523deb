// All text from the server goes into text nodes. Nothing here writes HTML.
const $ = (id) => document.getElementById(id);
const state = { key: "", about: null, asked: null, moved: {}, running: null, again: false };

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

function say(text, fault = false) {
  Object.assign($("status"), { textContent: text, className: fault ? "fault" : "" });
}

async function call(path, body, signal) {
  const headers = { "Content-Type": "application/json", ...(state.key && { Authorization: `Bearer ${state.key}` }) };
  const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  $("unlock").hidden = reply.status !== 401;
  if (reply.status === 401) {
    $("key").focus();
    throw new Error(state.key ? "That key is wrong." : "This server needs its API key.");
  }
  const payload = await reply.json().catch(() => ({}));
  if (!reply.ok) throw new Error(payload.error?.message ?? `The server answered ${reply.status}.`);
  return payload;
}

function fail(error) {
  say(error instanceof TypeError ? "The server cannot be reached." : error.message, true);
}

function passage({ passage: cited, marks = [] }) {
  if (!cited) return [make("p", { className: "source" }, "No passage stands behind this.")];
  const letters = Array.from(cited.text); // marks count code points
  const parts = marks.flatMap(([start, end], n) => [
    letters.slice(marks[n - 1]?.[1] ?? 0, start).join(""),
    make("mark", {}, letters.slice(start, end).join("")),
  ]);
  const name = [cited.title, cited.section].filter(Boolean).join(" > ") || cited.doc;
  const link = /^https?:\/\//i.test(cited.url ?? "") ? make("a", { href: cited.url, rel: "noreferrer" }, name) : name;
  return [
    make("blockquote", {}, parts, letters.slice(marks.at(-1)?.[1] ?? 0).join("")),
    make("p", { className: "source" }, link, ` (${cited.doc}${cited.page ? `, page ${cited.page}` : ""})`),
  ];
}

function scores(scored) {
  const one = ({ name, min, max }) =>
    make("span", {}, `${name} ${scored[name].toFixed(2)}`, max != null && make("meter", { min, max, value: scored[name], ariaLabel: name }));
  const present = [{ name: "score" }, ...state.about.score_bars].filter(({ name }) => scored[name] != null);
  return make("p", { className: "scores" }, present.map(one));
}

function conflict({ conflict: contradiction }) {
  const text = contradiction && `May contradict a fact (${contradiction.chance.toFixed(2)}): “${contradiction.fact}” (${contradiction.source})`;
  return contradiction && make("p", { className: "warning" }, text);
}

function folded(id, title, children, open = false) {
  return make("details", { id, open: $(id)?.open ?? open }, make("summary", {}, title), children);
}

function candidate(scored, id) {
  const why = make("span", { className: "quiet" }, scored.lost ? ` Lost: ${scored.lost}.` : "");
  const source = scored.passage && folded(id, `Its passage, from ${scored.passage.doc}`, passage(scored));
  return make("div", { className: "lost" }, make("p", {}, scored.text, why), scores(scored), conflict(scored), source);
}

function segment(scored, place, trace) {
  const options = trace.filter((event) => event.segment === place).flatMap((event) => event.candidates);
  const won = options.find((option) => !option.lost) ?? scored;
  const lost = options.filter((option) => option.lost).map((option, n) => candidate(option, `lost-${place}-${n}`));
  const others = lost.length > 0 && folded(`lost-${place}`, `Candidates that lost (${lost.length})`, lost, true);
  return make("section", {}, make("h3", {}, `${place + 1}. ${scored.text}`), scores(won), conflict(won), passage(scored), others);
}

function step(event, place, answer) {
  const shown = event.segment !== null && event.segment < answer.segments.length;
  const options = shown ? [] : event.candidates.map((option, n) => candidate(option, `step-${place}-${n}`));
  const recalled = event.action === "recall" && make("p", { className: "drafted quiet" }, event.drafted);
  return make("li", {}, event.note, event.query && ` Query: “${event.query}”`, recalled, options);
}

function show(answer) {
  const origin = answer.from_memory ? " From the model’s memory: nothing was searched, and nothing is cited." : "";
  const parts = [
    make("p", { className: "answer" }, answer.abstained ? "I don’t know: the documents do not seem to answer this." : answer.answer),
    ...(answer.caveat ? [make("p", { id: "caveat", className: answer.doubtful ? "doubt warning" : "quiet" }, answer.caveat)] : []),
    make("p", { className: origin ? "warning" : "quiet" }, `Confidence ${answer.confidence.toFixed(2)}.${origin}`),
    ...answer.segments.map((scored, place) => segment(scored, place, answer.trace)),
    ...answer.nearest.map((near) => make("section", {}, make("h3", {}, "Among the nearest passages"), passage({ passage: near }))),
    folded("trace", "Every step", make("ol", {}, answer.trace.map((event, place) => step(event, place, answer)))),
  ];
  $("result").replaceChildren(...parts);
  const cost = answer.model_calls ? `${answer.seconds.toFixed(1)} s` : "re-ranked with no model call";
  say(`${answer.abstained ? "Abstained" : answer.doubtful ? "Answered, with doubt" : "Answered"}: ${cost}.`);
}

// While a request runs, further moves of a slider wait, and only the last of them is sent.
async function refresh() {
  state.again = Boolean(state.running);
  if (!state.asked || state.running) return;
  const running = (state.running = new AbortController());
  const body = { ...state.asked, preset: $("preset").value || null, strategy: $("strategy").value || null, weights: state.moved };
  $("result").ariaBusy = "true";
  try {
    show(await call("ask", body, running.signal));
  } catch (error) {
    if (running.signal.aborted) return;
    $("result").replaceChildren();
    fail(error);
  }
  $("result").ariaBusy = "false";
  state.running = null;
  if (state.again) refresh();
}

function slider({ setting: name, label, max, needs_weights_selector }, value) {
  const shown = make("span", { className: "value", ariaHidden: "true" }, value.toFixed(2));
  const input = make("input", { id: name, type: "range", min: 0, max: Math.max(max, value), step: max / 60, value });
  input.addEventListener("input", () => {
    shown.textContent = input.valueAsNumber.toFixed(2);
    state.moved = { ...state.moved, [name]: input.valueAsNumber, ...(needs_weights_selector && { selector: "weights" }) };
    refresh();
  });
  return make("label", { htmlFor: name }, label, shown, input);
}

function choose() {
  const weights = state.about.presets[$("preset").value];
  const weighs = ["self-rag", "self-crag", "self-search"].includes($("strategy").value);
  const used = state.about.sliders.filter((control) => weighs || control.every_strategy);
  $("sliders").replaceChildren(...used.map((control) => slider(control, weights[control.setting])));
  $("hint").textContent = !weighs ? "This strategy has no critique weights."
    : weights.k === 1 ? "This preset reads one passage, so the weights have nothing to choose among."
    : weights.selector !== "weights" ? "This preset uses no weights. Moving one turns them on." : "";
  state.moved = {};
  refresh();
}

async function start() {
  try {
    const about = (state.about = await call("about"));
    document.title = $("title").textContent = about.title;
    const options = (names, chosen) => names.map((name) => new Option(name, name, false, name === chosen));
    $("preset").replaceChildren(...options(Object.keys(about.presets), about.default));
    $("strategy").replaceChildren(...options(about.strategies, about.strategy));
    say("");
    choose();
    $("question").focus();
  } catch (error) {
    fail(error);
  }
}

$("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  state.running?.abort();
  state.running = null;
  const doc = $("doc").value.trim();
  state.asked = { question: $("question").value, filter: doc ? { doc } : {} };
  say("Thinking…");
  refresh();
});
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  state.key = $("key").value.trim();
  start();
});
$("preset").addEventListener("change", choose);
$("strategy").addEventListener("change", choose);
start();
