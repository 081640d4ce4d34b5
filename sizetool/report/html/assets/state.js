// The page's data and view state. All view state is in the URL fragment, so a link reproduces it.
const data = JSON.parse(document.getElementById("data").textContent);
const getElement = (id) => document.getElementById(id);

// `children` are nodes or strings. A string always becomes a text node, so no name is parsed as HTML.
function createElement(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

const readState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function encodeState(view) {
  const entries = Object.entries(view).filter(([, value]) => value !== "" && value != null);
  return "#" + new URLSearchParams(entries);
}

const buildUpdatedUrl = (changes) => encodeState({ ...readState(), ...changes });
const buildViewUrl = (view) => encodeState({ ...view, theme: readState().theme });

// A change within a view, such as typing in the search box, adds no entry to the browser's history.
function updateState(changes) {
  location.replace(buildUpdatedUrl(changes));
}

// Returns null unless `text`, which is untrusted input from the URL, is an integer below `length`.
function parseIndex(text, length) {
  return /^\d+$/.test(text ?? "") && Number(text) < length ? Number(text) : null;
}

const numberFormat = new Intl.NumberFormat("en-US");
const formatSign = (value) => (value > 0 ? "+" : "");
const NUMBER_FORMATTERS = {
  number: (value) => numberFormat.format(value),
  delta: (value) => formatSign(value) + numberFormat.format(value),
  percent: (value) => value.toFixed(1) + "%",
  fine_percent: (value) => value.toFixed(2) + "%",
  percent_delta: (value) => formatSign(value) + value.toFixed(2) + "%",
};
