// A searchable, sortable table.
// A column is {title, style, value(row)}, with optional link(row), line(row), or `of`: the denominator.
// A text column's value is an index into data.strings.
const PAGE_ROWS = 100;
const MAX_NAME_LENGTH = 260;
let lowercaseStrings = null;

const isNumeric = (column) => column.style in NUMBER_FORMATTERS;
const getLowercaseStrings = () => (lowercaseStrings ??= data.strings.map((text) => text.toLowerCase()));

function createColumns(table) {
  return table.columns.map((column, index) => {
    // A percent column uses the values of the preceding column.
    const values = column.values ?? table.columns[index - 1].values;
    return { ...column, value: (row) => values[row], line: column.lines && ((row) => column.lines[row]) };
  });
}

function filterRows(rows, columns, query) {
  const textColumns = columns.filter((column) => !isNumeric(column) && !column.excludeFromSearch);
  for (const word of query.toLowerCase().split(/\s+/).filter(Boolean)) {
    const matches = getLowercaseStrings().map((text) => text.includes(word));
    rows = rows.filter((row) => textColumns.some((column) => matches[column.value(row)]));
  }
  return rows;
}

// `order` is a column's title, prefixed with "-" for descending order. Empty cells always sort last.
function sortRows(rows, columns, order) {
  const column = columns.find((each) => each.title === order?.replace(/^-/, ""));
  if (!column) return rows;
  const direction = order === column.title ? 1 : -1;
  const getSortKey = isNumeric(column)
    ? column.value
    : (row) => getLowercaseStrings()[column.value(row)] || null;
  const keyed = rows.map((row) => [getSortKey(row), column.line?.(row) ?? 0, row]);
  keyed.sort(([a, aLine], [b, bLine]) => {
    if (a === null || b === null) return (a === null) - (b === null);
    return direction * (a < b ? -1 : a > b ? 1 : aLine - bLine);
  });
  return keyed.map((entry) => entry[2]);
}

function createHeaderCell(column, order, onSort) {
  const [ascending, descending] = [column.title, "-" + column.title];
  const nextOrder =
    order === ascending
      ? descending
      : order === descending
        ? ascending
        : isNumeric(column)
          ? descending
          : ascending;
  return createElement(
    "th",
    {
      scope: "col",
      class: isNumeric(column) ? "numeric" : null,
      "aria-sort": order === ascending ? "ascending" : order === descending ? "descending" : null,
    },
    onSort
      ? createElement("button", { id: `sort-${ascending}`, click: () => onSort(nextOrder) }, ascending)
      : ascending,
  );
}

function createNumberCell(column, value) {
  if (value === null) return createElement("td");
  const displayValue = column.of === undefined ? value : (100 * value) / (column.of || 1);
  const deltaClass = !column.style.endsWith("delta")
    ? ""
    : displayValue > 0
      ? "grew"
      : displayValue < 0
        ? "shrank"
        : "faint";
  const cell = createElement(
    "td",
    { class: `numeric ${deltaClass}` },
    NUMBER_FORMATTERS[column.style](displayValue),
  );
  if (column.of !== undefined && !deltaClass) {
    cell.classList.add("share");
    cell.style.setProperty("--share", `${Math.max(displayValue, 0)}%`);
  }
  return cell;
}

function truncateMiddle(text, maxLength) {
  if (text.length <= maxLength) return text;
  const characters = [...text];
  const headLength = Math.ceil(maxLength * 0.6);
  return (
    characters.slice(0, headLength).join("") +
    "…" +
    characters.slice(characters.length - (maxLength - headLength - 1)).join("")
  );
}

function createTextCell(column, row, toggleAttributes) {
  const line = column.line?.(row);
  const fullText = data.strings[column.value(row)] + (line ? `:${line}` : "");
  const shortText = column.line
    ? fullText.slice(fullText.lastIndexOf("/") + 1)
    : truncateMiddle(fullText, MAX_NAME_LENGTH);
  const text = toggleAttributes?.["aria-expanded"] ? fullText : shortText;
  const parts = text.split(/(?<=::|[/<(])/).flatMap((part) => [part, createElement("wbr")]);
  const href = column.link ? column.link(row) : column.line ? buildSourceUrl(column.value(row), line) : null;
  const content = toggleAttributes
    ? createElement("button", toggleAttributes, parts)
    : href
      ? createElement("a", { href }, parts)
      : parts;
  return createElement(
    "td",
    { class: column.line ? "path place" : column.style, title: text === fullText ? null : fullText },
    content,
  );
}

function createTotalRow(columns, rows) {
  const cells = columns.map((column, index) => {
    if (!column.sums) return createElement("td", {}, index ? "" : "total");
    return createNumberCell(
      column,
      rows.reduce((sum, row) => sum + column.value(row), 0),
    );
  });
  return createElement("tfoot", {}, createElement("tr", {}, cells));
}

// A row for which `isExpandable(row)` holds expands to `createDetail(row)`. `open` is the expanded row.
function createTable({
  columns,
  rows,
  order,
  onSort,
  createDetail,
  isExpandable,
  open,
  onOpen,
  rowLimit,
  onMore,
}) {
  const rowCount = Math.max(rowLimit ?? PAGE_ROWS, rows.indexOf(open) + 1);
  const body = createElement("tbody");
  for (const row of rows.slice(0, rowCount)) {
    const isOpen = row === open;
    const toggleAttributes =
      createDetail && isExpandable(row)
        ? {
            id: `open-${row}`,
            class: "opener",
            "aria-expanded": isOpen,
            click: () => onOpen(isOpen ? "" : row),
          }
        : null;
    const cells = columns.map((column, index) =>
      isNumeric(column)
        ? createNumberCell(column, column.value(row))
        : createTextCell(column, row, index ? null : toggleAttributes),
    );
    body.append(createElement("tr", { class: "row" }, cells));
    if (toggleAttributes && isOpen) {
      body.append(
        createElement(
          "tr",
          { class: "detail" },
          createElement("td", { colspan: columns.length }, createDetail(row)),
        ),
      );
    }
  }
  const head = createElement(
    "thead",
    {},
    createElement(
      "tr",
      {},
      columns.map((column) => createHeaderCell(column, order, onSort)),
    ),
  );
  const foot =
    columns.some((column) => column.sums) && rows.length > 1 ? createTotalRow(columns, rows) : null;
  const moreAttributes = {
    id: onSort ? "more" : "more-within",
    class: "more",
    click: () => onMore(rowCount + 4 * PAGE_ROWS),
  };
  const hiddenCount = rows.length - rowCount;
  return [
    createElement("table", {}, head, body, foot),
    hiddenCount > 0
      ? createElement("button", moreAttributes, `Show more (${numberFormat.format(hiddenCount)} left)`)
      : "",
  ];
}
