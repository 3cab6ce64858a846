// The server, and the place that the address names.

const query = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value));

export async function getText(name, fields = {}) {
  const response = await fetch(`api/${name}?${query(fields)}`);
  const text = await response.text();
  if (response.status === 401) throw new Error("The viewer was restarted. Open the URL that it printed.");
  if (!response.ok) throw new Error(text);
  return text;
}

export const get = async (name, fields) => JSON.parse(await getText(name, fields));

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The address of a view, with the sidebar as it is. */
export function link(view) {
  const { perspective, text, user, agent, tag, archived } = place();
  return `#${query({ perspective, text, user, agent, tag, archived, ...view })}`;
}

export const withFields = (fields) => `#${query({ ...place(), ...fields })}`;

/** Calls never overlap, and one that comes during another is made once, after it. */
export function serial(work) {
  let [running, isDue] = [null, false];
  const run = async () => {
    try {
      while (isDue) {
        isDue = false;
        await work();
      }
    } finally {
      running = null;
    }
  };
  return () => ((isDue = true), (running ??= run()));
}
