// DOM helpers. Strings only ever become text nodes, so labels and comments cannot inject markup.

/**
 * Usage: `createElement("p.note", {title: "…"}, "text", child)`. Keys that start with "data-" set attributes.
 * @template {string} Selector
 * @param {Selector} selector @param {(Properties<NoInfer<Selector>> | Children)[]} content
 */
export function createElement(selector, ...content) {
  const [tag = "", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = content[0]?.constructor === Object && content.shift();
  for (const [name, value] of Object.entries(properties || {})) {
    if (name.startsWith("data-")) element.setAttribute(name, value);
    else Reflect.set(element, name, value);
  }
  return /** @type {ElementOf<Selector>} */ (setChildren(element, .../** @type {Children[]} */ (content)));
}

/** Replace the children of `element`, skipping null, undefined and false.
 * @param {HTMLElement} element @param {Children[]} children */
export function setChildren(element, ...children) {
  const nodes = children.flat().filter((child) => child !== null && child !== undefined && child !== false);
  element.replaceChildren(...nodes.map((node) => (typeof node === "number" ? String(node) : node)));
  return element;
}

/** @param {HTMLElement} element @param {number} from Fraction of the parent's width. @param {number} [to] */
export function positionElement(element, from, to) {
  element.style.left = `${100 * from}%`;
  if (to !== undefined) element.style.width = `${100 * (to - from)}%`;
  return element;
}

/** @param {Event} event @param {string} selector */
export const findClosest = ({ target }, selector) =>
  target instanceof Element ? target.closest(selector) : null;

export function createBrand() {
  const bars = ["c4", "c1", "c2"].map((className) => createElement("i", { className }));
  return createElement("p.brand", createElement("span.logo", bars), createElement("span", "Phaseline"));
}

/** Show a dialog that is removed on close. A click that starts and ends on the backdrop closes it.
 * @param {string} className @param {string} title @param {Children[]} content */
export function showModal(className, title, ...content) {
  const body = createElement("div", createElement("h2", title), ...content);
  const dialog = createElement("dialog", { className, ariaLabel: title }, body);
  let pressedBackdrop = false;
  dialog.onclose = () => dialog.remove();
  dialog.onpointerdown = ({ target }) => (pressedBackdrop = target === dialog);
  dialog.onclick = ({ target, detail }) => {
    // `detail` > 1 is the second half of the double click that opened the dialog.
    if (pressedBackdrop && target === dialog && detail < 2) dialog.close();
  };
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {string} text */
export function showToast(text) {
  document.querySelector(".toast")?.remove();
  const toast = createElement("p.toast", { role: "status" }, text);
  document.body.append(toast);
  setTimeout(() => toast.remove(), 3500);
}
