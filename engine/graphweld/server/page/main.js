// The router: shows the view that the URL's fragment names, as #VIEW or #VIEW/ARGUMENT.
import { promptForToken, updateTokenButton } from "./api.js";
import { createElement, renderError, setChildren, showToast } from "./dom.js";
import { showEntityView } from "./entity.js";
import { showOverview } from "./overview.js";
import { showQueryView } from "./query.js";
import { showReviewView } from "./review.js";

const VIEW_BY_NAME = { overview: showOverview, query: showQueryView, entity: showEntityView, review: showReviewView };
const TOKEN_FRAGMENT_PREFIX = "#token=";

/** Moves a token from the fragment to the session's storage, so that it does not stay in the address bar. */
function consumeTokenFragment() {
  if (!location.hash.startsWith(TOKEN_FRAGMENT_PREFIX)) return;
  sessionStorage.token = decodeURIComponent(location.hash.slice(TOKEN_FRAGMENT_PREFIX.length));
  history.replaceState(null, "", "#overview");
  updateTokenButton();
}

function selectTab(viewName) {
  for (const tab of document.querySelectorAll("nav a:not(.brand)")) {
    tab.ariaCurrent = tab.hash === `#${viewName}` ? "page" : null;
    if (tab.ariaCurrent) document.title = `${tab.textContent} · Graphweld`;
  }
}

async function showCurrentView() {
  consumeTokenFragment();
  const [requestedName, ...argumentSegments] = location.hash.slice(1).split("/");
  const viewName = Object.hasOwn(VIEW_BY_NAME, requestedName) ? requestedName : "overview";
  selectTab(viewName);
  // Each view gets a new container, so that a late response for a previous view changes nothing.
  const container = createElement("div", {}, createElement("p", { class: "quiet" }, "Loading…"));
  setChildren(document.querySelector("main"), container);
  document.onkeydown = null;
  try {
    await VIEW_BY_NAME[viewName](container, decodeURIComponent(argumentSegments.join("/")));
  } catch (error) {
    setChildren(container, renderError(error));
  }
}

addEventListener("hashchange", showCurrentView);
addEventListener("unhandledrejection", (event) => showToast(event.reason.message));
document.querySelector("#token-button").onclick = promptForToken;
showCurrentView();
updateTokenButton();
