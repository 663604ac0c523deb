// All text goes into text nodes. Nothing on this page writes HTML.
export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
}

export function button(properties, ...children) {
  return make("button", { type: "button", ...properties }, children);
}

/** `tone` is "fault", "doubt" or "plain". */
export function notice(tone, ...children) {
  return make("p", { className: `notice ${tone}`, role: tone === "fault" ? "alert" : null }, children);
}

export function folded(title, ...children) {
  return make("details", {}, make("summary", {}, title), children);
}

/** Runs `change`, and scrolls so that the element stays under the finger though the text above it grows or shrinks. */
export function holdingStill(element, change) {
  const before = element.getBoundingClientRect().top;
  change();
  if (before > 0 && before < innerHeight) scrollBy(0, element.getBoundingClientRect().top - before);
}
