// Draws the rows that cost_explorer.py sends. They only ever become text nodes, never HTML.

const SEARCH_PAUSE_MS = 250;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function button(label, onclick, disabled = false) {
  return element("button", { type: "button", onclick, disabled }, label);
}

function render({ model, el }) {
  const query = () => model.get("query");
  const ask = (changes) => {
    model.set("query", { ...query(), page: 0, ...changes });
    model.save_changes();
  };

  const menus = Object.entries(model.get("choices")).map(([name, values]) => {
    const options = values.map((value) => element("option", { value }, value));
    const menu = element("select", { ariaLabel: name }, element("option", { value: "" }, `Every ${name}`), ...options);
    menu.value = query()[name] ?? "";
    menu.onchange = () => ask({ [name]: menu.value });
    return menu;
  });
  const search = element("input", { type: "search", placeholder: "Search prompts", ariaLabel: "Search prompts" });
  search.value = query().search ?? "";
  let typing;
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => ask({ search: search.value }), SEARCH_PAUSE_MS);
  };

  function trail() {
    const { day, run, prompt } = query();
    const steps = [button("All days", () => ask({ day: null, run: null }), !day)];
    if (day) steps.push("›", button(day, () => ask({ run: null }), !run));
    if (run) steps.push("›", button(prompt, null, true));
    return element("nav", {}, ...steps);
  }

  function line(view, { key, cells, share }) {
    const open = () => ask(view.level === "day" ? { day: key } : { run: key, prompt: cells[0] });
    const bar = element("div", { className: "hive-share" });
    bar.style.width = `${share * 100}%`;
    const contents = cells.map((text, index) => (index === 0 && view.level !== "call" ? button(text, open) : text));
    return element("tr", {}, ...aligned("td", view, contents), element("td", { className: "hive-track" }, bar));
  }

  function aligned(tag, view, contents) {
    return contents.map((content, index) => element(tag, { className: index < view.labels ? "" : "hive-number" }, content));
  }

  function pager({ page, pages }) {
    const turn = (label, to) => button(label, () => ask({ page: to }), to < 0 || to >= pages);
    const controls = [turn("Previous", page - 1), `Page ${page + 1} of ${pages}`, turn("Next", page + 1)];
    return element("nav", {}, ...(pages > 1 ? controls : []));
  }

  const results = element("div", {});
  function draw() {
    const view = model.get("view");
    const head = element("thead", {}, element("tr", {}, ...aligned("th", view, [...view.headings, ""])));
    const body = element("tbody", {}, ...view.rows.map((row) => line(view, row)));
    const table = element("table", { hidden: !view.rows.length }, head, body);
    results.replaceChildren(trail(), element("p", { role: "status" }, view.summary), table, pager(view));
  }

  model.on("change:view", draw);
  draw();
  const filters = element("div", { className: "hive-filters" }, ...menus, search);
  el.append(element("div", { className: "hive-costs tex2jax_ignore mathjax_ignore" }, filters, results));
  return () => clearTimeout(typing);
}

export default { render };
