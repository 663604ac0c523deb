const THUMB = "M7 11l4-8c2 0 3 1 2.5 3L13 9h5.5c1.5 0 2.2 1 2 2.3l-1.3 7C19 19.4 18.2 20 17 20H7zM3 11h4v9H3z";
const PATHS = {
  back: "M15 5l-7 7 7 7",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  document: "M6 3h8l5 5v13H6zM14 3v5h5M9.5 13h6M9.5 17h6",
  down: THUMB,
  edit: "M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4",
  filter: "M4 5h16l-6 8v6l-4-2v-4z",
  link: "M9.5 14.5l5-5M11 6l1.5-1.5a4.9 4.9 0 017 7L18 13M13 18l-1.5 1.5a4.9 4.9 0 01-7-7L6 11",
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  remove: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
  send: "M12 19V5M6 11l6-6 6 6",
  sliders: "M4 8h16M4 16h16M9 5v6M15 13v6",
  up: THUMB,
  warning: "M12 4l9 16H3zM12 10v4M12 17v.1",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
