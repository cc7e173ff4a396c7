// Builds elements and updates the page. A string only ever becomes a text node or an attribute.

/** An element. Children may be nested in arrays; null, undefined and false are left out. */
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(present).map(node));
  return element;
}

/** Makes `children` the content of the element `id`. What is unchanged keeps focus and selection. */
export function show(id, ...children) {
  patchChildren(document.getElementById(id), el("div", {}, children));
}

const present = (value) => value !== null && value !== undefined && value !== false;

// Control and formatting characters are spelled out: unseen, they could hide or reorder a name.
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const spell = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
const node = (child) => (child instanceof Node ? child : String(child).replace(UNSEEN, spell));

function patchChildren(old, wanted) {
  const children = [...wanted.childNodes];
  while (old.childNodes.length > children.length) old.lastChild.remove();
  children.forEach((child, index) => {
    const existing = old.childNodes[index];
    if (existing) patch(existing, child);
    else old.append(child);
  });
}

function patch(old, wanted) {
  if (old.isEqualNode(wanted)) return;
  if (old.nodeName !== wanted.nodeName || old instanceof Text) return old.replaceWith(wanted);
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) old.setAttribute(name, value);
  patchChildren(old, wanted);
}
