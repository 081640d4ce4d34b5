// Renders the view that the URL fragment selects. Each control only updates the fragment.
const views = [
  ["map", "Treemap"],
  ...data.sheets.filter((table) => table.title).map((table) => [table.id, table.title]),
  ...(getElement("charts").children.length ? [["charts", "Charts"]] : []),
];
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let lastScrollKey = "";

function renderListing(view, listing) {
  const rows = sortRows(filterRows(listing.rows, listing.columns, view.q ?? ""), listing.columns, view.sort);
  const counts = view.q ? [rows.length, listing.rows.length] : [rows.length];
  getElement("count").textContent =
    `${counts.map(numberFormat.format).join(" of ")} row${counts.at(-1) === 1 ? "" : "s"}`;
  getElement("note").textContent = [listing.note].flat().join("\n");
  const table = createTable({
    ...listing,
    rows,
    order: view.sort,
    open: parseIndex(view.open, Infinity),
    rowLimit: parseIndex(view.rows, Infinity),
    onSort: (sort) => updateState({ sort, open: "", rows: "" }),
    onOpen: (open) => updateState({ open, line: "", within: "" }),
    onMore: (rowLimit) => updateState({ rows: rowLimit }),
  });
  getElement("table").replaceChildren(...table);
}

function createListing(table) {
  return {
    columns: createColumns(table),
    rows: listRowIndices(table),
    note: table.note,
    ...getRowDetails(table),
  };
}

function renderPage() {
  const view = readState();
  const viewId = views.some(([id]) => id === view.view) ? view.view : "map";
  const isDark = view.theme ? view.theme === "dark" : prefersDark.matches;
  const focused = document.activeElement;
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  getElement("theme").textContent = isDark ? "Light" : "Dark";
  const createTab = ([id, title]) =>
    createElement(
      "a",
      { id: `view-${id}`, href: buildViewUrl({ view: id }), "aria-current": id === viewId ? "page" : null },
      title,
    );
  getElement("views").replaceChildren(...views.map(createTab));
  getElement("map").hidden = viewId !== "map";
  getElement("charts").hidden = viewId !== "charts";
  getElement("listing").hidden = viewId === "charts";
  if (getElement("search").value !== (view.q ?? "")) getElement("search").value = view.q ?? "";
  if (viewId !== "charts")
    renderListing(view, viewId === "map" ? renderMapView(view) : createListing(tables.get(viewId)));

  // Rendering removes the focused element, so move the focus to its replacement.
  if (!focused.isConnected) {
    const replacement = getElement(focused.id) ?? getElement(viewId === "map" ? "here" : `open-${view.open}`);
    replacement?.focus({ preventScroll: Boolean(focused.id) });
  }
  const scrollKey = [viewId, view.open, view.line].join();
  if (scrollKey !== lastScrollKey) {
    const target = document.querySelector(".target");
    (target ?? getElement(`open-${view.open}`))?.scrollIntoView({ block: target ? "center" : "nearest" });
  }
  lastScrollKey = scrollKey;
}

function handleKeyDown(event) {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    getElement("search").focus();
  } else if (event.key === "Escape") {
    if (getElement("map").hidden) updateState({ open: "", line: "" });
    else [...getElement("trail").querySelectorAll("a")].at(-1)?.click();
  }
}

getElement("tree").append(
  ...data.trees.map((tree) => createElement("option", { value: tree.id }, tree.title)),
);
getElement("tree").addEventListener("change", (event) =>
  updateState({ tree: event.target.value, node: "", rows: "" }),
);
getElement("search").addEventListener("input", (event) =>
  updateState({ q: event.target.value, open: "", rows: "" }),
);
getElement("theme").addEventListener("click", (event) =>
  updateState({ theme: event.target.textContent.toLowerCase() }),
);
prefersDark.addEventListener("change", renderPage);
addEventListener("hashchange", renderPage);
addEventListener("resize", renderPage);
addEventListener("keydown", handleKeyDown);
renderPage();
