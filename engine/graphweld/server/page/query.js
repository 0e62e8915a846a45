// The query view: runs a SPARQL query or update, and shows its result.
import { fetchJson, sendRequest } from "./api.js";
import {
  createElement, formatCount, formatNumber, renderButton, renderEmptyState, renderEntityLink, renderError,
  renderMutedText, renderNotice, renderTable, renderToolbar, setChildren,
} from "./dom.js";
import { createEditor, isUpdate } from "./editor.js";

const MAX_VISIBLE_ROWS = 1000;
const MAX_VISIBLE_TURTLE_LENGTH = 200000;
const DOWNLOAD_URL_LIFETIME_MS = 60000;
const EXAMPLE_BY_TITLE = {
  "Classes by size": "SELECT ?class (COUNT(*) AS ?entities)\nWHERE { ?entity a ?class }\nGROUP BY ?class\nORDER BY DESC(?entities)",
  "Some triples": "SELECT *\nWHERE { ?subject ?predicate ?object }\nLIMIT 100",
  "The least confident statements":
    "SELECT ?subject ?object ?confidence ?evidence\nFROM <urn:graphweld:provenance>\n" +
    "WHERE { [] rdf:subject ?subject; rdf:object ?object; gw:confidence ?confidence; gw:evidence ?evidence }\n" +
    "ORDER BY ?confidence\nLIMIT 100",
  "Ask the models":
    "SELECT ?entity ?match (gw:similarity(?entity, ?match) AS ?probability)\nWHERE {\n" +
    "  { SELECT DISTINCT ?entity { ?entity ?p ?o FILTER isIRI(?entity) } LIMIT 20 }\n" +
    "  BIND (gw:bestMatch(?entity) AS ?match)\n}",
};
const NAMESPACE_BY_PREFIX = {
  rdf: "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
  rdfs: "http://www.w3.org/2000/01/rdf-schema#",
  owl: "http://www.w3.org/2002/07/owl#",
  skos: "http://www.w3.org/2004/02/skos/core#",
};

export async function showQueryView(container) {
  const { merged: hasMergedView } = await fetchJson("overview");
  const placeholder = renderEmptyState("The answer appears here. The prefixes rdf, rdfs, owl, xsd, skos, prov and gw are known.");
  const output = createElement("div", {}, placeholder);
  const endpointSelect = renderEndpointSelect(hasMergedView);
  const editor = createEditor(sessionStorage.query ?? Object.values(EXAMPLE_BY_TITLE)[0], {
    onChange: (text) => (sessionStorage.query = text),
    onSubmit: runOperation,
  });
  let latestController;

  async function runOperation() {
    latestController?.abort();
    const controller = new AbortController();
    latestController = controller;
    const stopButton = renderButton("Stop", () => controller.abort());
    setChildren(output, createElement("div", { class: "toolbar quiet" }, "Running…", stopButton));
    const content = await executeOperation(editor.getText(), endpointSelect.value, controller.signal).catch(renderError);
    if (controller === latestController) setChildren(output, content);
  }

  setChildren(
    container,
    createElement("h1", {}, "Query"),
    renderToolbar(endpointSelect, renderExampleSelect(editor)),
    editor.element,
    renderToolbar(renderButton(["Run", createElement("kbd", {}, "Ctrl+Enter")], runOperation, "primary")),
    output,
  );
  editor.focus();
}

function renderEndpointSelect(hasMergedView) {
  return createElement(
    "select",
    { "aria-label": "Default graph", onchange: (event) => (sessionStorage.endpoint = event.target.value) },
    hasMergedView && createElement("option", { value: "merged/sparql" }, "The merged view"),
    createElement("option", { value: "sparql", selected: sessionStorage.endpoint === "sparql" }, "Sources and results"),
  );
}

