// The open conversation. Its questions are sent one after another, each with the turns before it.
import { $, fill } from "./dom.js";
import { answerLink } from "./links.js";
import { newId } from "./store.js";
import { clipped, wordsOf } from "./text.js";
import { TurnView } from "./turn.js";

// The model reads only the end of a history, and a link to an answer has to carry it.
const HISTORY_MESSAGES = 8;
const MESSAGE_CHARACTERS = 2000;

export class Conversation {
  id;
  #views = [];
  #queue;
  #about;
  #store;
  #composer;
  #changed;

  constructor(about, store, composer, changed) {
    [this.#about, this.#store, this.#composer, this.#changed] = [about, store, composer, changed];
  }

  /** With no id, a new one. A question that was cut off by a reload is asked again. */
  open(id = newId()) {
    for (const view of this.#views) view.leave();
    const turns = this.#store.turns(id);
    const last = turns.at(-1);
    const lastDoc = last?.request.filter.doc && { id: last.request.filter.doc, title: last.scope };
    this.#composer.keepTo(id === this.#store.recall("open") ? this.#store.recall("doc") : lastDoc);
    this.#store.remember("open", id);
    [this.id, this.#views, this.#queue] = [id, [], Promise.resolve()];
    fill($("thread"));
    $("limits").open = !turns.length;
    for (const turn of turns) this.#add(turn);
    $("sidebar").togglePopover(false);
    this.#changed();
    if (last) this.#views.at(-1).reveal();
    else scrollTo(0, 0);
    this.#composer.focus();
  }

  remove(id) {
    this.#store.remove(id);
    if (id === this.id) this.open();
    else this.#changed();
  }

  ask(question, filter) {
    const { doc, settings } = this.#composer;
    const request = { question, filter: filter ?? (doc ? { doc: doc.id } : {}), history: [], weights: {}, ...settings };
    this.#begin({ request, scope: doc?.title });
  }

  /** Goes to the answer if this browser has it, and else asks for it in a new conversation. */
  openLinked(request) {
    const link = answerLink(request);
    const known = this.#store.turns().findLast((turn) => turn.answer && answerLink(turn.request) === link);
    this.open(known?.conversation);
    if (known) return this.#views.find((view) => view.turn.id === known.id).reveal();
    this.#composer.keepTo(request.filter.doc && { id: request.filter.doc });
    this.#begin({ request, linked: true });
  }

  #begin(parts) {
    const at = Math.max(Date.now(), (this.#views.at(-1)?.turn.at ?? 0) + 1);
    const turn = { id: newId(), conversation: this.id, at, ...parts };
    this.#store.save(turn);
    $("limits").open = false;
    this.#add(turn).reveal();
    this.#changed();
  }

  #add(turn) {
    const before = this.#views.map((view) => view.turn);
    const view = new TurnView(turn, {
      about: this.#about,
      save: () => this.#store.save(turn),
      history: () => (before.length ? historyOf(before) : turn.request.history),
      ask: (question) => this.ask(question),
      useSettings: (settings) => this.#composer.use(settings),
    });
    this.#views.push(view);
    $("thread").append(view.element);
    if (!turn.answer && !turn.error) this.#queue = this.#queue.then(() => view.ask());
    return view;
  }
}

function historyOf(turns) {
  const said = ({ request, answer }) => [
    { role: "user", content: request.question },
    { role: "assistant", content: clipped(wordsOf(answer), MESSAGE_CHARACTERS) },
  ];
  const shared = turns[0].linked ? turns[0].request.history : [];
  return [...shared, ...turns.filter((turn) => turn.answer).flatMap(said)].slice(-HISTORY_MESSAGES);
}
