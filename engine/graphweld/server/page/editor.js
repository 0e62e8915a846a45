// A SPARQL editor: a transparent textarea over a syntax-highlighted copy of its text.
import { createElement, setChildren } from "./dom.js";

const MAX_HIGHLIGHTED_LENGTH = 20000;
// The name of each group is the CSS class of its tokens. Any other character is a token without a class.
const TOKEN_PATTERN =
  /(?<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|(?<name><[^<>"\s]*>|[\w-]*:[\w-]*)|(?<comment>#.*)|(?<variable>[?$]\w+)|(?<keyword>[A-Za-z_]\w*)|[\s\S]/g;
const QUERY_KEYWORDS = ["select", "ask", "construct", "describe"];
const UPDATE_KEYWORDS = ["insert", "delete", "with", "clear", "drop", "create", "copy", "move", "add", "load"];

/** Returns whether the first keyword that starts an operation is that of an update. */
export function isUpdate(sparql) {
  for (const token of sparql.matchAll(TOKEN_PATTERN)) {
    const keyword = token.groups.keyword?.toLowerCase();
    if (QUERY_KEYWORDS.includes(keyword)) return false;
    if (UPDATE_KEYWORDS.includes(keyword)) return true;
  }
  return false;
}

function highlightSyntax(sparql) {
  const tokens = [...sparql.slice(0, MAX_HIGHLIGHTED_LENGTH).matchAll(TOKEN_PATTERN)].map((token) => {
    const className = Object.keys(token.groups).find((name) => token.groups[name]);
    return className ? createElement("span", { class: className }, token[0]) : token[0];
  });
  return [tokens, sparql.slice(MAX_HIGHLIGHTED_LENGTH), "\n"];
}

/** Creates an editor. `onChange` receives each new text, and `onSubmit` is called on Ctrl+Enter. */
export function createEditor(initialText, { onChange, onSubmit }) {
  const highlightedCopy = createElement("pre", { "aria-hidden": "true" });
  const textarea = createElement("textarea", { spellcheck: "false", "aria-label": "SPARQL" });

  function handleChange() {
    onChange(textarea.value);
    setChildren(highlightedCopy, highlightSyntax(textarea.value));
  }

  function setText(text) {
    textarea.value = text;
    handleChange();
  }

  textarea.oninput = handleChange;
  textarea.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) onSubmit();
  };
  setText(initialText);
  return {
    element: createElement("div", { class: "editor" }, highlightedCopy, textarea),
    getText: () => textarea.value,
    setText,
    focus: () => textarea.focus(),
  };
}
