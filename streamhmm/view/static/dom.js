// Makes and updates elements. Users' text only ever becomes text nodes and attributes' values.

export const byId = (id) => document.getElementById(id);

// `tag` may carry classes, as in "span.badge". Children that are null or false are left out.
export function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  if (classes.length) made.className = classes.join(" ");
  made.append(...children.filter((child) => child));
  return made;
}

export function having(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null) target.setAttribute(name, value);
  }
  return target;
}

export function styled(target, style) {
  Object.assign(target.style, style);
  return target;
}

export function shape(tag, attributes, ...children) {
  const made = having(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
  made.append(...children);
  return made;
}

// Changes only what differs, so that a refresh keeps the focus, a press and the selection. An
// element with a `data-key` stays with its key, wherever that moves.
export function fill(target, ...children) {
  const focused = document.activeElement;
  patchChildren(target, [...element("div", ...children).childNodes]);
  if (focused !== document.activeElement && target.contains(focused)) focused.focus({ preventScroll: true });
}

export function showText(id, text) {
  byId(id).hidden = !text;
  fill(byId(id), text);
}

function patchChildren(target, children) {
  const keyOf = (node, index) => `${node.nodeName} ${node.dataset?.key ?? index}`;
  const old = new Map([...target.childNodes].map((node, index) => [keyOf(node, index), node]));
  const nodes = children.map((fresh, index) => {
    const kept = old.get(keyOf(fresh, index));
    old.delete(keyOf(fresh, index));
    return kept ? patched(kept, fresh) : fresh;
  });
  const wanted = new Set(nodes);
  for (const node of [...target.childNodes]) if (!wanted.has(node)) node.remove();
  nodes.forEach((node, index) => {
    if (target.childNodes[index] !== node) target.insertBefore(node, target.childNodes[index] ?? null);
  });
}

function patched(kept, fresh) {
  if (kept.isEqualNode(fresh)) return kept;
  if (kept.nodeType === Node.TEXT_NODE) return fresh;
  for (const name of kept.getAttributeNames()) if (!fresh.hasAttribute(name)) kept.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (name === "style") kept.style.cssText = value; // The content policy forbids the attribute.
    else kept.setAttribute(name, value);
  }
  patchChildren(kept, [...fresh.childNodes]);
  return kept;
}
