// A chat's traces, its memory and todos, and the whole store's use of tokens and disk.

import { get, getText, link } from "./api.js";
import { badge, bar, code, count, damage, duration, empty, failure, fold, h, keyed, number, setChildren, size, table, time } from "./dom.js";

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const figure = (value, label) => h("div.figure", h("strong", value), h("span", label));

export function tracesTab({ id }) {
  const [content, once] = [h("div.page.wide"), keyed()];
  let limit = 200;
  async function update() {
    const { items, next, damage: broken } = await get("traces", { id, limit });
    const [starts, ends] = [items.map((one) => Date.parse(one.started_at)), items.map((one) => Date.parse(one.started_at) + one.duration_ms)];
    const first = Math.min(...starts);
    const span = Math.max(...ends) - first || 1;
    const row = (trace, index) => {
      const { model, turn, started_at, duration_ms, tokens, error_status, finish_reason, body_expired } = trace;
      const summary = [
        h("span.what", h("strong", model ?? "model"), h("small", [turn, finish_reason].filter(Boolean).join(" · ")), error_status && badge(`error ${error_status}`, "bad")),
        time(started_at),
        bar(["gap", (starts[index] - first) / span], [error_status ? "bad" : "input", Math.max(duration_ms / span, 0.004)]),
        h("span.amount", duration_ms === null ? "–" : duration(duration_ms)),
        h("span.amount", `${number(tokens.input)} → ${number(tokens.output)}`),
      ];
      const body = async () => h("div", body_expired && empty("Its body has expired."), code(await getText("trace", { id, trace: trace.id })));
      return once([trace, first, span], () => fold("trace", summary, body));
    };
    const figures = h(
      "div.figures",
      figure(number(items.length) + (next ? "+" : ""), "calls"),
      figure(duration(sum(items, (one) => one.duration_ms)), "in the model"),
      figure(number(sum(items, (one) => one.tokens.input)), "tokens in"),
      figure(number(sum(items, (one) => one.tokens.output)), "tokens out"),
      figure(number(sum(items, (one) => Boolean(one.error_status))), "failed"),
    );
    const more = next && h("button.more", { onclick: () => ((limit *= 2), update()) }, "Show more");
    once.next();
    setChildren(content, [broken.map(damage), items.length ? [figures, ...items.map(row)] : empty("No calls to models have been recorded."), more]);
  }
  return { element: h("div.scroll", content), update };
}

export function memoryTab({ id }) {
  const content = h("div.page");
  const marks = { completed: "✓", in_progress: "◐" };
  const todo = ({ text, status }) => h(`li.${status === "completed" ? "done" : ""}`, h("span", { title: status }, marks[status] ?? "○"), text);
  function snapshot({ turn, through, system_prompt, token_counts, entries }) {
    const counts = Object.entries(token_counts).map(([name, tokens]) => `${name}: ${count(tokens, "token")}`);
    return h(
      "div",
      h("p.meta", [turn && `After turn ${turn}`, `Through message #${through}`, ...counts].filter(Boolean).join(" · ")),
      system_prompt && h("pre", system_prompt),
      entries.map((entry) => code(typeof entry === "string" ? entry : JSON.stringify(entry))),
    );
  }
  async function update() {
    const [todos, memory] = await Promise.all([
      get("todos", { id }).then((items) => (items?.length ? h("ul.todos", items.map(todo)) : empty("None.")), failure),
      get("memory", { id }).then((found) => (found ? snapshot(found) : empty("None.")), failure),
    ]);
    setChildren(content, [h("h2", "Todos"), todos, h("h2", "Working memory"), memory]);
  }
  return { element: h("div.scroll", content), update };
}

function chart(title, rows, label, parts, amount) {
  const total = (row) => sum(parts(row), ([, value]) => value);
  const [shown, most] = [rows.filter(total), Math.max(...rows.map(total))];
  const cells = (row) => [label(row), bar(...parts(row).map(([tone, value]) => [tone, value / most])), amount(row)];
  return h("section.chart", h("h2", title), shown.length ? table([], shown.map(cells)) : empty("None recorded."));
}

export function usageView() {
  const content = h("div.page.wide", empty("Counting…"));
  const name = ({ id, title }) => h("a", { href: link({ id, perspective: "" }) }, title || id);
  async function update() {
    const { kinds, largest, costliest, damage: broken } = await get("usage");
    const of = (wanted) => kinds.find(({ kind }) => kind === wanted) ?? { count: 0, tokens: 0 };
    const [bytes, disk] = [(row) => [["input", row.bytes]], (row) => size(row.bytes)];
    const inAndOut = ({ tokens }) => [["input", tokens.input], ["output", tokens.output]];
    kinds.sort((a, b) => b.bytes - a.bytes);
    setChildren(content, [
      h("h1", h("a.back", { href: "#", ariaLabel: "All chats" }, "‹"), "Usage"),
      broken.map(damage),
      h("div.figures", figure(number(of("sessions").count), "sessions"), figure(number(of("messages").count), "messages"), figure(number(of("traces").tokens), "tokens in calls"), figure(size(sum(kinds, (kind) => kind.bytes)), "in files")),
      chart(["Tokens by chat", h("span.legend.input", "in"), h("span.legend.output", "out")], costliest, name, inAndOut, ({ tokens }) => `${number(tokens.input)} → ${number(tokens.output)}`),
      chart("Disk by chat", largest, name, bytes, disk),
      chart("Disk by kind", kinds, (row) => row.kind, bytes, disk),
    ]);
  }
  // Counting reads every chat, so it is not done again at each write.
  return { element: h("div.scroll", content), update, concerns: () => false };
}
