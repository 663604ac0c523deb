import { $ } from "./dom.js";

let timer;

/** For screen readers only: what sighted people see happen. */
export function announce(text) {
  $("status").textContent = text;
}

export function toast(text) {
  clearTimeout(timer);
  $("toast").textContent = text;
  timer = setTimeout(() => ($("toast").textContent = ""), 2000 + 50 * text.length);
}
