// "Why this answer?": the evidence, and controls that ask the same question with other settings.
import { whatChanged } from "./changes.js";
import { Controls } from "./controls.js";
import { button, fill, folded, holdingStill, make } from "./dom.js";
import { evidence } from "./evidence.js";
import { toast } from "./messages.js";
import { settingsOf } from "./settings.js";
import { wordsOf } from "./text.js";

// An answer from the server's cache comes sooner than this, and a flash of "working" would only distract.
const SLOW_MILLISECONDS = 200;

export class Why {
  element = folded("Why this answer?");
  #evidence = make("div", { className: "evidence" });
  #now = make("p", { className: "now", dir: "auto" });
  #change = make("p", { className: "change", role: "status" });
  #controls;
  #view;
  #about;
  #running = null;
  #next = null;
  #before = null;

  constructor(view, about, useSettings) {
    [this.#view, this.#about] = [view, about];
    this.element.className = "why";
    this.element.addEventListener("toggle", () => this.#build(useSettings), { once: true });
  }

  #build(useSettings) {
    const keep = () => {
      const { preset, strategy, weights } = this.#controls.request;
      const { unchanged } = settingsOf(this.#controls.request, this.#about);
      useSettings(unchanged ? null : { preset, strategy, weights });
      toast(`New questions in this tab use ${unchanged ? "the default" : "these"} settings.`);
    };
    this.#controls = new Controls(this.#about, this.#view.turn.request, (change) => this.#try(change));
    this.#change.textContent = "A change below applies to this answer only.";
    this.element.append(
      this.#evidence,
      make(
        "section",
        { className: "settings" },
        make("h3", {}, "Try other settings"),
        make("div", { className: "outcome" }, this.#now, this.#change),
        this.#controls.element,
        make(
          "div",
          { className: "row" },
          button({ className: "outlined", onclick: () => this.#controls.reset() }, "Reset"),
          button({ className: "outlined", onclick: keep }, "Use for new questions"),
        ),
      ),
    );
    this.#showAnswer();
  }

  #showAnswer() {
    const { request, answer } = this.#view.turn;
    const open = [...this.#evidence.querySelectorAll(":scope > details")].map((details) => details.open);
    fill(this.#evidence, evidence(answer, settingsOf(request, this.#about), this.#about));
    this.#evidence.querySelectorAll(":scope > details").forEach((details, place) => (details.open = open[place]));
    this.#now.textContent = wordsOf(answer);
  }

  /** While a request runs, further moves of the same slider wait, and only the last is sent. Any other cancels it. */
  async #try(change) {
    this.#next = change;
    if (this.#running && (!change.slider || change.slider !== this.#running.slider)) this.#running.stop.abort();
    if (this.#running) return;
    while (this.#next) {
      const next = this.#next;
      this.#next = null;
      this.#running = { slider: next.slider, stop: new AbortController() };
      await this.#ask(next, this.#running.stop);
    }
    this.#running = null;
  }

  async #ask({ request, slider }, stop) {
    const [view, about] = [this.#view, this.#about];
    const still = (update) => holdingStill(this.#controls.element, update);
    // All the moves of one slider are told as one change.
    if (!slider || slider !== this.#before?.slider) this.#before = { ...view.turn, slider };
    const timer = setTimeout(() => still(() => this.#showWork(request, stop)), SLOW_MILLISECONDS);
    try {
      const answer = await view.fetch(request, stop.signal);
      still(() => {
        view.replace(request, answer);
        this.#showAnswer();
        this.#say(whatChanged(this.#before, view.turn, about));
      });
    } catch (error) {
      if (this.#next) return;
      this.#controls.show(view.turn.request);
      still(() => {
        view.showWork("");
        this.#say(`${stop.signal.aborted ? "Stopped." : error.message} The answer and its settings are as they were.`);
      });
    } finally {
      clearTimeout(timer);
    }
  }

  #showWork(request, stop) {
    const { strategy } = settingsOf(request, this.#about);
    const text = `Answering again with ${strategy}… ${this.#about.strategy_notes[strategy].first_use}`.trim();
    this.#view.showWork(`${text} This is still the earlier answer:`);
    this.#say(make("span", { className: "working" }, text), button({ onclick: () => stop.abort() }, "Stop"));
  }

  #say(...parts) {
    fill(this.#change, parts);
  }
}
