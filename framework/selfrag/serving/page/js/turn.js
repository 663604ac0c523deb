// One question and its answer. The answer on show is always the one that `turn.request` gave.
import { answerBody, outcomeOf } from "./answer.js";
import { call } from "./api.js";
import { copyButtons } from "./copying.js";
import { button, fill, make, notice } from "./dom.js";
import { Feedback } from "./feedback.js";
import { icon } from "./icons.js";
import { announce } from "./messages.js";
import { Why } from "./why.js";

function asked({ request, scope, linked }) {
  const only = Object.entries(request.filter).map(([key, value]) =>
    key === "doc" ? scope || value : `${key}: ${value}`,
  );
  const earlier = linked ? request.history.filter((turn) => turn.role === "user") : [];
  return [
    earlier.length &&
      make("p", { className: "aside" }, `Asked after ${earlier.map((t) => `“${t.content}”`).join(", ")}`),
    make("h2", { className: "question", dir: "auto" }, request.question),
    only.length && make("p", { className: "aside" }, icon("filter"), `Only in ${only.join(", ")}`),
  ];
}

export class TurnView {
  #progress = make("div", { className: "progress" });
  #body = make("div", { className: "body" });
  #reply = make("div", { className: "reply", tabIndex: -1 }, this.#progress, this.#body);
  #left = new AbortController();
  #context;
  #feedback;

  /** `context` is {about, save, history, ask, useSettings}. */
  constructor(turn, context) {
    [this.turn, this.#context] = [turn, context];
    this.element = make("article", { className: "turn" }, asked(turn), this.#reply);
    if (turn.answer) this.#showFirstAnswer();
    else if (turn.error) this.#showError();
    else this.showWork("Waiting for the answer before it…");
  }

  reveal() {
    this.element.scrollIntoView();
  }

  /** Cancels its requests. A question with no answer stays stored, to be asked when its conversation is next opened. */
  leave() {
    this.#left.abort();
  }

  async ask() {
    if (this.#left.signal.aborted) return;
    const { turn } = this;
    const stop = new AbortController();
    turn.request.history = this.#context.history();
    turn.error = "";
    this.showWork("Reading the documents…", button({ onclick: () => stop.abort() }, "Stop"));
    announce("Reading the documents…");
    try {
      turn.answer = await this.fetch(turn.request, stop.signal);
    } catch (error) {
      if (this.#left.signal.aborted) return;
      turn.error = stop.signal.aborted ? "Stopped." : error.message;
    }
    this.#context.save();
    if (turn.error) return this.#showError();
    this.#showFirstAnswer();
    announce(outcomeOf(turn.answer));
  }

  fetch(request, signal) {
    return call("ask", request, AbortSignal.any([signal, this.#left.signal]));
  }

  /** With no text, the work is over. */
  showWork(text, action) {
    this.#reply.ariaBusy = String(Boolean(text));
    this.#setProgress(text && [make("p", { className: "working" }, text), action]);
  }

  /** The same question, answered with other settings. */
  replace(request, answer) {
    Object.assign(this.turn, { request, answer });
    this.#context.save();
    this.#showAnswer();
  }

  #setProgress(...children) {
    if (this.#progress.contains(document.activeElement)) this.#reply.focus({ preventScroll: true });
    fill(this.#progress, children);
  }

  #showError() {
    this.showWork("");
    const again = button({ className: "outlined", onclick: () => this.ask() }, "Try again");
    this.#setProgress(notice("fault", this.turn.error), again);
  }

  #showFirstAnswer() {
    const { about, save, useSettings } = this.#context;
    this.#feedback = about.feedback && new Feedback(this.turn, save);
    const actions = make("div", { className: "actions" }, copyButtons(this.turn), this.#feedback?.buttons);
    const why = new Why(this, about, useSettings);
    this.#reply.append(actions, this.#feedback?.element ?? "", why.element);
    this.#showAnswer();
  }

  #showAnswer() {
    this.showWork("");
    fill(this.#body, answerBody(this.turn.answer, this.#context.ask));
    if (this.#feedback) this.#feedback.show();
  }
}
