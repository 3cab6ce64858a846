// The cards of a transcript.

import { getText, link } from "./api.js";
import { badge, code, count, failure, fold, h, markdown, size, time } from "./dom.js";

/** The place of the open call that a result answers. Ids may be missing or come again, so it is the first that fits in the latest round. */
function answered(open, result, isRetracted) {
  const byId = (call) => call.id && call.id === result.id;
  const byOrder = (call) => !call.id || !result.id;
  const named = (fits) => (call) => fits(call) && (!result.name || result.name === call.name);
  for (const fits of [named(byId), byId, named(byOrder), byOrder]) {
    const fitting = open.filter(({ call, retracted }) => retracted === isRetracted && fits(call));
    if (fitting.length) return open.indexOf(fitting.find(({ round }) => round === fitting.at(-1).round));
  }
  return -1;
}

/** Puts each result with its call. */
export function withResults(items, hasEnd) {
  const open = [];
  let round = 0;
  const paired = items.map((item) => {
    if (item.damage) return item;
    const calls = item.calls.map((call) => ({ ...call, isPending: hasEnd && !item.retracted }));
    open.push(...calls.map((call) => ({ call, round, retracted: item.retracted })));
    if (item.role !== "assistant" || item.results.length) round += 1;
    const isUnanswered = (result) => {
      const index = answered(open, result, item.retracted);
      if (index >= 0) Object.assign(open.splice(index, 1)[0].call, { result: { ...result, seq: item.seq }, isPending: false });
      return index < 0;
    };
    const results = item.results.filter(isUnanswered);
    const isFolded = item.results.length && !results.length && !item.text.length && !calls.length && !item.attachments.length && !item.media.length;
    return isFolded ? null : { ...item, calls, results };
  });
  return paired.filter(Boolean);
}

/** A button that shows a message's raw JSON at the end of its card, or hides it again. */
function rawButton(chat, seq) {
  let shown;
  const toggle = async ({ target }) => {
    target.ariaPressed = String(target.ariaPressed !== "true");
    shown ??= await getText("raw", { ...chat, from: seq }).then(code, failure);
    if (target.ariaPressed === "true") target.closest(".result, article").append(shown);
    else shown.remove();
  };
  return h("button.raw", { onclick: toggle, ariaPressed: "false" }, "JSON");
}

function toolFold({ name, text, result, isPending }, chat) {
  const summary = [h("strong", name), h("code", text.slice(0, 200)), isPending && badge("pending", "warn"), result?.failed && badge("failed", "bad")];
  const outcome = () => h("div.result", h("div.line", h("h2", "Result"), rawButton(chat, result.seq)), code(result.text || "(empty)"));
  return fold("tool", summary, async () => h("div", h("h2", "Arguments"), code(text), result && outcome()));
}

export function messageCard(message, chat) {
  const { seq, at, role, sender, tokens, retracted, text, reasoning, media, calls, results, attachments, body } = message;
  const tone = ["user", "assistant", "system"].includes(role) ? role : "other";
  const words = text.length > 0 && markdown(text);
  const isLongPrompt = role === "system" && words && words.textContent.length > 400;
  const card = h(
    `article.${tone}.${retracted ? "retracted" : ""}`,
    h(
      "header",
      h("strong", sender || role),
      retracted && badge("retracted", "bad"),
      h("a", { href: link({ id: chat.id, seq }) }, `#${seq}`),
      time(at),
      tokens !== null && h("span", count(tokens, "token")),
      rawButton(chat, seq),
    ),
    reasoning !== null && fold("prompt", h("span", "Reasoning"), async () => code(reasoning || "(encrypted)")),
    isLongPrompt ? fold("prompt", h("span", words.textContent.slice(0, 200)), async () => words) : words,
    calls.map((call) => toolFold(call, chat)),
    results.map((result) => fold("tool", [h("strong", "Result"), h("code", result.text.slice(0, 200))], async () => code(result.text))),
    media.map((label) => badge(label)),
    attachments.map((file) => badge(`${file.name}, ${size(file.size)}`)),
    body && code(body),
  );
  return Object.assign(card, { seqs: [seq, ...calls.map((call) => call.result?.seq)] });
}

export const summaryCard = ({ from, to, text }) => h("article.summary", h("header", h("strong", `Summary of #${from} to #${to}`)), markdown(text));

export const draftCard = ({ text }) => h("article.assistant.draft", h("header", h("strong", "assistant"), badge("streaming", "warn")), markdown(text));
