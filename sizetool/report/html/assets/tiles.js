// Selects the tiles of the treemap, and computes their colours and labels.
const [MIN_TILE_AREA, MIN_PARENT_AREA] = [600, 12000]; // square pixels
const [MAX_DEPTH, MIN_TOP_LEVEL_TILES] = [6, 150];
const [CHAR_WIDTH, LINE_HEIGHT] = [7.3, 15.7]; // pixels
const HUES = ["#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#0072b2", "#d5c832", "#d55e00"];
const [GREY, GROWTH_COLOUR, SHRINKAGE_COLOUR] = ["#8a929d", "#d55e00", "#0072b2"];

const sumColumn = (column, nodes) => nodes.reduce((sum, node) => sum + column[node], 0);

// Instantiation names share a prefix and a suffix. Elide both, for tiles too small for the full name.
function elideCommonTokens(names) {
  const tokenLists = names.map((name) => name.split(/\b/));
  const minLength = Math.min(...tokenLists.map((tokens) => tokens.length));
  const isCommonAt = (index) => tokenLists.every((tokens) => tokens.at(index) === tokenLists[0].at(index));
  let [head, tail] = [0, 0];
  while (head < minLength - 1 && isCommonAt(head)) head++;
  while (head + tail < minLength - 1 && isCommonAt(-1 - tail)) tail++;
  [head, tail] = [Math.max(head - 2, 0), Math.max(tail - 2, 0)]; // keep one word of context on each side
  const elideEnds = (tokens) =>
    (head ? "…" : "") + tokens.slice(head, tokens.length - tail).join("") + (tail ? "…" : "");
  return names.length > 1 ? tokenLists.map(elideEnds) : names;
}

function selectVisibleTiles(tree, root, pixelCount) {
  const tiles = tree.area[root]
    ? [{ node: root, parentTile: null, depth: 0, area: tree.area[root], hue: HUES[0] }]
    : [];
  const toPixels = (area) => (pixelCount * area) / tree.area[root];
  let hueCount = 0;
  for (const tile of tiles) {
    const isDirectory = tree.kind[tile.node] === DIRECTORY;
    const isWithinDepth = tile.depth < (isDirectory ? MAX_DEPTH : tile.area > tree.area[root] / 4 ? 4 : 2);
    if (tile.mergedNodes || !isWithinDepth || toPixels(tile.area) < MIN_PARENT_AREA) continue;
    const children = listChildren(tree, tile.node).filter((child) => tree.area[child]);
    const largeChildren = children.filter(
      (child, rank) =>
        toPixels(tree.area[child]) >= MIN_TILE_AREA || (!tile.depth && rank < MIN_TOP_LEVEL_TILES),
    );
    const mergedNodes = children.slice(largeChildren.length);
    const mergedArea = sumColumn(tree.area, mergedNodes);
    const isSubdividable =
      mergedArea < 0.7 * tile.area && toPixels(tree.area[largeChildren[0]]) > 4 * MIN_TILE_AREA;
    if (!largeChildren.length || (tile.depth && !isSubdividable)) continue;
    // Children of a dominant directory get new hues, or most tiles would share one.
    const variesHue = !tile.depth || (isDirectory && tile.area > tree.area[root] / 2);
    const childFields = { parentTile: tile, depth: tile.depth + 1 };
    const names = largeChildren.map((node) => getNodeName(tree, node));
    const shortNames = tree.kind[tile.node] === TEMPLATE ? elideCommonTokens(names) : names;
    for (const [rank, node] of largeChildren.entries()) {
      const isLarge = tree.kind[tile.node] !== TEMPLATE && tree.area[node] > tree.area[root] / 60;
      const needsNewHue = variesHue && isLarge && (tree.kind[node] !== FILE || !tile.depth);
      const hue = getNodeName(tree, node).startsWith("[")
        ? GREY
        : needsNewHue
          ? HUES[1 + (hueCount++ % (HUES.length - 1))]
          : tile.hue;
      tiles.push({ ...childFields, node, area: tree.area[node], hue, shortName: shortNames[rank] });
    }
    if (mergedArea)
      tiles.push({
        ...childFields,
        node: tile.node,
        mergedNodes,
        area: mergedArea,
        hue: tile.depth ? tile.hue : GREY,
      });
    tile.isParent = true;
  }
  return tiles;
}

