// The content of an expanded row: rows of a child table, a suggested change, or annotated source.
const tables = new Map(data.sheets.map((table) => [table.id, table]));
const listRowIndices = (table) => Array.from(table.columns[0].values.keys());
const sourceRowsByPath = new Map(tables.get("source")?.columns[0].values.map((path, row) => [path, row]));

function buildSourceUrl(path, line) {
  return sourceRowsByPath.has(path)
    ? buildViewUrl({ view: "source", open: sourceRowsByPath.get(path), line })
    : null;
}

function createChildDetails(table) {
  const childTable = tables.get(table.inner);
  const parentRows = new Set(childTable.parent);
  const createDetail = (row) =>
    createTable({
      columns: createColumns(childTable),
      rows: listRowIndices(childTable).filter((each) => childTable.parent[each] === row),
      rowLimit: parseIndex(readState().within, Infinity) ?? 15,
      onMore: (childRowLimit) => updateState({ within: childRowLimit }),
    });
  return { isExpandable: (row) => parentRows.has(row), createDetail };
}

function createDiffBlock(lines) {
  const spans = lines.map(([kind, text]) => createElement("span", { class: kind }, data.strings[text]));
  return createElement("pre", { class: "diff" }, spans);
}

function createSuggestionDetail(row) {
  const { facts: fields, diff } = data.suggestions[row];
  const pairs = fields.map(([name, text]) => [
    createElement("dt", {}, name),
    createElement("dd", {}, data.strings[text]),
  ]);
  return [createElement("dl", { class: "facts" }, pairs.flat()), diff.length ? createDiffBlock(diff) : null];
}

function createSourceDetail(row) {
  const { lines, largest: maxSize } = data.sources[row];
  const createSizeCell = (bytes) =>
    createElement("td", { class: "numeric" }, bytes ? numberFormat.format(bytes) : "");
  const rows = lines.map(([lineNumber, size, inlined, calls, text], index) => {
    const gapClass = index && lines[index - 1][0] + 1 < lineNumber ? "gap" : "";
    const sizeCell = createSizeCell(size);
    sizeCell.classList.add("share");
    sizeCell.style.setProperty("--share", `${(100 * size) / (maxSize || 1)}%`);
    return createElement(
      "tr",
      { class: `${gapClass} ${String(lineNumber) === readState().line ? "target" : ""}` },
      sizeCell,
      createSizeCell(inlined),
      createSizeCell(calls),
      createElement("td", { class: "numeric faint" }, String(lineNumber)),
      createElement("td", {}, text),
    );
  });
  const titles = ["size", "in inlined copies", "calls inlined here", "line"];
  const head = createElement(
    "tr",
    {},
    titles.map((title) => createElement("th", { class: "numeric" }, title)),
    createElement("th"),
  );
  return createElement(
    "table",
    { class: "source" },
    createElement("thead", {}, head),
    createElement("tbody", {}, rows),
  );
}

function getRowDetails(table) {
  const createDetail = { suggestions: createSuggestionDetail, source: createSourceDetail }[table.id];
  return createDetail
    ? { createDetail, isExpandable: () => true }
    : table.inner
      ? createChildDetails(table)
      : {};
}
