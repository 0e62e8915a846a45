// The overview: the sources, the runs and the tasks.
import { fetchJson, sendRequest } from "./api.js";
import {
  createElement, formatNumber, renderButton, renderEmptyState, renderIri, renderNotice, renderNumberCell,
  renderNumberHeader, renderTable, renderToolbar, renderWarningTag, setChildren,
} from "./dom.js";

const TASK_NAMES = ["integrate", "align", "match", "type", "complete"]; // those without a required option
const UNFINISHED_STATES = ["waiting", "running", "storing"];
const POLL_INTERVAL_MS = 500;

const isUnfinished = (task) => UNFINISHED_STATES.includes(task.state);
const sumField = (items, fieldName) => items.reduce((total, item) => total + item[fieldName], 0);

export async function showOverview(container) {
  const [overview, tasks] = await Promise.all([fetchJson("overview"), fetchJson("tasks")]);
  const refreshView = () => showOverview(container);
  const reportLink = createElement("a", { class: "button align-right", href: "report", target: "_blank" }, "Open the report");
  const taskSection = createElement("div");
  setChildren(
    container,
    renderToolbar(createElement("h1", {}, overview.name), overview.merged && reportLink),
    renderNotice(overview.warning),
    renderTotals(overview),
    createElement("h2", {}, "Sources"),
    renderSources(overview.sources, refreshView),
    taskSection,
    createElement("h2", {}, "Runs"),
    renderRuns(overview.runs, refreshView),
  );
  showTaskProgress(taskSection, tasks, refreshView);
}

function renderTotals({ sources, runs, decisions }) {
  const renderTile = (total, label) => createElement("div", {}, createElement("b", {}, formatNumber(total)), label);
  return createElement(
    "div",
    { class: "tiles" },
    renderTile(sumField(sources, "triples"), "triples in the sources"),
    renderTile(sumField(runs, "asserted"), "statements asserted"),
    renderTile(sumField(runs, "close"), "review candidates"),
    renderTile(decisions, "decisions by people"),
  );
}

function renderTimeCell(isoTime) {
  const text = new Date(isoTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return createElement("td", { class: "quiet nowrap" }, text);
}

function renderSources(sources, refreshView) {
  if (!sources.length) {
    const renderCode = (text) => createElement("code", {}, text);
    return renderEmptyState(
      "No sources yet. Send RDF to ", renderCode("/store"), ", or stop the server and run ",
      renderCode("graphweld integrate"), " or ", renderCode("graphweld load"), ".",
    );
  }
  const checkboxes = sources.map(({ name }) => createElement("input", { type: "checkbox", checked: true, "aria-label": name }));
  const taskOptions = TASK_NAMES.map((name) => createElement("option", {}, name));
  const taskSelect = createElement("select", { "aria-label": "Task" }, taskOptions);

  async function submitTask() {
    const selectedNames = sources.filter((_, index) => checkboxes[index].checked).map((source) => source.name);
    await sendRequest("tasks", { method: "POST", json: { task: taskSelect.value, sources: selectedNames } });
    await refreshView();
  }

  const rows = sources.map((source, index) => [
    createElement("label", {}, checkboxes[index], " ", source.name),
    renderIri(source.graph),
    renderNumberCell(formatNumber(source.triples)),
    renderTimeCell(source.changed),
  ]);
  return [
    renderTable(["Name", "Graph", renderNumberHeader("Triples"), "Changed"], rows),
    renderToolbar(taskSelect, renderButton("Start on the ticked sources", submitTask, "primary")),
  ];
}

function renderRuns(runs, refreshView) {
  if (!runs.length) return renderEmptyState("No runs yet. Tick some sources, and start a task.");

  async function undoRun(run) {
    if (!confirm(`Remove the run ${run.id}, with all that it wrote? Decisions stay.`)) return;
    await sendRequest(`runs/${encodeURIComponent(run.id)}`, { method: "DELETE" });
    await refreshView();
  }

  const headers = ["Task", "Sources", renderNumberHeader("Asserted"), renderNumberHeader("Review candidates"), "Ended", ""];
  const rows = runs.toReversed().map((run) => [
    [
      createElement("b", { title: run.summary.join("\n") }, run.task),
      run.stale && renderWarningTag("stale"),
      createElement("div", { class: "iri" }, run.id),
    ],
    run.inputs.join(", "),
    renderNumberCell(run.task === "integrate" ? "" : formatNumber(run.asserted)),
    renderNumberCell(run.close ? createElement("a", { href: `#review/${run.task}` }, formatNumber(run.close)) : ""),
    renderTimeCell(run.ended),
    renderNumberCell(renderButton("Undo", () => undoRun(run))),
  ]);
  return renderTable(headers, rows);
}

/** Lists the unfinished tasks, and the latest one unless it succeeded. Polls until a task finishes, then refreshes. */
function showTaskProgress(section, tasks, refreshView) {
  const cancelTask = (task) => sendRequest(`tasks/${task.id}`, { method: "DELETE" });
  const visibleTasks = tasks.filter((task) => isUnfinished(task) || (task === tasks.at(-1) && task.state !== "done"));
  const rows = visibleTasks.map((task) => [
    createElement("b", {}, task.task),
    task.sources.join(", "),
    task.error ?? task.step ?? task.state,
    renderNumberCell(isUnfinished(task) && renderButton("Cancel", () => cancelTask(task))),
  ]);
  setChildren(section, rows.length > 0 && [createElement("h2", {}, "Tasks"), renderTable(["Task", "Sources", "Progress", ""], rows)]);

  const unfinishedCount = tasks.filter(isUnfinished).length;
  if (unfinishedCount === 0) return;
  setTimeout(async () => {
    if (!section.isConnected) return;
    const currentTasks = await fetchJson("tasks");
    if (currentTasks.filter(isUnfinished).length < unfinishedCount) await refreshView();
    else showTaskProgress(section, currentTasks, refreshView);
  }, POLL_INTERVAL_MS);
}
