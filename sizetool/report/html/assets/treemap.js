// The treemap. Plotly lays out and draws only the few hundred tiles that are large enough to see.
let [plotlyPromise, latestRequest, drawnTreemapKey] = [null, null, ""];

// Loading Plotly is the slowest step, so it is deferred until the tables are rendered and a map is requested.
async function loadPlotly() {
  const text = atob(getElement("plotly").textContent);
  const compressed = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  const code = await new Response(
    new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate")),
  ).text();
  document.head.append(createElement("script", {}, code));
}

async function requestTreemap(tree, root) {
  const request = (latestRequest = {});
  await (plotlyPromise ??= loadPlotly());
  const container = getElement("treemap");
  const key = [
    tree.id,
    root,
    document.documentElement.dataset.theme,
    container.clientWidth,
    container.clientHeight,
  ].join();
  if (request !== latestRequest || key === drawnTreemapKey || !container.clientWidth) return;
  drawnTreemapKey = key;
  await drawTreemap(container, tree, root);
  container.dataset.node = root;
}

async function drawTreemap(container, tree, root) {
  const style = getComputedStyle(container);
  const [pageColour, panelColour, unchangedColour, textColour, family] = [
    "page",
    "panel",
    "same",
    "ink",
    "mono",
  ].map((name) => style.getPropertyValue(`--${name}`).trim());
  const [width, height] = [container.clientWidth, container.clientHeight];
  const tiles = selectVisibleTiles(tree, root, width * height);
  const appearances = tiles.map((tile) => computeAppearance(tree, tile, { pageColour, unchangedColour }));
  const getTileId = (tile) => (tile ? `${tile.mergedNodes ? "rest" : "node"}${tile.node}` : "");
  const font = { family, size: 12, color: textColour };
  const trace = {
    type: "treemap",
    branchvalues: "total",
    sort: false,
    ids: tiles.map(getTileId),
    parents: tiles.map((tile) => getTileId(tile.parentTile)),
    values: tiles.map((tile) => tile.area),
    labels: tiles.map((_, index) => `#${index}`),
    hovertext: appearances.map((appearance) => appearance.hover),
    customdata: tiles.map((tile) => (tile.depth ? tile.node : Math.max(tree.parent[root], 0))),
    hoverinfo: "text",
    textinfo: "label",
    textfont: font,
    hoverlabel: { bgcolor: panelColour, bordercolor: textColour, align: "left", font },
    marker: {
      colors: appearances.map((appearance) => appearance.colour),
      line: { color: pageColour, width: 1 },
      pad: { t: 21, l: 3, r: 3, b: 3 },
    },
    tiling: { pad: 1, squarifyratio: 1.3 },
    pathbar: { visible: false },
  };
  const hidden = { visible: false };
  const margin = { t: 0, l: 0, r: 0, b: 0 };
  const layout = {
    width,
    height,
    margin,
    paper_bgcolor: pageColour,
    plot_bgcolor: pageColour,
    xaxis: hidden,
    yaxis: hidden,
  };
  await Plotly.newPlot(container, [trace], layout, { displayModeBar: false, typesetMath: false });
  container.on("plotly_treemapclick", (event) => {
    location.assign(buildNodeUrl(event.points[0].customdata));
    return false; // cancel Plotly's zoom: the next level is redrawn, with tiles that this one omits
  });

  // Plotly shrinks labels without a lower limit, so tiles are first numbered, then measured and labelled.
  const labels = tiles.map(() => " ");
  for (const slice of container.querySelectorAll(".slice")) {
    const index = slice.textContent.slice(1);
    if (tiles[index])
      labels[index] = formatTileLabel(tiles[index], appearances[index], slice.firstChild.getBBox());
  }
  await Plotly.restyle(container, { labels: [labels] });
}
