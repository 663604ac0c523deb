// What a change of settings did to an answer, in words. Each state is {request, answer}.
import { settingsOf } from "./settings.js";
import { nameOf } from "./sources.js";
import { clipped, percent } from "./text.js";

const quoted = (answer) => `“${clipped(answer.answer, 60)}”`;
const cited = (answer) => answer.sources.map((source) => source.passage.id).join();

function cause(before, after, about) {
  const [was, now] = [before, after].map(({ request }) => settingsOf(request, about));
  const names = ["preset", "strategy"].filter((name) => was[name] !== now[name]);
  if (names.length) return `With ${names.map((name) => `the ${name} ${now[name]}`).join(" and ")}`;
  const moved = about.sliders.filter(({ setting }) => was.values[setting] !== now.values[setting]);
  if (moved.length !== 1 || now.unchanged) return now.unchanged ? "With the default settings" : "With these settings";
  const [{ label, setting }] = moved;
  return `${label} from ${was.values[setting].toFixed(2)} to ${now.values[setting].toFixed(2)}`;
}

function effect(was, now) {
  if (now.clarification) return `it ${was.clarification ? "still" : "now"} asks what you mean.`;
  if (now.abstained && was.abstained) return "there is still no answer.";
  if (now.abstained && !now.confidence) return "it finds no answer now.";
  if (now.abstained)
    return `the answer is withheld, as its confidence (${percent(now.confidence)}) is under the threshold.`;
  if (was.abstained) return "it now answers.";
  if (was.answer !== now.answer) return `the answer changed. It was ${quoted(was)}.`;
  if (cited(was) !== cited(now))
    return `the same words now rest on ${now.sources.map(nameOf).join(", ") || "no source"}.`;
  const [from, to] = [was, now].map((answer) => percent(answer.confidence));
  return from === to
    ? "the answer is the same."
    : `the answer is the same, and its confidence went from ${from} to ${to}.`;
}

export function whatChanged(before, after, about) {
  const [was, now] = [before.answer, after.answer];
  const doubt =
    was.doubtful === now.doubtful || now.abstained ? "" : ` It is ${now.doubtful ? "now" : "no longer"} doubtful.`;
  return `${cause(before, after, about)}: ${effect(was, now)}${doubt}`;
}