function renderExampleSelect(editor) {
  function loadExample({ target: select }) {
    if (select.value) editor.setText(select.value);
    select.value = "";
  }

  return createElement(
    "select",
    { "aria-label": "Examples", class: "align-right", onchange: loadExample },
    createElement("option", { value: "" }, "Examples…"),
    Object.entries(EXAMPLE_BY_TITLE).map(([title, query]) => createElement("option", { value: query }, title)),
  );
}

/** Sends a query to `queryEndpoint`, or an update to /sparql, and resolves to the rendered result. */
async function executeOperation(sparql, queryEndpoint, signal) {
  const operationType = isUpdate(sparql) ? "update" : "query";
  const endpoint = operationType === "update" ? "sparql" : queryEndpoint;

  function postOperation(acceptHeader, queryString = "") {
    const headers = { "Content-Type": `application/sparql-${operationType}`, Accept: acceptHeader };
    return sendRequest(endpoint + queryString, { method: "POST", headers, body: sparql, signal });
  }

  const startTime = performance.now();
  const response = await postOperation("application/sparql-results+json, text/turtle");
  if (response.status === 204) return renderEmptyState("The update is stored.");
  const text = await response.text();

  function renderHeader(description, formatName, mediaType) {
    const elapsedMs = Math.round(performance.now() - startTime);
    const downloadResult = async () => saveResponse(await postOperation(mediaType, "?spreadsheet"), formatName.toLowerCase());
    return renderToolbar(
      renderMutedText(`${description} in ${formatNumber(elapsedMs)} ms`),
      renderButton(`Download ${formatName}`, downloadResult, "align-right"),
    );
  }

  const isGraph = response.headers.get("Content-Type").startsWith("text/turtle");
  return [
    renderNotice(response.headers.get("Graphweld-Warning")),
    isGraph ? renderGraph(text, renderHeader) : renderSolutions(JSON.parse(text), renderHeader),
  ];
}

async function saveResponse(response, extension) {
  const href = URL.createObjectURL(await response.blob());
  createElement("a", { href, download: `answer.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFETIME_MS);
}

function renderGraph(turtle, renderHeader) {
  const description = turtle.length > MAX_VISIBLE_TURTLE_LENGTH ? "The start of a graph" : "A graph";
  return [
    renderHeader(description, "TTL", "text/turtle"),
    createElement("pre", { class: "card scrollable" }, turtle.slice(0, MAX_VISIBLE_TURTLE_LENGTH)),
  ];
}

/** Renders a result in the SPARQL 1.1 Query Results JSON Format. */
function renderSolutions(result, renderHeader) {
  if ("boolean" in result) return createElement("p", { class: "card" }, String(result.boolean));
  const variables = result.head.vars;
  const solutions = result.results.bindings;
  if (!solutions.length) return renderEmptyState("No rows match.");
  let description = formatCount(solutions.length, "row");
  if (solutions.length > MAX_VISIBLE_ROWS) description = `The first ${formatNumber(MAX_VISIBLE_ROWS)} of ${description}`;
  const header = renderHeader(description, "CSV", "text/csv");
  const rows = solutions.slice(0, MAX_VISIBLE_ROWS).map((solution) => variables.map((name) => renderTerm(solution[name])));
  return [header, renderTable(variables, rows)];
}

function renderTerm(term) {
  if (!term) return ""; // an unbound variable
  if (term.type === "uri") return renderEntityLink({ iri: term.value, text: abbreviateIri(term.value) });
  if (term.type === "triple") return Object.values(term.value).map((component) => [renderTerm(component), " "]);
  if (term.type === "bnode") return renderMutedText(`_:${term.value}`);
  const language = term["xml:lang"];
  return [createElement("span", { title: term.datatype }, term.value), language && renderMutedText(` @${language}`)];
}

function abbreviateIri(iri) {
  for (const [prefix, namespace] of Object.entries(NAMESPACE_BY_PREFIX)) {
    if (iri.startsWith(namespace)) return `${prefix}:${iri.slice(namespace.length)}`;
  }
  return iri;
}
