import { $, button, fill, make } from "./dom.js";
import { icon } from "./icons.js";
import { clipped } from "./text.js";

export function showConversations(conversations, current, { open, remove }) {
  const row = ({ id, title }) => {
    const name = `“${clipped(title, 80)}”`;
    const confirmed = () => confirm(`Delete the conversation ${name}?`) && remove(id);
    return make(
      "li",
      { ariaCurrent: id === current ? "true" : null },
      button({ className: "open", title, onclick: () => open(id) }, make("span", { dir: "auto" }, title)),
      button({ ariaLabel: `Delete ${name}`, title: "Delete", onclick: confirmed }, icon("remove")),
    );
  };
  fill($("conversations"), conversations.map(row));
}
