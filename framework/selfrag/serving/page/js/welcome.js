// What the model is for, its limits, and questions that it is known to answer.
import { call } from "./api.js";
import { $, button, make } from "./dom.js";

const SUMMARY = "Answers questions from its documents, and cites the passage behind each answer.";
const ALWAYS = "An answer can be wrong, even with a source. Read the passage before you rely on it.";
const POLL_MILLISECONDS = 1500;

export function showWelcome(about, ask) {
  document.title = $("name").textContent = $("title").textContent = about.title;
  $("summary").textContent = about.summary || SUMMARY;
  $("intended-use").textContent = about.intended_use;
  $("limit-list").append(...[...about.limits, ALWAYS].map((limit) => make("li", { dir: "auto" }, limit)));
  $("reminder").textContent = about.limits[0] ?? ALWAYS;
  showExamples(ask);
}

async function showExamples(ask) {
  // The page is of use without them, and a real fault shows with the first question.
  const { examples, complete } = await call("examples").catch(() => ({ examples: [], complete: true }));
  const list = $("example-list");
  for (const example of examples.slice(list.children.length)) {
    list.append(button({ className: "example", dir: "auto", onclick: () => ask(example) }, example.question));
  }
  $("finding").hidden = complete;
  $("examples").hidden = complete && !list.children.length;
  if (!complete) setTimeout(showExamples, POLL_MILLISECONDS, ask);
}
