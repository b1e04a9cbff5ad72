// Line icons in a 20×20 view box.

const PLUS = "M10 5v10M5 10h10";
const PATHS = {
  play: "M6.5 4v12l10-6z",
  pause: "M6.5 4.5v11M13.5 4.5v11",
  previous: "M5 5v10M15 5l-6 5 6 5",
  next: "M15 5v10M5 5l6 5-6 5",
  nextUncertain: "M10 3l7.5 13.5h-15zM10 8.5V12M10 14.3v.1",
  start: "M5 17V3.5h10l-2.5 3.5L15 10.5H5",
  split: "M10 2.5v15M7 6H3v8h4M13 6h4v8h-4",
  merge: "M2.5 10H8M5.5 7l3 3-3 3M17.5 10H12M14.5 7l-3 3 3 3",
  relabel: "M3 3h7l7 7-7 7-7-7zM7 7v.1",
  snap: "M15 3v14M3 10h8.5M8 6.5l3.5 3.5L8 13.5",
  clear: "M4 6h12M8 6V3.5h4V6M5.5 6l.7 10.5h7.6L14.5 6",
  comment: "M3 4h14v9.5H9L5.5 17v-3.5H3z",
  undo: "M7 4L3.5 7.5 7 11M3.5 7.5H12a4.25 4.25 0 010 8.5H8",
  redo: "M13 4l3.5 3.5L13 11M16.5 7.5H8a4.25 4.25 0 000 8.5h4",
  plus: PLUS,
  zoomIn: PLUS,
  zoomOut: "M5 10h10",
  zoomToFit: "M3 5v10M17 5v10M6 10h8M8 8l-2 2 2 2M12 8l2 2-2 2",
  link: "M8.5 11.5l3-3M9 6l1.5-1.5a3.5 3.5 0 015 5L14 11M11 14l-1.5 1.5a3.5 3.5 0 01-5-5L6 9",
  back: "M12 4l-6 6 6 6",
  check: "M4 10.5l4 4 8-9",
  more: "M4 10h.6M9.7 10h.6M15.4 10h.6",
  close: "M5.5 5.5l9 9M14.5 5.5l-9 9",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function createIcon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const path = document.createElementNS(svg.namespaceURI, "path");
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon", `icon-${name}`);
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
