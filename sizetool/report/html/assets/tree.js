// The trees of directories, files, templates and instantiations, and the table below the treemap.
const [DIRECTORY, FILE, TEMPLATE] = [0, 1, 2];
const KINDS = ["folder", "file", "template", "instantiation", "remainder"].map(
  (kind) => data.strings.push(kind) - 1,
);

// `tree.steps` holds delta-encoded parent indices. A tree with `like` reuses the nodes of that tree, with
// `moved` as the area.
function decodeTree(tree) {
  if (tree.like) {
    const baseTree = decodeTree(data.trees.find((each) => each.id === tree.like));
    return { ...baseTree, ...tree, area: baseTree.moved };
  }
  if (!tree.parent) {
    let parent = 0;
    tree.parent = tree.steps.map((step) => (parent += step));
    tree.firstChild = new Int32Array(tree.parent.length);
    tree.nextSibling = new Int32Array(tree.parent.length);
    for (let node = tree.parent.length - 1; node > 0; node--) {
      tree.nextSibling[node] = tree.firstChild[tree.parent[node]];
      tree.firstChild[tree.parent[node]] = node;
    }
    tree.area = tree.size;
  }
  return tree;
}

const getNodeName = (tree, node) => data.strings[tree.name[node]];
const buildNodeUrl = (node) => buildUpdatedUrl({ node: node || "", q: "", rows: "" });
const getPathFromRoot = (tree, node) => (node < 0 ? [] : [...getPathFromRoot(tree, tree.parent[node]), node]);

// Largest first. A node that was removed since the base has no area, but is included.
function filterAndSortNodes(tree, nodes) {
  return nodes
    .filter((node) => tree.area[node] || tree.delta?.[node])
    .sort((a, b) => tree.area[b] - tree.area[a]);
}

function listChildren(tree, node) {
  const children = [];
  for (let child = tree.firstChild[node]; child; child = tree.nextSibling[child]) children.push(child);
  return filterAndSortNodes(tree, children);
}

function listDescendants(tree, node) {
  const isInSubtree = new Uint8Array(tree.parent.length);
  const descendants = [];
  isInSubtree[node] = 1;
  for (let other = node + 1; other < isInSubtree.length; other++) {
    isInSubtree[other] = isInSubtree[tree.parent[other]];
    if (isInSubtree[other]) descendants.push(other);
  }
  return filterAndSortNodes(tree, descendants);
}

function createTreeColumns(tree, isSearching) {
  const [getSize, getDelta] = [(node) => tree.size[node], (node) => tree.delta[node]];
  const hasTotal = !isSearching; // search results may be nested, so a sum would count bytes twice
  return [
    { title: "name", style: "name", value: (node) => tree.name[node], link: buildNodeUrl },
    isSearching && {
      title: "in",
      style: "path",
      value: (node) => tree.name[tree.parent[node]],
      excludeFromSearch: true,
    },
    { title: "kind", style: "text", value: (node) => KINDS[tree.kind[node]], excludeFromSearch: true },
    { title: tree.quantity, style: "number", value: getSize, sums: hasTotal },
    { title: "share", style: "percent", value: getSize, of: tree.size[0], sums: hasTotal },
    tree.delta && { title: "change", style: "delta", value: getDelta, sums: hasTotal },
    tree.delta && {
      title: "of the base",
      style: "percent_delta",
      value: getDelta,
      of: getSize(0) - getDelta(0),
      sums: hasTotal,
    },
  ].filter(Boolean);
}

// Draws the treemap, and returns the listing for the table below it.
function renderMapView(view) {
  const tree = decodeTree(data.trees.find((each) => each.id === view.tree) ?? data.trees[0]);
  const node = parseIndex(view.node, tree.parent.length) ?? 0;
  const breadcrumbs = getPathFromRoot(tree, node).map((ancestor) =>
    ancestor === node
      ? createElement("b", { id: "here", tabindex: -1 }, getNodeName(tree, ancestor))
      : [
          createElement(
            "a",
            { href: buildNodeUrl(ancestor) },
            truncateMiddle(getNodeName(tree, ancestor), 60),
          ),
          " › ",
        ],
  );
  getElement("trail").replaceChildren(...breadcrumbs.flat());
  getElement("tree").value = tree.id;
  getElement("scale").hidden = !tree.delta;
  requestTreemap(tree, node);
  const rows = view.q ? listDescendants(tree, node) : listChildren(tree, node);
  return {
    columns: createTreeColumns(tree, Boolean(view.q)),
    rows: rows.length || view.q ? rows : [node],
    note: tree.note,
  };
}
