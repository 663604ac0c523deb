// Turning text into nodes: marked passages, and answers with code blocks.
import { make } from "./dom.js";

export const I_DO_NOT_KNOW = "I don't know.";
const FENCED = /^ *(`{3,}|~{3,})[^\n`]*\n([\s\S]*?)(?:\n *\1 *$|$(?![\s\S]))\n?/gm;

export function clipped(text, most) {
  const letters = Array.from(text);
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

/** What the model said: an answer, a question back, or that it does not know. */
export const wordsOf = (answer) => answer.answer || answer.clarification || I_DO_NOT_KNOW;

export const percent = (share) => `${Math.round(100 * share)}%`;

/** The letters from `start` to `end`, with each span wrapped by `wrap` and the rest by `plain`. */
function spanned(spans, start, end, wrap, plain) {
  const parts = [];
  for (const span of spans) {
    const [from, to] = [Math.max(span[0], start), Math.min(span[1], end)];
    if (from >= to) continue;
    parts.push(plain(start, from), wrap(from, to));
    start = to;
  }
  return [...parts, plain(start, end)];
}

/** A passage's text, or a part of it, with its supporting sentences and words marked. Spans count code points. */
export function marked(text, { marks = [], sentences = [] }, [start, end] = [0, Infinity]) {
  const letters = Array.from(text);
  const plain = (from, to) => letters.slice(from, to).join("");
  const words = (from, to) => spanned(marks, from, to, (a, b) => make("mark", {}, plain(a, b)), plain);
  return spanned(sentences, start, end, (a, b) => make("span", { className: "sentence" }, words(a, b)), words);
}

/** The text as paragraphs and code blocks. Each of `notes` is {at, nodes}, which go after that many UTF-16 units. */
export function blocks(text, notes) {
  const left = [...notes];
  const upTo = (end) => left.splice(0, left.filter((note) => note.at <= end).length);
  const prose = (start, end) => {
    const parts = upTo(end).map(({ at, nodes }) => [text.slice(start, (start = at)), nodes]);
    const rest = text.slice(start, end).trimEnd();
    return (parts.length || rest) && make("p", { dir: "auto" }, parts, rest);
  };
  const made = [];
  let from = 0;
  for (const { 0: whole, 2: code, index } of text.matchAll(FENCED)) {
    made.push(prose(from, index), make("pre", { tabIndex: 0 }, make("code", {}, code)));
    from = index + whole.length;
    const cited = upTo(from).flatMap((note) => note.nodes);
    made.push(cited.length && make("p", { className: "under-code" }, cited));
    while (text[from] === "\n") from += 1;
  }
  return [...made, prose(from, text.length)];
}