function blendColours(from, to, ratio) {
  const readChannel = (colour, offset) => parseInt(colour.slice(offset, offset + 2), 16);
  const mixed = [1, 3, 5].map((offset) =>
    Math.round(readChannel(from, offset) * (1 - ratio) + readChannel(to, offset) * ratio),
  );
  return `rgb(${mixed})`;
}

// Plotly parses a few HTML tags and entities in its labels.
const escapeHtml = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

// Breaks at a word boundary if there is one in the second half of the line.
function wrapText(text, width) {
  const half = Math.ceil(width / 2) - 1;
  return (
    text.match(
      new RegExp(
        `.{1,${width}}$|.{${half},${width - 1}}(?:[-_/<(, ]|(?<=:):|[a-z](?=[A-Z])|.(?=\\.))|.{${width}}`,
        "gsu",
      ),
    ) ?? []
  );
}

function computeAppearance(tree, tile, colours) {
  const nodes = tile.mergedNodes ?? [tile.node];
  const [size, delta] = [sumColumn(tree.size, nodes), tree.delta && sumColumn(tree.delta, nodes)];
  const name = tile.mergedNodes
    ? `[${numberFormat.format(nodes.length)} smaller]`
    : getNodeName(tree, tile.node);
  const share = NUMBER_FORMATTERS.fine_percent((100 * size) / (tree.size[0] || 1));
  const hoverLines = [`${numberFormat.format(size)} bytes, ${share} of the whole`];
  let colour = blendColours(colours.pageColour, tile.hue, !tile.depth ? 0 : tile.isParent ? 0.24 : 0.55);
  if (tree.delta) {
    const oldSize = size - delta;
    const strength = delta ? 0.09 + 0.62 * Math.sqrt(Math.abs(delta) / Math.max(size, oldSize)) : 0;
    colour = blendColours(
      colours.unchangedColour,
      delta > 0 ? GROWTH_COLOUR : SHRINKAGE_COLOUR,
      tile.isParent ? strength / 2 : strength,
    );
    const relativeChange = oldSize
      ? `${NUMBER_FORMATTERS.percent_delta((100 * delta) / oldSize)} of its old size`
      : "new";
    if (delta) hoverLines.push(`${NUMBER_FORMATTERS.delta(delta)} bytes, ${relativeChange}`);
  }
  const sizeText = delta ? NUMBER_FORMATTERS.delta(delta) : tree.delta ? "" : numberFormat.format(size);
  return {
    name,
    sizeText,
    colour,
    hover: [...wrapText(truncateMiddle(name, 480), 80).map(escapeHtml), ...hoverLines].join("<br>"),
  };
}

// Returns as much of `name` and `sizeText` as fits in `box` at the full font size.
function formatTileLabel(tile, { name, sizeText }, box) {
  const [width, height] = [
    Math.floor((box.width - 7) / CHAR_WIDTH),
    Math.floor((box.height - 5) / LINE_HEIGHT),
  ];
  const shortName = tile.shortName ?? name;
  if (width < Math.min(shortName.length, 5) || height < 1) return " ";
  if (tile.isParent) {
    const capacity = width - sizeText.length - 1;
    const fitsBoth = capacity >= Math.min(name.length, 24);
    return `<b>${escapeHtml(truncateMiddle(name, fitsBoth ? capacity : width))}</b>${fitsBoth ? " " + sizeText : ""}`;
  }
  const sizeLines = height > 1 && sizeText && sizeText.length <= width ? [sizeText] : [];
  const capacity = Math.min(height - sizeLines.length, width < 7 ? 1 : 6);
  let lines = wrapText(name, width);
  if (lines.length > 2) lines = wrapText(shortName, width);
  for (let length = capacity * width; lines.length > capacity; length -= 2)
    lines = wrapText(truncateMiddle(shortName, length), width);
  return [...lines.map(escapeHtml), ...sizeLines].join("<br>");
}
