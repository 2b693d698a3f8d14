// The client of the console's API: HTTP requests, and the WebSocket feed of live updates.

const STALE_TIMEOUT_MS = 1200; // The server sends at least two messages a second.
const RETRY_DELAY_MS = 1000;
const RECONNECT_TIMEOUT_MS = 5000;

// Some private windows throw on any access to localStorage.
function loadSecret() {
  try {
    return localStorage.secret ?? "";
  } catch {
    return "";
  }
}

let secret = loadSecret();

/**
 * Set the secret that requests carry, and store it if the browser allows.
 * @param {?string} value Ignored if null or blank.
 */
export function setSecret(value) {
  if (!value?.trim()) return;
  secret = value.trim();
  try {
    localStorage.secret = secret;
  } catch {
    // Without storage, the secret lasts until the page is closed.
  }
}

function consumeSecretFromUrl() {
  setSecret(new URLSearchParams(location.hash.slice(1)).get("secret"));
  history.replaceState(null, "", location.pathname);
}
consumeSecretFromUrl();
addEventListener("hashchange", consumeSecretFromUrl);

/**
 * Return the absolute URL of an endpoint, including the secret.
 * @param {string} path The endpoint, relative to `api/`.
 */
export function buildApiUrl(path) {
  const url = new URL(`api/${path}`, location.href);
  if (secret) url.searchParams.set("secret", secret);
  return url.href;
}

/**
 * Send a request, by default a GET.
 * @param {string} path The endpoint, relative to `api/`.
 * @param {RequestInit} [options] Passed to `fetch`.
 * @returns {Promise<Response>}
 * @throws {Error} With the server's message and the HTTP `status`, if the request is rejected.
 */
export async function fetchApi(path, options) {
  const response = await fetch(buildApiUrl(path), options).catch(() => {
    throw new Error("the robot cannot be reached");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw Object.assign(new Error(error), { status: response.status });
}

/**
 * Send a POST request. Throws as `fetchApi` does.
 * @param {string} path The endpoint, relative to `api/`.
 * @param {object} body Sent as JSON.
 */
export function postJson(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return fetchApi(path, { method: "POST", headers, body: JSON.stringify(body) });
}

/**
 * Subscribe to the live feed, and reconnect whenever it closes or times out.
 * @param {(update: object) => void} onUpdate Receives the top-level fields that changed.
 * @param {(needsSecret: boolean) => void} onDisconnect Called when the feed is stale or closed.
 */
export function subscribeToUpdates(onUpdate, onDisconnect) {
  let socket, staleTimer, reconnectTimer;

  function disconnect() {
    clearTimeout(staleTimer);
    clearTimeout(reconnectTimer);
    if (!socket) return;
    socket.onmessage = socket.onclose = null;
    socket.close();
  }

  function restartStaleTimer() {
    clearTimeout(staleTimer);
    staleTimer = setTimeout(() => onDisconnect(false), STALE_TIMEOUT_MS);
  }

  function restartReconnectTimer() {
    clearTimeout(reconnectTimer);
    reconnectTimer = setTimeout(() => (onDisconnect(false), connect()), RECONNECT_TIMEOUT_MS);
  }

  function connect() {
    disconnect();
    if (document.hidden) return; // A hidden page must not use the robot's CPU.
    restartReconnectTimer();
    let hasReceivedMessage = false;
    socket = new WebSocket(buildApiUrl("live").replace(/^http/, "ws"));
    socket.onmessage = ({ data }) => {
      hasReceivedMessage = true;
      restartStaleTimer();
      restartReconnectTimer();
      onUpdate(JSON.parse(data));
    };
    socket.onclose = () => {
      disconnect();
      reconnectTimer = setTimeout(connect, RETRY_DELAY_MS);
      if (hasReceivedMessage) return onDisconnect(false);
      // A WebSocket does not expose the HTTP status of a failed handshake, so probe with a GET.
      const probe = fetchApi("state", { signal: AbortSignal.timeout(RETRY_DELAY_MS) });
      probe.then(() => onDisconnect(false), (error) => onDisconnect(error.status === 401));
    };
  }

  document.addEventListener("visibilitychange", () => {
    connect();
    if (!document.hidden) restartStaleTimer();
  });
  connect();
}
