// An answer as a reader sees it: its words, what must be said beside them, and its sources. No scores.
import { button, make, notice } from "./dom.js";
import { icon } from "./icons.js";
import { passageLink } from "./links.js";
import { nameOf, opens, sourceCard } from "./sources.js";
import { blocks, wordsOf } from "./text.js";

const FROM_MEMORY = "This is from the model’s memory: nothing was searched, and nothing is cited.";

/** The answer's text, and for each segment where it ends there and which sources it cites. */
export function citedText(answer) {
  const text = wordsOf(answer);
  let at = 0;
  const ends = answer.segments.map((segment) => {
    const said = segment.text.trim();
    const start = text.indexOf(said, at);
    at = start < 0 ? text.length : start + said.length;
    const ids = segment.passages.map((passage) => passage.id);
    return { at, sources: answer.sources.filter((source) => ids.includes(source.passage.id)) };
  });
  return { text, ends };
}

export const caveatsOf = (answer) => [answer.caveat, answer.from_memory && FROM_MEMORY].filter(Boolean);

/** In one line, to be read aloud. */
export function outcomeOf(answer) {
  if (answer.clarification) return answer.clarification;
  const outcome = answer.abstained ? "Abstained" : answer.doubtful ? "Answered, with doubt" : "Answered";
  return [`${outcome}:`, answer.answer, ...caveatsOf(answer)].join(" ");
}

function citation(source) {
  const [name, number] = [`Source ${source.number}: ${nameOf(source)}`, String(source.number)];
  const link = opens(source) && { href: passageLink(source), ariaLabel: name };
  return make(link ? "a" : "span", { className: "number", title: name, ...link }, number);
}

/** A question back to the reader. A choice is sent as the next question. */
function clarification({ clarification: question, choices }, ask) {
  const choice = (text) => button({ className: "outlined", dir: "auto", onclick: () => ask(text) }, text);
  return [
    make("div", { className: "answer" }, blocks(question, [])),
    make("div", { className: "row" }, choices.map(choice)),
  ];
}

/** How a follow-up or a typo was understood, which is the first thing to check when an answer is beside the point. */
function reading({ question, trace }) {
  const opening = (trace ?? []).slice(0, 2);
  const rewritten = opening.find(({ action, query }) => action === "follow-up" && query !== question);
  const text = rewritten ? `Read as “${rewritten.query}”` : opening.find(({ action }) => action === "spelling")?.note;
  return text && make("p", { className: "quiet", dir: "auto" }, text);
}

export function answerBody(answer, ask) {
  if (answer.clarification) return clarification(answer, ask);
  const { text, ends } = citedText(answer);
  const uncited = () => (answer.sources.length ? [make("span", { className: "uncited" }, "no source")] : []);
  const notes = ends.map(({ at, sources }) => ({ at, nodes: sources.length ? sources.map(citation) : uncited() }));
  const warns = answer.doubtful || answer.from_memory;
  const list = (label, cards) => cards.length && make("ul", { className: "sources", ariaLabel: label }, cards);
  return [
    reading(answer),
    make("div", { className: "answer" }, blocks(text, notes)),
    caveatsOf(answer).map((caveat) => notice(warns ? "doubt" : "plain", warns && icon("warning"), caveat)),
    list(
      "Sources",
      answer.sources.map((source) => sourceCard(source, text)),
    ),
    answer.nearest.length && make("h3", { className: "label" }, "The nearest passages"),
    list(
      "The nearest passages",
      answer.nearest.map((passage) => sourceCard({ passage })),
    ),
  ];
}
