// The list of chats, or of hits.

import { get, link, place, serial, withFields } from "./api.js";
import { badge, count, damage, empty, failure, h, keyed, setChildren, time } from "./dom.js";

const PAGE = 50;
const [form, list] = ["filters", "list"].map((id) => document.getElementById(id));
const [once, fieldNames] = [keyed(), [...form.elements].map((element) => element.name)];
const filters = () => Object.fromEntries(fieldNames.map((name) => [name, place()[name] ?? ""]));
let [asked, page, wantsMore, isStale] = [null, { items: [] }, false, true];

function row(view, ...children) {
  return Object.assign(h("a.row", children), { view });
}

function chatRow({ id, title, preview, user, message_count, updated_at, pinned, archived, damaged }) {
  const marks = [damaged && badge("damaged", "bad"), pinned && badge("pinned", "accent"), archived && badge("archived")];
  return row(
    { id },
    h("div.line", h("strong", title || preview || id), time(updated_at)),
    title && preview && h("div.preview", preview),
    h("div.meta", marks, [user, count(message_count, "message")].filter(Boolean).join(" · ")),
  );
}

function hitRow({ id, seq, title, pieces }) {
  const snippet = pieces.map((piece, index) => (index % 2 ? h("mark", piece) : piece));
  return row({ id, seq }, h("div.line", h("strong", title || id), seq && h("small", `#${seq}`)), h("div.snippet", snippet));
}

function markCurrent() {
  const { id, seq } = place();
  for (const element of list.querySelectorAll(".row")) {
    element.href = link(element.view);
    const isCurrent = element.view.id === id && (!element.view.seq || String(element.view.seq) === seq);
    element.ariaCurrent = isCurrent ? "page" : null;
  }
}

const load = serial(async () => {
  const fields = filters();
  try {
    if (isStale) {
      isStale = false;
      page = await get(fields.text ? "search" : "chats", { ...fields, limit: Math.max(PAGE, page.items.length) });
    } else if (wantsMore && page.next) {
      const more = await get("chats", { ...fields, limit: PAGE, after: page.next });
      page = { ...more, items: [...page.items, ...more.items] };
    }
    wantsMore = false;
    once.next();
    const work = fields.perspective && !fields.text && once("work", () => row({ view: "work" }, h("strong", "Intake and recovery")));
    const rows = page.items.map((item) => once(item, () => (fields.text ? hitRow : chatRow)(item)));
    setChildren(list, [work, page.damage.map(damage), rows, !rows.length && empty(fields.text ? "No hits." : "No chats.")]);
    markCurrent();
  } catch (error) {
    setChildren(list, [failure(error)]);
  }
});

async function listPerspectives() {
  const [agents, select] = [await get("perspectives"), form.elements.perspective];
  select.replaceChildren(new Option("Sessions", ""), ...agents.map((agent) => new Option(`Perspective of ${agent}`, agent)));
  [select.value, select.hidden] = [filters().perspective, !agents.length];
}

/** `folders` is null if anything may have changed. */
export function update(folders) {
  isStale ||= !folders || folders.some((folder) => /\/(conversations|memories)\//.test(folder));
  const isKnown = (folder) => [...form.elements.perspective.options].some(({ value }) => folder.includes(`/perspectives/${value}/`));
  const hasNewAgent = !folders || folders.some((folder) => folder.includes("/perspectives/") && !isKnown(folder));
  return Promise.all([isStale && load(), hasNewAgent && listPerspectives()]);
}

/** Brings the sidebar in line with the address. */
export function follow() {
  const fields = filters();
  if (asked === (asked = JSON.stringify(fields))) return markCurrent();
  fieldNames.filter((name) => form.elements[name] !== document.activeElement).forEach((name) => (form.elements[name].value = fields[name]));
  const details = form.querySelector("details");
  details.hidden = Boolean(fields.perspective);
  details.open ||= Boolean(fields.user || fields.agent || fields.tag || fields.archived);
  [page, isStale, list.scrollTop] = [{ items: [] }, true, 0];
  if (fields.text && !list.querySelector(".snippet")) setChildren(list, [empty("Searching…")]);
  load();
}

export function step(by) {
  const rows = [...list.querySelectorAll(".row")];
  const next = rows[rows.findIndex((element) => element.ariaCurrent) + by];
  next?.focus();
  next?.click();
}

export const focusSearch = () => form.elements.text.select();

let typing;
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  if (target.name === "perspective") return location.assign(`#${new URLSearchParams({ perspective: target.value })}`);
  typing = setTimeout(() => location.replace(withFields(Object.fromEntries(new FormData(form)))), 150);
});
list.addEventListener("scroll", () => {
  wantsMore = page.next && list.scrollTop + 2 * list.clientHeight > list.scrollHeight;
  if (wantsMore) load();
});
