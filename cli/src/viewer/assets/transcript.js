// A window on a chat's messages that moves as it is scrolled, and stays at the end while new ones come.

import { get, serial } from "./api.js";
import { damage, empty, h, keyed, setChildren } from "./dom.js";
import { draftCard, messageCard, summaryCard, withResults } from "./message.js";

const [STRETCH, WIDEST] = [60, 360];

export function transcriptTab({ id, perspective, seq }) {
  const [content, once] = [h("div.page"), keyed()];
  const element = h("div.scroll", { tabIndex: 0 }, content);
  // Without `to`, the window reaches the end, wherever that is.
  let wanted = seq ? { from: Math.max(1, seq - STRETCH / 2), to: Number(seq) + STRETCH / 2 } : {};
  let [chat, shown] = [null, null];
  const isAtEnd = () => element.scrollTop + element.clientHeight > element.scrollHeight - 40;

  function cards() {
    const hasEnd = shown.to === shown.last;
    const summaries = chat.summaries.filter(({ to }) => to >= shown.from && to <= shown.to);
    const card = (item) => once(item, () => (item.damage ? damage(item.damage) : messageCard(item, { id, perspective })));
    const ending = (before) => summaries.splice(0, summaries.findLastIndex(({ to }) => to < before) + 1).map((one) => once(one, () => summaryCard(one)));
    summaries.sort((a, b) => a.to - b.to);
    return [
      chat.damage.map(damage),
      withResults(shown.items, hasEnd).flatMap((item) => [...ending(item.seq), card(item)]),
      ending(Infinity),
      hasEnd && chat.drafts.map((draft) => once(draft, () => draftCard(draft))),
      !shown.last && !shown.items.length && !chat.drafts.length && empty("No messages yet."),
    ];
  }

  const load = serial(async () => {
    const [next, isFirst] = [await get("messages", { id, perspective, ...wanted }), !shown];
    const follows = isFirst ? !seq : shown.to === shown.last && isAtEnd();
    const visible = [...content.children].filter((child) => child.getBoundingClientRect().bottom > element.getBoundingClientRect().top);
    const tops = visible.slice(0, 4).map((child) => child.getBoundingClientRect().top);
    shown = next;
    wanted = { from: follows ? Math.max(shown.from, shown.to - WIDEST) : shown.from, to: shown.to < shown.last ? shown.to : undefined };
    once.next();
    setChildren(content, cards());
    const anchor = tops.findIndex((_, index) => visible[index].isConnected);
    if (follows) element.scrollTop = element.scrollHeight;
    else if (anchor >= 0) element.scrollTop += visible[anchor].getBoundingClientRect().top - tops[anchor];
    if (isFirst && seq) reveal();
    isMoving = false;
    moveIfNearAnEdge();
  });

  function reveal() {
    const target = [...content.children].find((card) => card.seqs?.includes(Number(seq)));
    target?.classList.add("target");
    target?.querySelectorAll("details.tool").forEach((details) => (details.open = true));
    target?.scrollIntoView({ block: "start" });
  }

  let isMoving = false;
  function moveIfNearAnEdge() {
    if (!shown || isMoving || !element.clientHeight) return;
    // A window of cards too small to scroll must be able to grow, and never swings back and forth.
    const [margin, room] = [element.clientHeight, element.scrollHeight - element.clientHeight];
    const width = room > 4 * margin ? WIDEST : 1000 - STRETCH;
    if (element.scrollTop < margin && shown.from > 1) {
      const from = Math.max(1, shown.from - STRETCH);
      wanted = { from, to: from + width < shown.to ? from + width : wanted.to };
    } else if (room - element.scrollTop < margin && shown.to < shown.last) {
      wanted = { from: Math.max(shown.from, shown.to + STRETCH - width), to: shown.to + STRETCH };
    } else return;
    isMoving = true;
    load().catch(() => (isMoving = false));
  }

  element.addEventListener("scroll", moveIfNearAnEdge);
  return { element, update: (current) => ((chat = current), load()) };
}
