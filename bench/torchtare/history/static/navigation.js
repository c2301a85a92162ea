// Shows the view that the address names. All state is in the address, so links, reloading and Back work.
"use strict";

const VIEWS = new Map(Object.entries({ overview, changes, compare, row: rowPage, commit: commitPage }));
const opened = loadData("index").then((index) => new Site(index));
let latestRequest = 0;
let shownPage;

/** A choice within one page leaves the reader where they are. */
function pageOf({ view = "overview", row, commit }) {
  return JSON.stringify([view, row, commit]);
}

function menu(site, view) {
  const own = (name, title) => element("a", { href: address({ view: name }), "aria-current": name === view && "page" }, title);
  return [
    element("b", {}, site.projectUrl ? element("a", { href: site.projectUrl }, site.project) : site.project),
    own("overview", "Overview"),
    own("changes", "Changes"),
    own("compare", "Compare"),
    site.hasRun && element("a", { href: "run.html" }, "Latest run"),
    element("a", { href: "asv.html" }, "asv's pages"),
  ].filter(Boolean);
}

async function contentOf(parameters) {
  try {
    const site = await opened;
    const view = VIEWS.has(parameters.view) ? parameters.view : "overview";
    document.querySelector("nav").replaceChildren(...menu(site, view));
    if (parameters.machine && !site.machines.includes(parameters.machine)) {
      throw new NotFound(`This history has no machine “${parameters.machine}”.`);
    }
    const [title, content] = await VIEWS.get(view)(site, parameters);
    return [`${title} · ${site.project}`, content];
  } catch (error) {
    if (!(error instanceof NotFound)) console.error(error);
    const message = error instanceof NotFound ? error.message : `This page cannot be shown: ${error.message}.`;
    return ["Not found", [element("h1", {}, message), link({ view: "overview", machine: "" }, "Go to the overview")]];
  }
}

async function show(event) {
  const request = ++latestRequest;
  const main = document.querySelector("main");
  main.setAttribute("aria-busy", "true");
  const [parameters, scrolled] = [currentAddress(), scrollY];
  const [title, content] = await contentOf(parameters);
  if (request !== latestRequest) return;
  for (const each of main.querySelectorAll(".graph")) Plotly.purge(each);
  document.title = title;
  main.replaceChildren(element("div", {}, content));
  if (event) main.focus({ preventScroll: true });
  scrollTo(0, history.state?.scrolled ?? (pageOf(parameters) === shownPage ? scrolled : 0));
  shownPage = pageOf(parameters);
  await Promise.all([...main.querySelectorAll(".graph")].map((each) => each.draw()));
  main.setAttribute("aria-busy", "false");
}

// The browser cannot restore the place on a page that is drawn after it has gone back.
history.scrollRestoration = "manual";
addEventListener("click", () => history.replaceState({ scrolled: scrollY }, ""), { capture: true });
addEventListener("hashchange", show);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => show());
show();
