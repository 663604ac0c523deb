// The side panel, which shows the list of documents or one of them. The address says which.
import { documentList } from "./documents.js";
import { $, button, fill, make, notice } from "./dom.js";
import { clearAddress } from "./links.js";
import { readDocument } from "./reader.js";

export class Panel {
  #dialog = $("panel");
  #loading = null;
  #picked = false;
  #pick;

  /** `keepTo` gets the document that is picked as a filter. */
  constructor(keepTo) {
    this.#pick = ({ id, title }) => {
      keepTo({ id, title });
      this.#picked = true;
      this.#dialog.close();
    };
    $("panel-close").onclick = () => this.#dialog.close();
    this.#dialog.onclick = ({ target }) => {
      if (target === this.#dialog) this.#dialog.close(); // the backdrop
    };
    this.#dialog.onclose = () => {
      if (!this.#dialog.open) clearAddress(); // or a second click on the same citation would change nothing
      if (this.#picked) $("question").focus();
      this.#picked = false;
    };
  }

  async show(place) {
    this.#loading?.abort();
    if (!["document", "documents"].includes(place.view)) return this.#dialog.close();
    const { signal } = (this.#loading = new AbortController());
    const [body, one] = [$("panel-body"), place.view === "document"];
    $("panel-title").textContent = one ? place.doc : "Documents";
    $("panel-back").hidden = !one;
    fill(body, make("p", { className: "quiet working" }, "Loading…"));
    if (!this.#dialog.open) this.#dialog.showModal();
    try {
      if (one) $("panel-title").textContent = await readDocument(body, place, this.#pick, signal);
      else await documentList(body, this.#pick, signal);
    } catch (error) {
      const again = button({ className: "outlined", onclick: () => this.show(place) }, "Try again");
      if (!signal.aborted) fill(body, notice("fault", error.message), again);
    }
  }
}
