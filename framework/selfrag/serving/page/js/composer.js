// The box for the next question, and what that will be asked with: a document, and settings.
import { $, button, fill, make } from "./dom.js";
import { icon } from "./icons.js";

function chip(name, text, removal, remove) {
  const undo = button({ ariaLabel: removal, title: removal, onclick: remove }, icon("close"));
  return make("span", { className: "chip" }, icon(name), make("span", {}, text), undo);
}

export class Composer {
  /** {id, title}, or null for all documents. */
  doc = null;
  /** {preset, strategy, weights}, or null for the server's. */
  settings;
  #box = $("question");
  #limit;
  #store;

  constructor(about, store, ask) {
    [this.#limit, this.#store] = [about.max_question_characters, store];
    this.settings = store.recall("settings");
    this.#box.value = store.recall("draft") ?? "";
    this.#box.addEventListener("input", () => this.#typed());
    this.#box.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      $("composer").requestSubmit();
    });
    $("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      const question = this.#box.value.trim();
      if (question && !this.#tooLong()) {
        this.#box.value = "";
        this.#typed();
        ask(question);
      }
      this.#box.focus();
    });
    this.#typed();
  }

  /** Not on a touch screen, where it would raise the keyboard over what there is to read. */
  focus() {
    if (!matchMedia("(pointer: coarse)").matches) this.#box.focus({ preventScroll: true });
  }

  keepTo(doc) {
    this.#store.remember("doc", (this.doc = doc || null));
    this.#showChips();
  }

  use(settings) {
    this.#store.remember("settings", (this.settings = settings));
    this.#showChips();
  }

  #showChips() {
    const dropping = (drop) => () => (drop(), this.focus());
    const name = this.doc?.title || this.doc?.id;
    fill(
      $("chips"),
      this.doc
        ? chip(
            "filter",
            `Only in ${name}`,
            "Search all documents",
            dropping(() => this.keepTo(null)),
          )
        : make("a", { className: "button", href: "#documents" }, icon("filter"), "In all documents"),
      this.settings &&
        chip(
          "sliders",
          "Your settings",
          "Use the default settings",
          dropping(() => this.use(null)),
        ),
    );
  }

  #tooLong() {
    const [size, limit] = [Array.from(this.#box.value.trim()).length, this.#limit];
    const [had, most] = [size, limit].map((count) => count.toLocaleString("en"));
    return size > limit ? `The question has ${had} characters; the limit is ${most}. Shorten it.` : "";
  }

  #typed() {
    this.#store.remember("draft", this.#box.value);
    $("question-fault").textContent = this.#tooLong();
    this.#box.style.height = "auto";
    this.#box.style.height = `${this.#box.scrollHeight}px`;
  }
}
