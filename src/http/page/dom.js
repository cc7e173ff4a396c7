// Builds elements and updates the page. A string only ever becomes a text node or an attribute.

/** @typedef {null | undefined | false} Absent */
/** @typedef {Node | string | Absent | Children} Child */
/** @typedef {Child[]} Children */

// Control and formatting characters are spelled out, because they could hide or reorder a name.
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/**
 * An element. One with a `data-key` stands for the same thing for as long as it is on the page.
 * @param {string} tag
 * @param {Record<string, string | number | Absent>} attributes
 * @param {Children} children
 */
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, String(value));
  }
  append(element, children);
  return element;
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Makes `children` the content of the element `id`. What stays keeps the focus and the selection.
 * @param {string} id
 * @param {Children} children
 */
export function show(id, ...children) {
  // A node that changes its place among its siblings loses both.
  const focused = document.activeElement;
  const restoreSelection = saveSelection();
  patchChildren(byId(id), el("div", {}, children));
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  restoreSelection();
}

/**
 * @template Value
 * @param {Value | Absent} value
 * @returns {value is Value}
 */
function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

/**
 * @param {Element} parent
 * @param {Child} child
 */
function append(parent, child) {
  if (Array.isArray(child)) child.forEach((each) => append(parent, each));
  else if (typeof child === "string") parent.append(child.replace(INVISIBLE, spellOut));
  else if (isPresent(child)) parent.append(child);
}

/** @param {string} character */
function spellOut(character) {
  return `\\u{${character.codePointAt(0)?.toString(16)}}`;
}

/** Returns a function that selects the same text again, if that is still on the page. */
function saveSelection() {
  const selection = getSelection();
  if (!selection || selection.isCollapsed) return () => {};
  const ends = () => [selection.anchorNode, selection.anchorOffset, selection.focusNode, selection.focusOffset];
  const saved = ends();
  const { anchorNode, anchorOffset, focusNode, focusOffset } = selection;
  return () => {
    if (ends().every((end, index) => end === saved[index])) return;
    if (!hasOffset(anchorNode, anchorOffset) || !hasOffset(focusNode, focusOffset)) return;
    selection.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
  };
}

/**
 * @param {Node | null} node
 * @param {number} offset
 * @returns {node is Node}
 */
function hasOffset(node, offset) {
  if (!node?.isConnected) return false;
  return offset <= (node instanceof Text ? node.length : node.childNodes.length);
}

/**
 * @param {Element} old
 * @param {Element} wanted
 */
function patchChildren(old, wanted) {
  const unused = Map.groupBy(old.childNodes, identity);
  const children = [...wanted.childNodes].map((child) => {
    const existing = unused.get(identity(child))?.shift();
    return existing ? patch(existing, child) : child;
  });
  for (const child of [...unused.values()].flat()) child.remove();

  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

/**
 * Siblings with the same identity are paired in their order.
 * @param {Node} node
 */
function identity(node) {
  const key = node instanceof HTMLElement ? node.dataset.key : undefined;
  return `${node.nodeName} ${key ?? ""}`;
}

/**
 * Returns the node that is to be on the page.
 * @param {ChildNode} old
 * @param {ChildNode} wanted
 */
function patch(old, wanted) {
  if (old.isEqualNode(wanted)) return old;
  if (!(old instanceof Element && wanted instanceof Element)) {
    old.nodeValue = wanted.nodeValue;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) old.setAttribute(name, value);
  patchChildren(old, wanted);
  return old;
}
