// Builds elements, and brings the page up to date with them. Strings only ever become text nodes,
// and the page's content security policy forbids parsing any as HTML.

export const byId = (id) => document.getElementById(id);

const isShown = (child) => child !== null && child !== undefined && child !== false;

/**
 * Makes an element. `name` is a tag with any classes, as in "span.quiet". A plain object among the
 * children sets attributes. Children and attributes that are null, undefined or false are left out.
 */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const child of children.flat(Infinity).filter(isShown)) {
    if (child.constructor === Object) {
      setAttributes(element, child);
    } else {
      element.append(child);
    }
  }
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  setAttributes(element, attributes);
  element.append(...children);
  return element;
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (isShown(value)) element.setAttribute(name, value);
  }
}

/** Ties an element to the thing that it shows, so that `fill` never reuses it for another. */
export const key = (...parts) => ({ "data-key": parts.join(" ") });

/**
 * Makes the children of `parent` look like `children`. It changes the nodes that are there instead
 * of replacing them, so that a refresh disturbs neither the focus, nor typed text, nor a click.
 */
export function fill(parent, children) {
  const unused = [...parent.childNodes];
  const nodes = [...el("div", children).childNodes].map((wanted) => {
    const index = unused.findIndex((node) => isSameThing(node, wanted));
    return index < 0 ? wanted : patch(unused.splice(index, 1)[0], wanted);
  });
  for (const node of unused) node.remove();
  arrange(parent, nodes);
}

function isSameThing(node, wanted) {
  return (
    node.nodeName === wanted.nodeName &&
    node.dataset?.key === wanted.dataset?.key &&
    node.classList?.[0] === wanted.classList?.[0]
  );
}

/** Moving a node would take the focus from it, so the others move around that one. */
function arrange(parent, nodes) {
  const focused = nodes.find((node) => node.contains(document.activeElement));
  let next = null;
  for (const node of nodes.toReversed()) {
    const isInPlace = node.parentNode === parent && node.nextSibling === next;
    if (node === focused) {
      while (node.nextSibling !== next) parent.insertBefore(node.nextSibling, node);
    } else if (!isInPlace) {
      parent.insertBefore(node, next);
    }
    next = node;
  }
}

function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return node;
  if (node instanceof Text) {
    node.data = wanted.data;
    return node;
  }
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    patchAttribute(node, wanted, name);
  }
  fill(node, [...wanted.childNodes]);
  return node;
}

function patchAttribute(node, wanted, name) {
  const value = wanted.getAttribute(name);
  // The reader opens details and resizes text areas.
  if (name === "open" || (name === "style" && value === null)) return;
  if (name === "style") {
    // The content security policy allows only this way.
    node.style.cssText = wanted.style.cssText;
  } else if (value === null) {
    node.removeAttribute(name);
  } else if (value !== node.getAttribute(name)) {
    node.setAttribute(name, value);
  }
}
