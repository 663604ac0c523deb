// A run's conversations in this browser. Each turn has a key of its own, so two tabs never overwrite each other's.
//
// A turn is {id, conversation, at, request, scope, answer, error, rating}. `request` is the body of /ask that gave
// `answer`, and `scope` is the title of the document in its filter.
import { toast } from "./messages.js";
import { lasting, perTab } from "./storage.js";

export const newId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

export class Store {
  #prefix;

  constructor(run) {
    this.#prefix = `selfrag:${run}:`;
  }

  /** Oldest first. */
  turns(conversation) {
    return lasting
      .keys()
      .filter((key) => key.startsWith(this.#turnKey(conversation)))
      .map(lasting.read)
      .filter((turn) => typeof turn?.request?.question === "string")
      .sort((a, b) => a.at - b.at);
  }

  /** Each with its first question, the most recently used first. */
  conversations() {
    const found = new Map();
    for (const { conversation: id, at, request } of this.turns()) {
      found.set(id, { id, at, title: found.get(id)?.title ?? request.question });
    }
    return [...found.values()].sort((a, b) => b.at - a.at);
  }

  /** Where the storage is full, the oldest traces go. No question or answer ever does. */
  save(turn) {
    const write = (each) => lasting.write(this.#turnKey(each.conversation) + each.id, each);
    if (write(turn)) return;
    for (const old of [...this.turns(), turn].filter((each) => each.answer?.trace)) {
      const written = write({ ...old, answer: { ...old.answer, trace: null } });
      if (old === turn ? written : write(turn)) return;
    }
    toast("This browser cannot keep the conversation, so a reload will lose it. If its storage is full, delete some.");
  }

  remove(conversation) {
    for (const key of lasting.keys()) if (key.startsWith(this.#turnKey(conversation))) lasting.remove(key);
  }

  /** The one that this tab had open, or for a new tab the latest. */
  lastOpen() {
    return this.recall("open") ?? this.conversations()[0]?.id;
  }

  /** What belongs to this tab, such as a question that is not yet sent. */
  recall(name) {
    return perTab.read(this.#prefix + name);
  }

  remember(name, value) {
    perTab.write(this.#prefix + name, value);
  }

  #turnKey(conversation) {
    return `${this.#prefix}turn:${conversation ? `${conversation}:` : ""}`;
  }
}
