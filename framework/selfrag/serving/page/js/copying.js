// Copying an answer, with its doubt and its sources, or a link to it.
import { caveatsOf, citedText } from "./answer.js";
import { button, make } from "./dom.js";
import { icon } from "./icons.js";
import { answerLink } from "./links.js";
import { toast } from "./messages.js";
import { nameOf, placeOf } from "./sources.js";

function plainText(answer) {
  const { text, ends } = citedText(answer);
  let from = 0;
  const cited = ends.map(({ at, sources }) => {
    const part = text.slice(from, (from = at));
    const numbers = sources.map((source) => `[${source.number}]`).join("");
    // A mark on the line of a closing fence would leave the block open.
    return part + (numbers && (/(```|~~~)$/.test(part) ? "\n" : " ") + numbers);
  });
  const line = (source) =>
    `[${source.number}] ${nameOf(source)} (${[placeOf(source), source.passage.url].filter(Boolean).join(", ")})`;
  const parts = [cited.join("") + text.slice(from), ...caveatsOf(answer), answer.sources.map(line).join("\n")];
  return parts.filter(Boolean).join("\n\n");
}

/** `navigator.clipboard` exists only over HTTPS and on localhost, and a team's server is often neither. */
function copy(text, done) {
  const [focused, box] = [
    document.activeElement,
    make("textarea", { className: "unseen", value: text, readOnly: true }),
  ];
  document.body.append(box);
  box.select();
  const copied = document.execCommand("copy");
  box.remove();
  focused.focus({ preventScroll: true });
  toast(copied ? done : "The browser does not let this page copy.");
}

export function copyButtons(turn) {
  const answer = () => copy(plainText(turn.answer), "Copied the answer with its sources.");
  const link = () => copy(answerLink(turn.request), "Copied a link that asks this question again.");
  return [
    button({ ariaLabel: "Copy answer", title: "Copy the answer", onclick: answer }, icon("copy"), "Copy"),
    button({ ariaLabel: "Copy link", title: "Copy a link to it", onclick: link }, icon("link"), "Link"),
  ];
}
