// Starts the page, and follows its address.
import { call } from "./js/api.js";
import { Composer } from "./js/composer.js";
import { Conversation } from "./js/conversation.js";
import { $ } from "./js/dom.js";
import { connect } from "./js/gate.js";
import { icon } from "./js/icons.js";
import { clearAddress, readAddress } from "./js/links.js";
import { toast } from "./js/messages.js";
import { Panel } from "./js/panel.js";
import { showConversations } from "./js/sidebar.js";
import { Store } from "./js/store.js";
import { showWelcome } from "./js/welcome.js";

for (const element of document.querySelectorAll("[data-icon]")) element.prepend(icon(element.dataset.icon));

const about = await connect(() => call("about"));
const store = new Store(about.id);
const composer = new Composer(about, store, (question) => conversation.ask(question));
const conversation = new Conversation(about, store, composer, listConversations);
const panel = new Panel((doc) => composer.keepTo(doc));

function listConversations() {
  showConversations(store.conversations(), conversation.id, {
    open: (id) => conversation.open(id),
    remove: (id) => conversation.remove(id),
  });
}

function follow() {
  const place = readAddress();
  panel.show(place);
  if (place.view === "answer") conversation.openLinked(place.request);
  if (place.view === "broken") toast("This link is damaged. Ask for it again, in one piece.");
  if (place.view === "answer" || place.view === "broken") clearAddress();
}

showWelcome(about, ({ question, filter }) => {
  composer.keepTo(filter.doc && { id: filter.doc });
  conversation.ask(question, filter);
  composer.focus();
});
$("new").addEventListener("click", () => conversation.open());
addEventListener("hashchange", follow);
addEventListener("storage", listConversations);
conversation.open(store.lastOpen());
follow();
