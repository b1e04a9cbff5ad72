// The URL fragment, which identifies a case, a time and a level.

/** @param {string} name */
export function buildLink(name, time = 0, level = "") {
  const query = new URLSearchParams({ case: name });
  if (time) query.set("t", String(Number(time.toFixed(3))));
  if (level) query.set("level", level);
  return `#${query}`;
}

/** `recovery` is the JSON of a `RecoveryData`. @param {string} hash */
export function parseLink(hash) {
  const query = new URLSearchParams(hash.slice(1));
  const time = Math.max(0, Number(query.get("t")) || 0);
  return { name: query.get("case"), time, level: query.get("level") ?? "", recovery: query.get("recovery") };
}
