// A chat: its heading, its tree of sub-sessions, and one of its tabs.

import { get, link, serial } from "./api.js";
import { badge, count, h, keyed, setChildren } from "./dom.js";
import { memoryTab, tracesTab } from "./panels.js";
import { transcriptTab } from "./transcript.js";

const TABS = [
  ["", "Messages", transcriptTab],
  ["traces", "Traces", tracesTab],
  ["memory", "Memory and todos", memoryTab],
];

function heading({ id, view = "", perspective }, header) {
  const { title, user, agent, status, tags = [], members, message_count, problem } = header ?? {};
  const readers = members && (members.length ? `read by ${members.join(", ")}` : "members unknown");
  const facts = [user, agent && `with ${agent}`, readers, message_count !== undefined && count(message_count, "message")];
  const tab = ([name, label]) => h("a", { href: link({ id, view: name }), ariaCurrent: name === view ? "page" : null }, label);
  return h(
    "header.heading",
    h("h1", h("a.back", { href: link({}), ariaLabel: "All chats" }, "‹"), title || id),
    h("div.meta", facts.filter(Boolean).join(" · "), status && status !== "active" && badge(status, status === "error" ? "bad" : ""), tags.map((tag) => badge(tag)), h("code", id)),
    problem && h("p.damage", h("strong", "Damaged "), problem),
    !perspective && h("nav.tabs", TABS.map(tab)),
  );
}

function tree(id, sessions) {
  const node = (session) => {
    const element = h("a", { href: link({ id: session.id }), ariaCurrent: session.id === id ? "page" : null }, h("span", session.title || session.id), h("small", session.count));
    element.style.marginLeft = `${Math.min(session.depth, 8) * 12}px`;
    return element;
  };
  return h("nav.tree", { ariaLabel: "Sub-sessions" }, h("h2", "Sub-sessions"), sessions.map(node));
}

export function chatView(place) {
  const [{ id, perspective }, once] = [place, keyed()];
  const tab = (TABS.find(([name]) => name === place.view && !perspective) ?? TABS[0])[2](place);
  const body = h("div.columns", tab.element);
  const element = h("section.chat", body);
  let chat;
  const update = serial(async () => {
    chat = await get("chat", { id, perspective });
    if (element.isConnected) document.title = `${chat.header?.title || id} · Sheaf`;
    once.next();
    setChildren(element, [once([chat.header], () => heading(place, chat.header)), body]);
    setChildren(body, [tab.element, chat.tree.length > 1 && once(chat.tree, () => tree(id, chat.tree))]);
    await tab.update(chat);
  });
  // A folder's name does not tell whether it is a new sub-session's.
  return { element, update, concerns: (folders) => !folders || folders.some((folder) => folder.includes("/conversations/")) };
}
