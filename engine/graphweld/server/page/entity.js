// The entity search, and the description of one entity.
import { fetchJson, postDecision } from "./api.js";
import {
  createElement, formatNumber, renderButton, renderEmptyState, renderEntityLink, renderError, renderIri, renderMutedText,
  renderNotice, renderNumberCell, renderNumberHeader, renderTable, renderTag, renderToolbar, renderWarningTag, setChildren,
} from "./dom.js";

const COLLAPSED_VALUE_COUNT = 8;
const MAX_REASON_COUNT = 3;

/** Shows the description of `iri` or, if that is empty, the search. */
export async function showEntityView(container, iri) {
  if (!iri) return showSearch(container);
  const entity = await fetchJson("entity", { iri });
  const outgoingProperties = entity.properties.filter((property) => !property.inward);
  const incomingProperties = entity.properties.filter((property) => property.inward);
  const renderSection = (title, content) => [createElement("h2", {}, title), content];
  setChildren(
    container,
    createElement("h1", {}, entity.text),
    renderNotice(entity.warning),
    entity.members.map((member) => createElement("div", {}, renderIri(member.iri), member.from.map(renderTag))),
    outgoingProperties.length > 0 && renderSection("Values", renderProperties(outgoingProperties, { showsSources: true })),
    incomingProperties.length > 0 && renderSection("Referred to by", renderProperties(incomingProperties, { showsSources: true })),
    entity.more && createElement("p", { class: "quiet small" }, "There is more than this page shows. A query lists it all."),
    entity.uses.length > 0 && renderSection("Some uses", renderPropertyUsage(entity.uses)),
    renderSection("Predictions and decisions", renderStatements(entity.statements, () => showEntityView(container, iri))),
  );
}

const renderValue = (value) => (value.iri ? renderEntityLink(value) : value.text);

/** Renders sample pairs of a subject and a value, for an entity that is a property. */
export function renderPropertyUsage(pairs) {
  return renderTable(["Subject", "Value"], pairs.map((pair) => pair.map(renderValue)));
}

/** Renders a table of properties. A value is highlighted if `highlightedTexts` has its text in lower case. */
export function renderProperties(properties, { showsSources = false, highlightedTexts = new Set() }) {
  function renderOrigin(origin) {
    const isPredicted = origin.startsWith("predicted");
    return isPredicted ? renderWarningTag(origin) : showsSources && renderTag(origin);
  }

  function renderValueLine(value) {
    return createElement(
      "div",
      {},
      createElement("span", { class: highlightedTexts.has(value.text.toLowerCase()) && "highlighted" }, renderValue(value)),
      value.language && createElement("span", { class: "quiet small" }, ` @${value.language}`),
      value.from.map(renderOrigin),
    );
  }

  function renderValuesCell(values) {
    const cell = createElement("td", {}, values.slice(0, COLLAPSED_VALUE_COUNT).map(renderValueLine));
    const hiddenCount = values.length - COLLAPSED_VALUE_COUNT;
    if (hiddenCount > 0) {
      cell.append(renderButton(`${formatNumber(hiddenCount)} more`, () => setChildren(cell, values.map(renderValueLine))));
    }
    return cell;
  }

  const rows = properties.map(({ path, inward, values }) => {
    const pathLinks = path.map((step, index) => [index > 0 && " › ", renderEntityLink(step)]);
    return createElement("tr", {}, createElement("th", {}, pathLinks, inward && " of"), renderValuesCell(values));
  });
  return createElement("table", { class: "properties" }, rows);
}

function formatState(statement) {
  if (statement.decided) return statement.confidence ? "accepted" : "rejected";
  return statement.status === "review" ? "review candidate" : "asserted";
}

function formatReasons(reasons) {
  const formatReason = ({ signal, detail }) => (detail ? `${signal}: ${detail}` : signal);
  return reasons.slice(0, MAX_REASON_COUNT).map(formatReason).join(" · ");
}

function renderStatements(statements, refreshView) {
  if (!statements.length) return renderEmptyState("No run has a statement about it.");
  const rows = statements.map((statement) => {
    const renderVerdictButton = (label, verdict) => renderButton(label, () => postDecision(statement, verdict).then(refreshView));
    const buttons = statement.decided
      ? renderVerdictButton("Undo", "retract")
      : [renderVerdictButton("Accept", "accept"), renderVerdictButton("Reject", "reject")];
    return [
      [
        renderEntityLink(statement.subject),
        renderMutedText(` ${statement.predicate.text} `),
        renderEntityLink(statement.object),
        !statement.decided && createElement("div", { class: "quiet small" }, formatReasons(statement.reasons)),
      ],
      createElement("td", { class: "nowrap" }, formatState(statement)),
      renderNumberCell(statement.decided ? "" : statement.confidence.toFixed(2)),
      renderNumberCell(buttons),
    ];
  });
  return renderTable(["Statement", "State", renderNumberHeader("Confidence"), ""], rows);
}

function showSearch(container) {
  const results = createElement("div");
  const input = createElement("input", { type: "search", class: "full-width", placeholder: "A name, or an IRI", "aria-label": "Search" });

  async function updateResults() {
    const prefix = input.value.trim();
    const content = await renderSuggestions(prefix).catch(renderError);
    if (prefix === input.value.trim()) setChildren(results, content); // otherwise the response is stale
  }

  input.oninput = updateResults;
  input.onkeydown = (event) => {
    if (event.key === "Enter") results.querySelector("a")?.click();
  };
  setChildren(container, createElement("h1", {}, "Entities"), renderToolbar(input), results);
  updateResults();
  input.focus();
}

async function renderSuggestions(prefix) {
  if (!prefix) return renderEmptyState("Type a name to see what each source says about it.");
  const { result: suggestions } = await fetchJson("reconcile/suggest/entity", { prefix });
  if (!suggestions.length) return renderEmptyState("No entity has such a name.");
  const rows = suggestions.map(({ id, name, notable: classes }) => [
    renderEntityLink({ iri: id, text: name }),
    classes.map((entityClass) => renderTag(entityClass.name)),
    renderIri(id),
  ]);
  return renderTable(["Name", "Classes", "IRI"], rows);
}
