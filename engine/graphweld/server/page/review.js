// The review queue: one statement at a time, with the descriptions of its subject and object, and its evidence.
import { fetchJson, postDecision } from "./api.js";
import {
  createElement, formatCount, renderEmptyState, renderEntityLink, renderNumberCell, renderNumberHeader, renderTable,
  renderTag, renderToolbar, setChildren, showToast,
} from "./dom.js";
import { renderProperties, renderPropertyUsage } from "./entity.js";

const BATCH_SIZE = 20;
const MAX_REQUEST_LIMIT = 1000; // the server's
const MIN_FULL_BAR_WEIGHT = 0.1; // so that negligible log-odds do not fill a bar
const ACTION_BY_KEY = { a: "accept", r: "reject", s: "skip", u: "undo" };
const LABEL_BY_TASK = {
  "": "All questions",
  align: "Links",
  match: "Terms",
  type: "Types",
  complete: "New facts",
  relate: "Relations",
};

const getItemKey = (item) => [item.subject.iri, item.predicate.iri, item.object.iri].join(" ");

/** Shows the review queue of the task `taskName` or, if that is empty, of all tasks. */
export async function showReviewView(container, taskName) {
  const skippedKeys = new Set();
  const undoStack = []; // of { item, action }
  let queue = [];
  let isBusy = false;

  const isEnabled = (action) => (action === "undo" ? undoStack : queue).length > 0;

  async function showNextItem() {
    if (!queue.length) {
      const limit = Math.min(BATCH_SIZE + skippedKeys.size, MAX_REQUEST_LIMIT);
      const items = await fetchJson("review", { task: taskName, limit });
      queue = items.filter((item) => !skippedKeys.has(getItemKey(item)));
    }
    const content = queue.length ? await renderItem(queue[0]) : renderEmptyQueue(skippedKeys.size);
    const decisionCount = undoStack.filter(({ action }) => action !== "skip").length;
    const counter = createElement("span", { class: "quiet align-right" }, `${decisionCount} answered`);
    setChildren(
      container,
      renderToolbar(createElement("h1", {}, "Review"), counter, renderTaskFilter(taskName)),
      renderToolbar(Object.entries(ACTION_BY_KEY).map(renderActionButton)),
      content,
    );
  }

  function renderActionButton([key, action]) {
    return createElement(
      "button",
      { class: action, disabled: !isEnabled(action), onclick: () => performAction(action) },
      action[0].toUpperCase() + action.slice(1),
      createElement("kbd", {}, key.toUpperCase()),
    );
  }

  async function performAction(action) {
    // A key press during a request would decide an item that the user has not seen.
    if (isBusy || !isEnabled(action)) return;
    isBusy = true;
    try {
      if (action === "undo") await undoLastAction();
      else await resolveCurrentItem(action);
      await showNextItem();
    } finally {
      isBusy = false;
    }
  }

  async function resolveCurrentItem(action) {
    if (action === "skip") skippedKeys.add(getItemKey(queue[0]));
    else await postDecision(queue[0], action);
    undoStack.push({ item: queue.shift(), action });
  }

  async function undoLastAction() {
    const { item, action } = undoStack.at(-1);
    if (action !== "skip") await postDecision(item, "retract");
    undoStack.pop();
    skippedKeys.delete(getItemKey(item));
    queue = [item, ...queue.filter((queuedItem) => getItemKey(queuedItem) !== getItemKey(item))];
    showToast("Taken back.");
  }

  document.onkeydown = (event) => {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (hasModifier || event.repeat || event.target.closest("dialog, select")) return;
    const key = event.key.toLowerCase();
    if (Object.hasOwn(ACTION_BY_KEY, key)) performAction(ACTION_BY_KEY[key]);
  };
  await showNextItem();
}

function renderTaskFilter(selectedTask) {
  return createElement(
    "select",
    { "aria-label": "Kind", onchange: (event) => (location.hash = `review/${event.target.value}`) },
    Object.entries(LABEL_BY_TASK).map(([task, label]) => createElement("option", { value: task, selected: task === selectedTask }, label)),
  );
}

function renderEmptyQueue(skippedCount) {
  const status = skippedCount ? `Nothing is left but ${formatCount(skippedCount, "skipped question")}.` : "Nothing is in doubt.";
  return renderEmptyState(status, " Decisions hold at once, and the next run builds on them.");
}

/** Resolves to an entity's description, which is empty if no source mentions it. */
function fetchDescription(iri, excludesLinkedEntities) {
  const parameters = excludesLinkedEntities ? { iri, alone: "" } : { iri };
  return fetchJson("entity", parameters).catch(() => ({ iri, text: iri, members: [], properties: [], uses: [] }));
}

function collectValueTexts(entity) {
  return new Set(entity.properties.flatMap((property) => property.values.map((value) => value.text.toLowerCase())));
}

async function renderItem(item) {
  // For a link, each entity is described without its equivalents, which could include the other one.
  const [subject, object] = await Promise.all([item.subject, item.object].map(({ iri }) => fetchDescription(iri, item.link)));
  const details = createElement(
    "p",
    { class: "quiet small" },
    createElement("meter", { value: item.confidence }),
    ` Confidence ${item.confidence.toFixed(2)}. ${item.why}`,
    renderTag(item.predicate.short),
    renderTag(item.run),
  );
  return [
    createElement("div", { class: "card" }, createElement("p", { class: "question" }, renderQuestion(item)), details),
    createElement(
      "div",
      { class: "comparison" },
      renderDescription(subject, collectValueTexts(object)),
      renderDescription(object, collectValueTexts(subject)),
    ),
    renderEvidence(item.reasons),
  ];
}

function renderQuestion(item) {
  const subjectLink = renderEntityLink(item.subject);
  const objectLink = renderEntityLink(item.object);
  if (item.link) return ["Is ", subjectLink, " the same as ", objectLink, "?"];
  if (item.predicate.short === "rdf:type") return ["Is ", subjectLink, " a ", objectLink, "?"];
  return [subjectLink, ` ${item.predicate.text} `, objectLink, "?"];
}

function renderDescription(entity, highlightedTexts) {
  const sourceNames = new Set(entity.members.flatMap((member) => member.from));
  return createElement(
    "section",
    { class: "card" },
    createElement("h3", {}, entity.text, [...sourceNames].map(renderTag)),
    createElement("div", { class: "iri" }, entity.iri),
    renderProperties(entity.properties, { highlightedTexts }),
    entity.uses.length > 0 && renderPropertyUsage(entity.uses),
  );
}

function formatWeight(weight) {
  if (weight === null) return "";
  return (weight > 0 ? "+" : "") + weight.toFixed(1);
}

/** Renders each reason with a bar for its log-odds: to the right if positive, and to the left if negative. */
function renderEvidence(reasons) {
  const fullBarWeight = Math.max(MIN_FULL_BAR_WEIGHT, ...reasons.map((reason) => Math.abs(reason.weight ?? 0)));

  function renderBarCell(weight) {
    const bar = createElement("div", { class: weight < 0 ? "negative" : "positive" });
    bar.style.width = `${(50 * Math.abs(weight ?? 0)) / fullBarWeight}%`;
    return createElement("td", { class: "weight-bar" }, bar);
  }

  const rows = reasons.map(({ signal, weight, detail }) => [
    createElement("td", { class: "evidence-label" }, signal),
    renderNumberCell(formatWeight(weight)),
    renderBarCell(weight),
    detail,
  ]);
  return renderTable(["Evidence", renderNumberHeader("Log-odds"), "", "Detail"], rows);
}
