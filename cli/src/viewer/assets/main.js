// Shows the view that the address names, keeps it current, and takes the keys.

import { get, place } from "./api.js";
import { chatView } from "./chat.js";
import { failure, h, setChildren } from "./dom.js";
import { usageView } from "./panels.js";
import { workView } from "./perspective.js";
import * as sidebar from "./sidebar.js";

const [main, status] = ["view", "status"].map((id) => document.getElementById(id));
let view, shown;

function welcomeView() {
  const keys = { "j k": "next and previous chat", "/": "search", "1 2 3": "messages, traces, memory", t: "light or dark" };
  const rows = Object.entries(keys).map(([some, what]) => [h("dt", some.split(" ").map((key) => h("kbd", key))), h("dd", what)]);
  return { element: h("div.welcome", h("h1", "Choose a chat"), h("dl", rows)), update: async () => {}, concerns: () => false };
}

async function update() {
  const current = view;
  const element = await current.update().then(() => current.element, failure);
  if (current === view) setChildren(main, [element]);
}

function route() {
  const { id, perspective, view: name, seq } = place();
  sidebar.follow();
  if (shown === (shown = JSON.stringify([id, perspective, name, seq]))) return;
  document.title = "Sheaf";
  document.body.classList.toggle("reading", Boolean(id || name));
  view = id ? chatView(place()) : name === "usage" ? usageView() : perspective ? workView(perspective) : welcomeView();
  setChildren(main, [view.element]);
  update();
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function watch() {
  for (let cursor; ; await pause(60)) {
    // A browser has few connections for all of its tabs.
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    try {
      const { folders, cursor: next } = await get("changes", { cursor });
      [cursor, status.textContent, status.className] = [next, "Live", "live"];
      if (folders?.length !== 0) await Promise.all([sidebar.update(folders), view.concerns(folders) && update()]);
    } catch (error) {
      [cursor, status.textContent, status.className] = [null, error instanceof TypeError ? "Not connected" : error.message, ""];
      await pause(1000);
    }
  }
}

function toggleTheme() {
  const root = document.documentElement;
  const isDark = root.style.colorScheme ? root.style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.style.colorScheme = isDark ? "light" : "dark"));
}

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select");
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const tab = () => main.querySelectorAll(".tabs a")[event.key - 1]?.click();
  const actions = isTyping
    ? { Escape: () => event.target.blur(), ...(event.target.matches("input") && { ArrowDown: () => sidebar.step(1) }) }
    : { j: () => sidebar.step(1), k: () => sidebar.step(-1), "/": sidebar.focusSearch, t: toggleTheme, 1: tab, 2: tab, 3: tab };
  if (!Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
});
addEventListener("hashchange", route);
document.getElementById("theme").addEventListener("click", toggleTheme);
document.documentElement.style.colorScheme = localStorage.getItem("theme");
localStorage.setItem("token", location.pathname.split("/")[1]);
route();
watch();
