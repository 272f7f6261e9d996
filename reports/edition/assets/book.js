// The buttons for the theme and the code, and the edition's search for Bokeh.
const root = document.documentElement;
document.getElementById("theme").addEventListener("click", () => {
  root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
  choices.set("theme", root.dataset.theme);
});

const fold = document.getElementById("fold");
if (fold) {
  const show = (isShown) => {
    for (const cell of document.querySelectorAll("details.code.main")) cell.open = isShown;
    fold.textContent = isShown ? "Hide code" : "Show code";
  };
  fold.addEventListener("click", () => {
    const isShown = fold.textContent === "Show code";
    show(isShown);
    choices.set("code", isShown ? "shown" : "hidden");
  });
  if (choices.get("code") === "hidden") show(false);
}

const narrow = matchMedia("(max-width: 900px)");
const placeMenu = () => (document.querySelector(".menu").open = !narrow.matches);
narrow.addEventListener("change", placeMenu);
placeMenu();

const loadScript = (attributes) =>
  new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), attributes, { onload, onerror }));
  });

// From Bokeh's own host, checked by its hash; or else from a quick run beside the edition.
const published = JSON.parse(document.querySelector("meta[name=bokeh]")?.content ?? "[]");
if (published.length && document.querySelector("[data-root]")) {
  const loadAll = async (scripts) => { for (const script of scripts) await loadScript(script); };
  loadAll(published.map((script) => ({ crossOrigin: "anonymous", ...script })))
    .catch(() => loadAll(["bokeh", "bokeh-widgets"].map((name) => ({ src: `../quick/assets/${name}.min.js` }))))
    .catch(() => {}); // the still charts stay
}
