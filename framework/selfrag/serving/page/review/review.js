// The owner's page: accept, edit or reject feedback, and see what the documents lack.
import { $, button, fill, make } from "../js/dom.js";

const KEY = "selfrag-review-key";
const VIEWS = { pending: "Waiting", accepted: "Accepted", rejected: "Rejected", gaps: "Gaps in the documents" };
const drafts = new Map(); // edits to corrections outlive the list, which each decision draws anew
let view = "pending";
let counts = {};
let latest = 0;

class Locked extends Error {}

async function call(path, body) {
  const key = sessionStorage.getItem(KEY) ?? "";
  if (!/^[!-~]*$/.test(key)) throw new Locked("A key has no spaces, curly quotes or accents. Type it again.");
  const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("The server cannot be reached. Nothing was changed.")));
  if (response.status === 401) throw new Locked(key && "That is not the review key.");
  const reply = await response.json().catch(() => null);
  if (!response.ok || !reply) throw new Error(reply?.error?.message ?? `The server replied ${response.status}.`);
  return reply;
}

async function attempt(work) {
  $("fault").textContent = "";
  try {
    await work();
  } catch (error) {
    $("fault").textContent = error.message;
    $("fault").scrollIntoView({ block: "nearest" });
    if (error instanceof Locked) lock();
  }
}

function lock() {
  sessionStorage.removeItem(KEY);
  fill($("list"));
  $("status").textContent = "";
  $("gate").hidden = false;
  $("views").hidden = $("lock").hidden = true;
  $("key").focus();
}

async function show(name) {
  const request = ++latest;
  const reply = await call(name === "gaps" ? "gaps" : `feedback?status=${name}`);
  if (request !== latest) return;
  view = name;
  counts = reply.counts ?? counts;
  $("gate").hidden = true;
  $("views").hidden = $("lock").hidden = false;
  for (const tab of $("views").children) {
    tab.textContent = VIEWS[tab.name] + (tab.name in counts ? ` (${counts[tab.name]})` : "");
    tab.ariaPressed = tab.name === view;
  }
  fill($("list"), view === "gaps" ? gaps(reply) : entries(reply.entries, 0));
}

function entries(listed, offset) {
  if (!listed.length && !offset) return make("p", { className: "quiet" }, `No feedback is ${VIEWS[view].toLowerCase()}.`);
  const shown = offset + listed.length;
  const more = button({ className: "outlined" }, "Show more");
  more.onclick = () => attempt(async () => {
    more.replaceWith(...entries((await call(`feedback?status=${view}&offset=${shown}`)).entries, shown));
  });
  const ratings = listed.filter((entry) => entry.status === "pending" && !entry.correction).map((entry) => entry.id);
  const all = button({ className: "outlined" }, `Accept these ${ratings.length} ratings that have no correction`);
  all.onclick = () => decide({ accept: ratings.filter((id) => !drafts.get(id)) }, "Accepted the ratings.");
  return [ratings.length > 1 && all, ...listed.map(card), shown < counts[view] && more].filter(Boolean);
}

function card(entry) {
  const kind = entry.correction ? "Corrected" : entry.helpful ? "Rated helpful" : "Rated not helpful";
  const earlier = entry.history.filter((turn) => turn.role === "user").map((turn) => turn.content);
  const filter = Object.entries(entry.filter).map((pair) => pair.join(" = "));
  const text = make("textarea", { rows: 2, value: drafts.get(entry.id) ?? entry.correction });
  text.oninput = () => drafts.set(entry.id, text.value);
  const accept = () => decide(
    { accept: [entry.id], correction: text.value },
    text.value.trim() ? `From now on, this is the answer to “${entry.question}”.` : "Accepted the rating.",
  );
  const reject = () => decide({ reject: [entry.id] }, "Rejected. It has no effect.");
  return make("article", { className: "card" },
    make("p", { className: "quiet" }, `${kind} · ${new Date(entry.received).toLocaleString()} · ${entry.id}`),
    earlier.length && make("p", { className: "quiet" }, `After: ${earlier.join(" / ")}`),
    make("h2", {}, entry.question),
    filter.length && make("p", { className: "quiet" }, `Only where ${filter.join(", ")}`),
    make("blockquote", {}, entry.answer || "The model gave no answer."),
    make("label", {}, "The right answer, which users will get word for word", text),
    make("div", { className: "row" },
      button({ className: "primary", onclick: accept }, entry.status === "accepted" ? "Save" : "Accept"),
      entry.status !== "rejected" && button({ className: "outlined", onclick: reject }, "Reject")));
}

function decide(decision, done) {
  return attempt(async () => {
    for (const id of (await call("feedback", decision)).decided) drafts.delete(id);
    $("status").textContent = done;
    await show(view);
    $("list").focus({ preventScroll: true });
  });
}

function gaps({ logging, logged, refused, since, topics }) {
  const tally = (gap) => ["refused", "doubtful", "rated_down"]
    .filter((name) => gap[name]).map((name) => `${gap[name]} ${name.replace("_", " ")}`).join(", ");
  const line = (gap) => make("li", {}, `${gap.question} `, make("span", { className: "quiet" }, `(${tally(gap)})`));
  return [
    logged && make("p", {}, `${refused} of the ${logged} questions since ${since.slice(0, 10)} were refused.`),
    !logging && make("p", { className: "quiet" }, "Questions are not being logged. To see refusals here, serve with --set feedback.log=true."),
    !topics.length && make("p", { className: "quiet" }, "Nothing was refused or rated down."),
    topics.map((topic) => make("section", { className: "card" },
      make("h2", {}, `${topic.name} (${topic.count})`), make("ul", {}, topic.questions.map(line)))),
  ];
}

fill($("views"), Object.keys(VIEWS).map((name) => button({
  name,
  onclick: () => attempt(async () => {
    $("status").textContent = name === "gaps" ? "Grouping the questions…" : "";
    await show(name).finally(() => ($("status").textContent = ""));
  }),
})));
$("lock").onclick = lock;
$("gate").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem(KEY, $("key").value.trim());
  $("key").value = "";
  attempt(() => show(view));
};
attempt(() => show(view));
