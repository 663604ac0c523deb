// Rating and correcting an answer. `turn.rating` is what the server last took, with the answer that it was about.
import { call } from "./api.js";
import { button, fill, make, notice } from "./dom.js";
import { icon } from "./icons.js";
import { I_DO_NOT_KNOW } from "./text.js";

export class Feedback {
  #thumbs = [this.#thumb(true, "Helpful", "up"), this.#thumb(false, "Not helpful", "down")];
  #correct = button(
    { ariaExpanded: "false", onclick: () => this.#openForm(this.#form.hidden) },
    icon("edit"),
    "Correct",
  );
  #text = make("textarea", { rows: 2, dir: "auto", required: true });
  #refuse = button(
    { className: "outlined", onclick: () => this.#send(false, I_DO_NOT_KNOW) },
    "It should not answer this",
  );
  #form = make(
    "form",
    { className: "correction", hidden: true },
    make("label", {}, "What is the right answer?", this.#text),
    make(
      "p",
      { className: "quiet" },
      "The model’s owner sees it with this conversation, and decides whether to use it.",
    ),
    make(
      "div",
      { className: "row" },
      make("button", { className: "primary" }, "Send correction"),
      this.#refuse,
      button({ onclick: () => this.#openForm(false) }, "Cancel"),
    ),
  );
  #result = make("div", { ariaLive: "polite" });
  #sending = "";
  #turn;
  #save;

  buttons = [...this.#thumbs, this.#correct];
  element = make("div", {}, this.#form, this.#result);

  constructor(turn, save) {
    [this.#turn, this.#save] = [turn, save];
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      if (this.#text.value.trim()) this.#send(false, this.#text.value.trim());
    };
    this.#form.onkeydown = (event) => {
      if (event.key === "Escape") this.#openForm(false);
    };
  }

  show() {
    const rating = this.#rating();
    this.#thumbs[0].ariaPressed = String(rating?.helpful === true);
    this.#thumbs[1].ariaPressed = String(rating?.helpful === false);
    this.#refuse.hidden = this.#turn.answer.abstained;
    const thanks = rating?.correction
      ? `Your correction “${rating.correction}” was sent. It takes effect if the owner accepts it.`
      : "Thank you. Your rating was sent to the model’s owner.";
    fill(this.#result, rating && make("p", { className: "quiet" }, thanks));
  }

  #rating() {
    const { rating, answer } = this.#turn;
    return rating?.answer === answer.answer ? rating : null;
  }

  #thumb(helpful, name, picture) {
    const rate = () => {
      if (this.#rating()?.helpful !== helpful) this.#send(helpful);
      if (!helpful) this.#openForm(true);
    };
    return button({ ariaLabel: name, title: name, onclick: rate }, icon(picture));
  }

  #openForm(open) {
    const hadFocus = this.#form.contains(document.activeElement);
    [this.#form.hidden, this.#correct.ariaExpanded] = [!open, String(open)];
    if (open) this.#text.focus({ preventScroll: true });
    if (open) this.#form.scrollIntoView({ block: "nearest" });
    else if (hadFocus) this.#correct.focus();
  }

  async #send(helpful, correction) {
    const { question, filter, history } = this.#turn.request;
    const rating = { answer: this.#turn.answer.answer, helpful, correction };
    const sent = JSON.stringify(rating);
    if (this.#sending === sent) return; // a double click
    this.#sending = sent;
    try {
      await call("feedback", { question, filter, history, ...rating });
      if (this.#sending !== sent) return;
      this.#turn.rating = rating;
      this.#save();
      if (helpful || correction) this.#openForm(false);
      this.show();
    } catch (error) {
      fill(this.#result, notice("fault", `It was not sent. ${error.message}`));
    } finally {
      if (this.#sending === sent) this.#sending = "";
    }
  }
}
