// Builds elements and updates the page. A string only ever becomes a text node or an attribute.

// Control and formatting characters are spelled out, because they could hide or reorder a name.
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** An element. Children may be nested in arrays; null, undefined and false are left out. */
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(isPresent).map(toNode));
  return element;
}

/** Makes `children` the content of the element `id`. What is unchanged keeps focus and selection. */
export function show(id, ...children) {
  patchChildren(document.getElementById(id), el("div", {}, children));
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

function toNode(child) {
  if (child instanceof Node) return child;
  return String(child).replace(INVISIBLE, spellOut);
}

function spellOut(character) {
  return `\\u{${character.codePointAt(0).toString(16)}}`;
}

function patchChildren(old, wanted) {
  const children = [...wanted.childNodes];
  while (old.childNodes.length > children.length) old.lastChild.remove();
  for (const [index, child] of children.entries()) {
    const existing = old.childNodes[index];
    if (existing) patch(existing, child);
    else old.append(child);
  }
}

function patch(old, wanted) {
  if (old.isEqualNode(wanted)) return;
  if (old.nodeName !== wanted.nodeName || old instanceof Text) {
    old.replaceWith(wanted);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) old.setAttribute(name, value);
  patchChildren(old, wanted);
}
