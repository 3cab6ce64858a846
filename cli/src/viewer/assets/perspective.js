// An agent's intake queue, and what `recover` lists.

import { get, link, serial } from "./api.js";
import { badge, damage, empty, h, number, setChildren, table, time } from "./dom.js";

export function workView(perspective) {
  const content = h("div.page.wide");
  const update = serial(async () => {
    const { titles, queues, dead, recovery } = await get("work", { perspective });
    const chat = (id) => h("a", { href: link({ id }) }, titles[id] ?? id);
    const json = (value) => h("code", JSON.stringify(value).slice(0, 300));
    const state = (current) => {
      if (!current) return "–";
      return current.lease ? [badge("claimed", "accent"), ` by ${current.lease.owner}`] : [badge("retrying", "warn"), ` ${current.error ?? ""}`];
    };
    const effect = ({ conversation, key, request, started_at }) => [chat(conversation), key, json(request), time(started_at)];
    const section = (title, headings, rows) => h("section", h("h2", title), rows.length ? table(headings, rows) : empty("None."));
    setChildren(content, [
      h("h1", h("a.back", { href: link({}), ariaLabel: "All chats" }, "‹"), `Perspective of ${perspective}`),
      [...queues.damage, ...recovery.damage].map(damage),
      section("Intake queues", ["Conversation", "Current item", "Waiting", "Dead"], queues.items.map((one) => [chat(one.conversation), state(one.current), number(one.waiting), number(one.dead)])),
      section("Dead letters", ["Conversation", "Key", "Error", "Received"], dead.map((one) => [chat(one.conversation), one.key, one.attempt?.error, time(one.received_at)])),
      section("Abandoned runs", ["Conversation", "From message", "Rounds done", "Started"], recovery.abandoned_runs.map((run) => [chat(run.message.conversation), run.message.external_id, number(run.rounds), time(run.created_at)])),
      section("Unknown effects", ["Conversation", "Key", "Request", "Started"], recovery.unknown_effects.map(effect)),
      section("Uncertain replies", ["Conversation", "Key", "Body", "Started"], recovery.uncertain_replies.map(effect)),
    ]);
  });
  return { element: h("div.scroll", content), update, concerns: (folders) => !folders || folders.some((folder) => folder.includes("/perspectives/")) };
}
