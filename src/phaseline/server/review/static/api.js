// HTTP client. URLs are relative, because the page's own path holds the access token.

/** `status` is the HTTP status, or 0 if no response arrived. */
export class RequestError extends Error {
  constructor(message = "Phaseline does not answer. Is the review command still running?", status = 0) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const getErrorMessage = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} path @param {Record<string, string | number>} query */
export const buildApiUrl = (path, query) =>
  `api/${path}?${new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]))}`;

/** Return the response body, or throw a `RequestError`. @param {string} url @param {RequestInit} options */
export async function fetchBytes(url, options) {
  let response, body;
  try {
    response = await fetch(url, options);
    body = await response.arrayBuffer();
  } catch {
    throw new RequestError();
  }
  if (response.ok) return body;
  const text = new TextDecoder().decode(body);
  const isJson = response.headers.get("content-type") === "application/json";
  throw new RequestError(isJson ? JSON.parse(text).detail : text, response.status);
}

const WRITE_TIMEOUT_MS = 15_000; // Reads have no timeout, as they may wait for a recording to be indexed.

/**
 * @template {keyof Responses} Method
 * @template {keyof Responses[Method] & string} Path
 * @param {Method} method @param {Path} path @param {Record<string, string>} [query] @param {object} [body]
 * @returns {Promise<Responses[Method][Path]>}
 */
export async function requestJson(method, path, query = {}, body) {
  const options = body && {
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(WRITE_TIMEOUT_MS),
  };
  const bytes = await fetchBytes(buildApiUrl(path, query), { method, ...options });
  return JSON.parse(new TextDecoder().decode(bytes));
}
