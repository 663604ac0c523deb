// The list of documents: find one, open it, or pick it as a filter.
import { call } from "./api.js";
import { button, fill, make, notice } from "./dom.js";
import { icon } from "./icons.js";
import { documentLink } from "./links.js";

const TYPING_MILLISECONDS = 150;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
let query = ""; // kept for the way back from a document

function row(doc, pick) {
  const name = doc.title || doc.id;
  const details = make("span", { className: "quiet" }, `${doc.id} · ${counted(doc.passages, "passage")}`);
  return make(
    "li",
    {},
    make("a", { href: documentLink(doc.id) }, make("strong", { dir: "auto" }, name), details),
    button({ ariaLabel: `Ask only in ${name}`, onclick: () => pick(doc) }, icon("filter"), "Ask only"),
  );
}

export async function documentList(body, pick, signal) {
  const search = make("input", { type: "search", value: query, maxLength: 200, ariaLabel: "Find a document" });
  const [count, list] = [make("div", { role: "status" }), make("ul", { className: "documents" })];
  const more = button({ className: "outlined", hidden: true }, "Show more");
  let [latest, timer] = [0, 0];

  async function load(offset) {
    const mine = ++latest;
    const found = await call(`documents?${new URLSearchParams({ query, offset })}`, undefined, signal);
    if (mine !== latest) return;
    const rows = found.documents.map((doc) => row(doc, pick));
    fill(list, offset ? [...list.children] : [], rows);
    const total = found.total ? counted(found.total, "document") : "No document has these words in its title or name.";
    fill(count, make("p", { className: "quiet" }, total));
    more.hidden = list.children.length >= found.total;
    if (offset) rows[0]?.firstChild.focus();
  }

  const reload = (offset) => load(offset).catch((error) => fill(count, notice("fault", error.message)));
  search.placeholder = "Find by title or name";
  search.oninput = () => {
    query = search.value;
    clearTimeout(timer);
    timer = setTimeout(reload, TYPING_MILLISECONDS, 0);
  };
  more.onclick = () => reload(list.children.length);
  await load(0);
  fill(body, search, count, list, more);
  if (!matchMedia("(pointer: coarse)").matches) search.focus();
}
