// Puts the nodes that widget.py draws in place, and reports clicks. All HTML arrives already made safe.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function button(label, onClick) {
  const made = element("button", "hive-button", label);
  made.type = "button";
  made.dataset.lmSuppressShortcuts = "true"; // Enter presses it, and is no notebook command.
  made.addEventListener("click", (event) => {
    event.preventDefault(); // Inside a summary, a click would also fold it.
    onClick(made);
  });
  return made;
}

function render({ model, el }) {
  const tree = element("div", "hive-tree");
  const questions = element("div", "");
  const footer = element("div", "hive-footer");
  const bar = element("div", "hive-bar", stopButton("Stop"), footer);
  const root = element("div", "hive-live jp-RenderedHTMLCommon tex2jax_ignore mathjax_ignore", tree, questions, bar);
  root.tabIndex = -1;
  el.append(root);

  const nodes = new Map();
  const workers = new Map();
  const cards = new Map();
  let expected = null;
  let now = 0;

  function stopButton(label, worker) {
    return button(label, (clicked) => {
      clicked.disabled = true;
      model.send({ do: "stop", worker });
    });
  }

  // Workers that start together share a box, which scrolls if they are many.
  function team() {
    const last = tree.lastElementChild;
    return last?.className === "hive-team" ? last : tree.appendChild(element("div", "hive-team"));
  }

  function create(node) {
    const made = { body: element("div", ""), label: element("span", ""), html: {} };
    made.root = made.body;
    if (node.summary !== null) {
      const contents = element("div", "hive-contents", made.body);
      const summary = element("summary", "", made.label);
      made.root = element("details", "", summary, contents);
      made.root.open = node.is_open;
      if (node.worker) {
        made.root.className = "hive-worker";
        made.stop = stopButton("■", node.worker);
        made.stop.title = made.stop.ariaLabel = `Stop ${node.worker}`;
        summary.append(made.stop);
        workers.set(node.worker, contents);
      }
    }
    (node.worker ? team() : (workers.get(node.inside) ?? tree)).append(made.root);
    nodes.set(node.key, made);
    return made;
  }

  function remove(key) {
    nodes.get(key)?.root.remove();
    nodes.delete(key);
  }

  function place(node) {
    if (node.gone) return remove(node.key);
    const made = nodes.get(node.key) ?? create(node);
    // Rewriting unchanged HTML would drop the user's selection and scroll position.
    if (made.html.body !== node.body) made.body.innerHTML = node.body;
    if (made.html.summary !== node.summary) made.label.innerHTML = node.summary ?? "";
    made.html = node;
    if (!node.running) made.stop?.remove();
  }

  function card({ id, html, buttons, typed }) {
    const text = element("div", "");
    text.innerHTML = html;
    const controls = element("fieldset", "hive-controls");
    const answer = (value) => {
      root.focus({ preventScroll: true }); // A disabled button would drop the focus out of the notebook.
      controls.disabled = true;
      model.send({ do: "answer", id, answer: value });
    };
    controls.append(...buttons.map(([label, value]) => button(label, () => answer(value))));
    if (!typed) controls.firstChild.classList.add("hive-primary");
    if (typed) {
      const input = element("input", "hive-input");
      input.setAttribute("aria-label", "Your answer");
      input.placeholder = "Your answer";
      input.addEventListener("keydown", (event) => {
        if (event.key === "Enter" && !event.isComposing) answer(input.value);
      });
      const send = button("Send", () => answer(input.value));
      controls.append(input, send);
    }
    const made = element("div", "hive-question", text, controls);
    made.setAttribute("role", "alertdialog");
    made.ariaLabel = typed ? "A question from Hive" : "Hive asks for approval";
    made.tabIndex = -1;
    controls.dataset.lmSuppressShortcuts = "true"; // Typing here is no notebook command.
    return made;
  }

  function showQuestions(open) {
    for (const [id, made] of cards) {
      if (!open.some((question) => question.id === id)) {
        made.remove();
        cards.delete(id);
      }
    }
    for (const question of open.filter(({ id }) => !cards.has(id))) {
      const made = questions.appendChild(card(question));
      cards.set(question.id, made);
      // Never the button, and never from an editor or another cell: a stray Enter must approve nothing.
      const focused = document.activeElement;
      if (focused === root || focused === el.closest(".jp-Cell")) made.focus();
    }
  }

  function receive(message) {
    if (message.kind !== "changes") return;
    if (!message.everything && message.number !== expected) {
      if (expected !== null) model.send({ do: "hello" });
      expected = null;
      return;
    }
    expected = message.number + 1;
    if (message.everything) {
      const present = new Set(message.nodes.map((node) => node.key));
      [...nodes.keys()].filter((key) => !present.has(key)).forEach(remove);
    }
    message.nodes.forEach(place);
    footer.innerHTML = message.footer;
    // Moving the timeline restyles every row, so it waits until that would show.
    if (workers.size && message.now > now * 1.03) {
      now = message.now;
      tree.style.setProperty("--hive-now", now);
    }
    if (message.questions) showQuestions(message.questions);
  }

  model.on("msg:custom", receive);
  model.send({ do: "hello" });
  return () => model.off("msg:custom", receive);
}
