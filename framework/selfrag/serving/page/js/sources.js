// Naming, quoting and linking the passages behind an answer.
import { make } from "./dom.js";
import { passageLink } from "./links.js";
import { marked } from "./text.js";

const KINDS = { fact: "Verified fact", correction: "Correction" };

export const headingOf = (passage) => [passage.title, passage.section].filter(Boolean).join(" › ") || passage.doc;
export const nameOf = ({ kind, passage }) => KINDS[kind] ?? headingOf(passage);
/** A fact or a correction stands in no document. */
export const opens = ({ kind }) => !(kind in KINDS);

export function placeOf({ kind, passage }) {
  if (kind === "correction") return `accepted for “${passage.section}”`;
  return passage.doc + (passage.page ? `, page ${passage.page}` : "");
}

/** Its supporting sentences; or, with none marked, as much of its start as the style lets through. */
function quote(source, answer) {
  const { passage, sentences = [] } = source;
  if (!sentences.length) return make("blockquote", { className: "clamped", dir: "auto" }, passage.text);
  const letters = Array.from(passage.text);
  if (sentences.every((span) => answer.includes(letters.slice(...span).join("")))) return null;
  const parts = sentences.map((span, place) => [place && " … ", marked(passage.text, { marks: source.marks }, span)]);
  return make("blockquote", { dir: "auto" }, parts);
}

/** `source` is one of an answer's `sources`, or just {passage}. What `answer` already says is not quoted again. */
export function sourceCard(source, answer = "") {
  const name = make(opens(source) ? "a" : "strong", { dir: "auto" }, nameOf(source));
  if (opens(source)) name.href = passageLink(source);
  return make(
    "li",
    { className: "source" },
    source.number && make("span", { className: "number" }, String(source.number)),
    make("div", {}, name, " ", make("span", { className: "quiet" }, placeOf(source)), quote(source, answer)),
  );
}
