// Builds elements. Stored text only ever becomes text nodes.

/** `h("a.row", {href}, ...children)`. Children that are null or false are left out. */
export function h(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

/** Returns a function that makes the element for some data once, so that what is unfolded stays so across updates. */
export function keyed() {
  let [earlier, current] = [new Map(), new Map()];
  const get = (data, make) => {
    let key = JSON.stringify(data);
    while (current.has(key)) key += "+";
    return current.set(key, earlier.get(key) ?? make()).get(key);
  };
  get.next = () => ([earlier, current] = [current, new Map()]);
  return get;
}

/** Moves no child that is in its place already, which would lose the focus and the selection. */
export function setChildren(parent, children) {
  const wanted = new Set(children.flat(2).filter(Boolean));
  [...parent.children].filter((child) => !wanted.has(child)).forEach((child) => child.remove());
  let place = parent.firstElementChild;
  for (const child of wanted) {
    if (child === place) place = place.nextElementSibling;
    else parent.insertBefore(child, place);
  }
}

export function markdown(steps) {
  const open = [h("div.prose")];
  for (const step of steps) {
    if (step === "close") open.pop();
    else if ("text" in step) open.at(-1).append(step.text);
    else if (open.length > 24) open.push(open.at(-1));
    else {
      const [name, value] = step.open;
      const link = { href: value, title: value, target: "_blank", rel: "noopener noreferrer" };
      open.push(open.at(-1).appendChild(h(name, name === "a" ? link : name === "ol" ? { start: value } : {})));
    }
  }
  return open[0];
}

/** Indents JSON by its tokens, so that its numbers stay as they are written. Other text is shown as it is. */
export function code(text) {
  try {
    JSON.parse(text);
  } catch {
    return h("pre", text);
  }
  const [block, tokens] = [h("pre"), text.match(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g)];
  let depth = 0;
  const line = () => "\n" + "  ".repeat(depth);
  const pieces = tokens.map((token, index) => {
    if (token === "{" || token === "[") return depth++, token + line();
    if (token === "}" || token === "]") return depth--, line() + token;
    if (token === "," || token === ":") return token + (token === "," ? line() : " ");
    return tokens.length < 5000 && tokens[index + 1] === ":" ? h("span.key", token) : token;
  });
  if (tokens.length < 5000) block.append(...pieces);
  else block.append(pieces.join(""));
  return block;
}

/** A fold whose content is made when it is first opened. */
export function fold(selector, summary, content) {
  const details = h(`details.${selector}`, h("summary", summary));
  details.addEventListener("toggle", async () => details.append(await content().catch(failure)), { once: true });
  return details;
}

export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);
export const empty = (text) => h("p.empty", text);
export const failure = (error) => h("p.damage", error.message);
export const damage = ({ path, line, problem }) =>
  h("p.damage", h("strong", "Damaged "), h("code", line ? `${path}:${line}` : path), ` ${problem}`);

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const FORMATS = [{ timeStyle: "short" }, { month: "short", day: "numeric" }, { dateStyle: "medium" }].map(
  (options) => new Intl.DateTimeFormat(undefined, options),
);

export function time(text) {
  const [then, now] = [new Date(text), new Date()];
  if (!then.getTime()) return null;
  const format = then.toDateString() === now.toDateString() ? 0 : then.getFullYear() === now.getFullYear() ? 1 : 2;
  return h("time", { dateTime: text, title: text }, FORMATS[format].format(then));
}

/** A bar of parts, each a tone and a share of the whole width. */
export function bar(...parts) {
  const part = ([tone, share]) => {
    const element = h(`span.${tone}`);
    element.style.width = `${100 * (share || 0)}%`;
    return element;
  };
  return h("span.bar", parts.filter(([, share]) => share > 0).map(part));
}

export const table = (headings, rows) =>
  h(
    "table.grid",
    h("tr", headings.map((heading) => h("th", heading))),
    rows.map((cells) => h("tr", cells.map((cell) => h("td", cell)))),
  );
