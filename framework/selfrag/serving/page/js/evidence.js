// How an answer was chosen: its confidence, the candidates with their scores, and each step of the trace.
import { folded, make, notice } from "./dom.js";
import { passageLink } from "./links.js";
import { headingOf } from "./sources.js";
import { marked, percent } from "./text.js";

function scores(scored, bars) {
  const one = ({ name, min, max }) => {
    const bar = max !== undefined && make("span", { className: "meter" }, make("span", {}));
    if (bar) bar.firstChild.style.width = percent((scored[name] - min) / (max - min));
    return make("div", {}, make("dt", {}, name), make("dd", {}, scored[name].toFixed(2), bar));
  };
  return make("dl", { className: "scores" }, bars.filter(({ name }) => scored[name] != null).map(one));
}

function passageOf({ passage, marks }, { bare }) {
  if (!passage) return make("p", { className: "quiet" }, "No passage stands behind it.");
  const link = !bare.has(passage.id) && make("a", { href: passageLink({ passage, marks }) }, "Open the document");
  return folded(
    `From ${headingOf(passage)}`,
    make("blockquote", { dir: "auto" }, marked(passage.text, { marks })),
    link,
  );
}

function candidate(scored, view) {
  const { conflict, lost } = scored;
  const verdict = lost ? `Lost: ${lost}.` : view.abstained ? "The best, but withheld" : "Chosen";
  return make(
    "li",
    { className: lost ? "candidate lost" : "candidate chosen" },
    make("p", { className: "verdict" }, verdict),
    make("p", { className: "said", dir: "auto" }, scored.text || make("em", {}, "Nothing")),
    conflict && notice("doubt", `It may contradict the verified fact “${conflict.fact}” (${conflict.source}).`),
    scores(scored, view.bars),
    passageOf(scored, view),
  );
}

const candidates = (options, view) =>
  options.length &&
  make(
    "ul",
    {},
    options.map((each) => candidate(each, view)),
  );

/** The candidates for each part of the answer. A strategy that traces none has only the segment itself. */
function choices(answer, view) {
  const count = Math.max(answer.segments.length, 1);
  return Array.from({ length: count }, (_, place) => {
    const traced = (answer.trace ?? []).filter((event) => event.segment === place).flatMap((event) => event.candidates);
    const options = traced.length ? traced : answer.segments.slice(place, place + 1);
    const title = count > 1 ? `Candidates for part ${place + 1}` : "Candidates";
    return options.length && [make("h3", {}, title), candidates(options, view)];
  });
}

function step(event, answer, view) {
  const above = event.segment !== null && event.segment < Math.max(answer.segments.length, 1);
  const recalled = event.action === "recall" && make("blockquote", {}, event.drafted);
  return make(
    "li",
    {},
    event.note,
    event.query && ` Query: “${event.query}”`,
    recalled,
    !above && candidates(event.candidates, view),
  );
}

function confidence(answer) {
  if (answer.clarification || (answer.abstained && !answer.confidence)) return null;
  const what = answer.abstained ? "the withheld answer" : "this answer";
  const figure = make("strong", {}, `Confidence ${percent(answer.confidence)}.`);
  return make("p", {}, figure, ` That is the model’s own estimate of the chance that ${what} is right.`);
}

export function evidence(answer, { weighted, values }, about) {
  const corrected = answer.trace?.find((event) => event.action === "feedback");
  if (corrected) return make("p", {}, corrected.note, " No setting changes that.");
  // Where the weighted score decides nothing, showing it would suggest that the wrong candidate won.
  const bars = [...(weighted && values.selector === "weights" ? [{ name: "score" }] : []), ...about.score_bars];
  const bare = new Set(answer.sources.filter(({ kind }) => kind !== "document").map(({ passage }) => passage.id));
  const view = { bars, bare, abstained: answer.abstained };
  const meaning = ({ name }) => [make("dt", {}, name), make("dd", {}, about.score_meanings[name] ?? "")];
  const steps = answer.trace
    ? make(
        "ol",
        { className: "steps" },
        answer.trace.map((event) => step(event, answer, view)),
      )
    : make("p", { className: "quiet" }, "This browser had no room to keep them. Reset asks the question again.");
  return [
    confidence(answer),
    choices(answer, view),
    folded("What the scores mean", make("dl", { className: "meanings" }, bars.map(meaning))),
    folded("Every step", steps),
  ];
}
