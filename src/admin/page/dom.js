// The only way that text gets into the page. Much of it comes from strangers' requests, so none of it is ever parsed.

/**
 * @param {string} selector
 * @param {ParentNode} [parent]
 */
export function find(selector, parent = document) {
  const element = /** @type {HTMLElement | null} */ (parent.querySelector(selector));
  if (!element) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * Sets the text of each selector's element. Unchanged text is left alone, so that a selection survives the next poll.
 * @param {ParentNode} parent
 * @param {Record<string, string>} texts
 */
export function fill(parent, texts) {
  for (const [selector, text] of Object.entries(texts)) {
    const element = find(selector, parent);
    if (element.textContent !== text) element.textContent = text;
  }
}

/**
 * Gives `parent` one copy of a template for each item. An item keeps its element for as long as its key is there.
 * @template T
 * @param {HTMLElement} parent
 * @param {string} templateId
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @param {(element: HTMLElement, item: T) => void} show
 */
export function list(parent, templateId, items, keyOf, show) {
  const { content } = /** @type {HTMLTemplateElement} */ (find(`template#${templateId}`));
  const children = /** @type {HTMLElement[]} */ ([...parent.children]);
  const unused = new Map(children.map((element) => [element.dataset.key, element]));
  const elements = items.map((item) => {
    const key = keyOf(item);
    const element = unused.get(key) ?? /** @type {HTMLElement} */ (find("*", content).cloneNode(true));
    unused.delete(key);
    element.dataset.key = key;
    return element;
  });
  arrange(parent, elements);
  for (const [index, element] of elements.entries()) show(element, items[index]);
}

/**
 * An element that is moved loses the focus and the selection. So one that has either stays, and the others move round it.
 * @param {HTMLElement} parent
 * @param {Element[]} elements
 */
function arrange(parent, elements) {
  const wanted = new Set(elements);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const element of elements) {
    const stays = element === next || element.contains(document.activeElement) || holdsSelection(element);
    if (stays) next = element.nextElementSibling;
    else parent.insertBefore(element, next);
  }
}

/** @param {Element} element */
export function holdsSelection(element) {
  const selection = getSelection();
  return selection?.type === "Range" && element.contains(selection.anchorNode);
}

/**
 * @param {HTMLElement} parent
 * @param {[string, string][]} facts
 */
export function listFacts(parent, facts) {
  list(
    parent,
    "fact",
    facts,
    ([label]) => label,
    (row, [label, text]) => fill(row, { dt: label, dd: text }),
  );
}
