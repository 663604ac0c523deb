// One document, opened at the cited sentence.
import { call } from "./api.js";
import { button, fill, make, notice } from "./dom.js";
import { icon } from "./icons.js";
import { marked } from "./text.js";

// A manual can have thousands of passages, which a phone would be slow to lay out.
const AT_ONCE = 100;
const GONE = "The cited passage is no longer in this document, which has changed since the answer was given.";

function passageView(passage, previous, place) {
  const cited = passage.id === place.passage;
  const starts = (key) => passage[key] && passage[key] !== previous?.[key];
  const text = cited ? marked(passage.text, place) : passage.text;
  return make(
    "div",
    { tabIndex: -1 },
    starts("page") && make("p", { className: "page-number" }, `Page ${passage.page}`),
    starts("section") && make("h3", { dir: "auto" }, passage.section.replaceAll(" > ", " › ")),
    make("p", { className: cited ? "passage cited" : "passage", dir: "auto" }, text),
  );
}

/** The passages around the one at `centre`, with buttons that bring those before and after. */
function passagesAround(centre, passages, place) {
  let [start, end] = [Math.max(centre - AT_ONCE / 2, 0), centre + AT_ONCE];
  const views = (from, to) =>
    passages.slice(from, to).map((each, n) => passageView(each, passages[from + n - 1], place));
  const [earlier, later] = ["Show earlier passages", "Show later passages"].map((name) =>
    button({ className: "outlined" }, name),
  );
  const showButtons = () => ([earlier.hidden, later.hidden] = [start === 0, end >= passages.length]);
  earlier.onclick = () => {
    const [next, until] = [earlier.nextSibling, start];
    earlier.after(...views((start = Math.max(start - AT_ONCE, 0)), until));
    showButtons();
    next.focus();
  };
  later.onclick = () => {
    const added = views(end, (end += AT_ONCE));
    later.before(...added);
    showButtons();
    added[0].focus();
  };
  showButtons();
  return make("div", { className: "reader" }, earlier, views(start, end), later);
}

/** Fills `body`, and returns the document's title. */
export async function readDocument(body, place, pick, signal) {
  const doc = await call(`documents/${encodeURIComponent(place.doc)}`, undefined, signal);
  const cited = doc.passages.findIndex((passage) => passage.id === place.passage);
  const original = /^https?:\/\//i.test(doc.url ?? "") && { href: doc.url, target: "_blank", rel: "noreferrer" };
  fill(
    body,
    make(
      "div",
      { className: "row" },
      button({ className: "outlined", onclick: () => pick(doc) }, icon("filter"), "Ask only in this document"),
      original && make("a", { className: "button", ...original }, icon("link"), "Open the original"),
      make("span", { className: "quiet" }, doc.id),
    ),
    place.passage && cited < 0 && notice("doubt", GONE),
    passagesAround(Math.max(cited, 0), doc.passages, place),
  );
  const passage = body.querySelector(".cited");
  (passage?.parentElement ?? body.querySelector(".reader > div")).focus({ preventScroll: true });
  (passage?.querySelector(".sentence, mark") ?? passage)?.scrollIntoView({ block: "center" });
  return doc.title || doc.id;
}
