// Requests to the server, and the token that authorizes writes.

/** Shows the token dialog. Resolves to whether the user entered a token. */
export function promptForToken() {
  const dialog = document.querySelector("dialog");
  const input = dialog.querySelector("input");
  dialog.returnValue = "";
  input.value = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      const isConfirmed = dialog.returnValue === "confirm";
      if (isConfirmed) sessionStorage.token = input.value.trim();
      resolve(isConfirmed);
      updateTokenButton();
    };
  });
}

/** Shows the button that opens the token dialog, unless the stored token is valid. */
export async function updateTokenButton() {
  const overview = await fetchJson("overview");
  document.querySelector("#token-button").hidden = overview.writer;
}

/**
 * Calls `fetch` with the token, and with any `json` as the body. After a 401, it prompts for the token and retries.
 * Any other failure throws an Error with the server's message.
 */
export async function sendRequest(url, { json, ...options } = {}) {
  const headers = { ...options.headers };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  let response;
  try {
    response = await fetch(url, { ...options, headers, body: json ? JSON.stringify(json) : options.body });
  } catch (error) {
    throw new Error(error.name === "AbortError" ? "Stopped." : "The server does not answer.", { cause: error });
  }
  if (response.status === 401 && (await promptForToken())) return sendRequest(url, { json, ...options });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

export async function fetchJson(path, parameters = {}) {
  const response = await sendRequest(`${path}?${new URLSearchParams(parameters)}`);
  return response.json();
}

/** Records a decision on a statement. `verdict` is "accept", "reject" or "retract". */
export function postDecision({ subject, predicate, object }, verdict) {
  const json = { subject: subject.iri, predicate: predicate.iri, object: object.iri, verdict };
  return sendRequest("decisions", { method: "POST", json });
}
