// The page's data, joined with its elements. `Item` in items.py describes the fields.

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const timesOf = (node) => ({ start: Number(node.dataset.start), end: Number(node.dataset.end) });

const page = JSON.parse(byId("data").textContent);
const items = all(".item").map((node, index) => ({ ...page.items[index], node, index }));
const itemOf = new Map(items.map((item) => [item.node, item]));
const paragraphs = all(".paragraph").map((node) => ({
  ...timesOf(node),
  node,
  items: all(".item", node).map((child) => itemOf.get(child)),
}));

function say(message) {
  byId("status").textContent = message;
}
