// What stands before the page: loading, a server that is down, and the form for the key.
import { $ } from "./dom.js";
import { perTab } from "./storage.js";

const KEY = `selfrag-key:${location.pathname}`;
let key = perTab.read(KEY) ?? "";
let started = false;
let waiting = null;

export const givenKey = () => key;

function showGate(shown) {
  $("gate").hidden = !shown;
  $("app").hidden = shown;
}

/** A header cannot carry such a character, and the browser's refusal would look like a network fault. */
function whyNoKey(text) {
  const odd = text.match(/[^!-~]/u)?.[0];
  if (!odd) return "";
  const what = /\s/.test(odd) ? "a space" : `the character ${odd}`;
  return `That cannot be the key, as it holds ${what}. A mail or a word processor may have changed it: copy it again.`;
}

export function askForKey() {
  return (waiting ??= new Promise((resolve) => {
    $("panel").close();
    showGate(true);
    $("starting").textContent = "";
    $("unlock").hidden = false;
    $("key-fault").textContent = key ? "That key is wrong." : "";
    $("key").focus();
    $("key").select();
    $("unlock").onsubmit = (event) => {
      event.preventDefault();
      const typed = $("key").value.trim();
      if (($("key-fault").textContent = whyNoKey(typed))) return;
      perTab.write(KEY, (key = typed));
      $("unlock").hidden = true;
      showGate(!started);
      waiting = null;
      resolve();
    };
  }));
}

/** Repeats `load` until it works, and then shows the page. */
export async function connect(load) {
  for (;;) {
    try {
      const loaded = await load();
      started = true;
      showGate(false);
      return loaded;
    } catch (error) {
      $("starting").textContent = error.message;
      $("reconnect").hidden = false;
      await new Promise((resolve) => ($("reconnect").onclick = resolve));
      $("reconnect").hidden = true;
    }
  }
}
