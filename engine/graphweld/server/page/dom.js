// Builds DOM elements. Data always becomes text nodes, never markup.

const TOAST_DURATION_MS = 4000;

/** Creates an element. An attribute named `on…` is an event handler; one that is false or null is omitted. */
export function createElement(tagName, attributes = {}, ...children) {
  const element = document.createElement(tagName);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

/** Replaces the children of `element`, and returns it. Arrays are flattened; false and null are omitted. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

export const formatNumber = (number) => number.toLocaleString("en");
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export const renderToolbar = (...children) => createElement("div", { class: "toolbar" }, children);
export const renderButton = (label, onclick, className) => createElement("button", { class: className, onclick }, label);
export const renderTag = (text) => createElement("span", { class: "tag" }, text);
export const renderWarningTag = (text) => createElement("span", { class: "tag warning" }, text);
export const renderMutedText = (text) => createElement("span", { class: "quiet" }, text);
export const renderIri = (iri) => createElement("span", { class: "iri" }, iri);
export const renderEmptyState = (...children) => createElement("p", { class: "empty" }, children);
export const renderError = (error) => createElement("p", { class: "error", role: "alert" }, error.message);
export const renderNotice = (text) => text && createElement("p", { class: "notice", role: "status" }, text);
export const renderNumberCell = (...children) => createElement("td", { class: "number" }, children);
export const renderNumberHeader = (label) => createElement("th", { class: "number" }, label);

export function renderEntityLink({ iri, text }) {
  return createElement("a", { href: `#entity/${encodeURIComponent(iri)}`, title: iri }, text);
}

/** Renders a table. Each header and each cell is either a cell element, or the content for one. */
export function renderTable(headers, rows) {
  const renderRow = (cells, cellTagName) =>
    createElement(
      "tr",
      {},
      cells.map((cell) => (cell instanceof HTMLTableCellElement ? cell : createElement(cellTagName, {}, cell))),
    );
  const table = createElement("table", {}, renderRow(headers, "th"), rows.map((row) => renderRow(row, "td")));
  return createElement("div", { class: "scrollable" }, table);
}

let toastTimer;

export function showToast(text) {
  const toast = document.querySelector("#toast");
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), TOAST_DURATION_MS);
}
