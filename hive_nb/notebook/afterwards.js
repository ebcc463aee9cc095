// Follows widget.js in one module. It runs with no view: it puts buttons on a finished run's static output, and
// gives a cell its output back in a page that was loaded in mid-run. It does nothing until the kernel has answered,
// so a model restored from a saved notebook stays silent.

const LABELS = { undo: "Undo", insert: "Insert code", afresh: "Ask afresh" };
const PATIENCE_MS = 2000;

function initialize({ model }) {
  // Only JupyterLab and Notebook 7 have this.
  const context = model.widget_manager?.context;
  const slots = new Map();
  let about = null;
  let offered = [];
  let waiting = null;

  function findCell() {
    const cells = Array.from(context?.model?.cells ?? []);
    const index = cells.findIndex((cell) => cell.id === about.turn?.split("#")[0]);
    return { index, cell: cells[index]?.outputs ? cells[index] : null };
  }

  const isLiveView = (output) => output.data?.["application/vnd.jupyter.widget-view+json"]?.model_id === about.view;
  const isEnding = (output) => output.data?.["text/html"]?.includes(about.run);
  const showsLiveView = () => findCell().cell?.outputs.toJSON().some(isLiveView);
  // A cell's output goes only to the page that ran it, unless the notebook is shared as it is edited.
  const client = context?.model.collaborative ? undefined : context?.sessionContext.session?.kernel?.clientId;
  const isCutOff = () => client !== undefined && client !== about.client;

  function restore(outputs) {
    const { cell } = findCell();
    if (!cell || !outputs.length || cell.outputs.toJSON().some(isEnding)) return;
    // Outputs that the notebook does not trust are dropped, never made trusted.
    const old = cell.trusted ? cell.outputs.toJSON() : [];
    const isFurtherRun = about.turn.includes("#");
    const all = old.some(isLiveView)
      ? old.flatMap((output) => (isLiveView(output) ? outputs : [output]))
      : [...(isFurtherRun ? old : []), ...outputs];
    cell.outputs.clear();
    cell.trusted = true;
    cell.outputs.fromJSON(all);
  }

  function decorate() {
    for (const slot of slots.keys()) if (!slot.isConnected) slots.delete(slot);
    for (const name of offered) {
      for (const slot of document.querySelectorAll(`.hive-run-${about.run} .hive-${name}`)) {
        if (slot.querySelector("button")) continue;
        slots.set(slot, [...slot.childNodes]);
        slot.replaceChildren(button(LABELS[name], () => press(name, slot)));
      }
    }
  }

  function say(slot, text) {
    const line = slot.parentElement;
    line.querySelector(".hive-said")?.remove();
    if (!text) return;
    line.appendChild(element("div", "hive-said", text)).setAttribute("role", "status");
  }

  function press(name, slot) {
    if (waiting) return;
    say(slot, "");
    waiting = { slot, timer: setTimeout(() => say(slot, "Waiting for the kernel…"), PATIENCE_MS) };
    model.send({ do: "press", button: name });
  }

  async function insert(source, slot) {
    const { index, cell } = findCell();
    if (cell && !context.model.readOnly) {
      context.model.sharedModel.insertCell(index + 1, { cell_type: "code", source, metadata: { trusted: true } });
      return say(slot, "The code is in a new cell below.");
    }
    try {
      await navigator.clipboard.writeText(source);
      say(slot, "No cell can be added from here, so the code is on the clipboard.");
    } catch {
      say(slot, element("pre", "", source));
    }
  }

  function rerun(slot) {
    say(slot, "Run this cell again, and it will ask the model afresh.");
    // A widget has no commands to call, so it uses the shortcut, and only if that would run this cell alone.
    const cell = slot.closest(".jp-Cell.jp-mod-active:not(.jp-mod-multiSelected)");
    const accel = /Mac/.test(navigator.platform) ? "metaKey" : "ctrlKey";
    cell?.focus();
    cell?.dispatchEvent(
      new KeyboardEvent("keydown", { key: "Enter", keyCode: 13, [accel]: true, bubbles: true, cancelable: true }),
    );
  }

  function markUndone(data) {
    offered = offered.filter((name) => name !== "undo");
    const outputs = isCutOff() && findCell().cell?.outputs;
    if (!outputs) return;
    const index = outputs.toJSON().findLastIndex(isEnding);
    if (index >= 0) outputs.get(index).setData({ data });
  }

  function pressed(reply) {
    if (reply.undone) markUndone(reply.undone);
    if (!waiting) return; // The press was another page's.
    const { slot, timer } = waiting;
    waiting = null;
    clearTimeout(timer);
    say(slot, reply.refusal);
    if (reply.undone) slot.replaceChildren("Undone.");
    if (reply.code) insert(reply.code, slot);
    if (reply.rerun) rerun(slot);
  }

  function receive(message) {
    if (message.kind === "pressed") pressed(message);
    if (message.kind === "running") {
      about = message;
      if (isCutOff() && !(showsLiveView() && findCell().cell.trusted)) restore(message.outputs);
    }
    if (message.kind === "ended") {
      about = message;
      offered = message.buttons;
      decorate();
      if (isCutOff()) restore(message.outputs);
      model.send({ do: "seen" });
    }
  }

  // Output is drawn late, and again on scrolling. widget.css gives each slot an animation that tells of it.
  const appeared = (event) => event.animationName === "hive-slot" && decorate();
  const statusChanged = (_, status) => ["restarting", "autorestarting", "dead"].includes(status) && retire();

  function retire() {
    offered = [];
    clearTimeout(waiting?.timer);
    for (const [slot, hint] of slots) {
      say(slot, "");
      if (slot.querySelector("button")) slot.replaceChildren(...hint);
    }
    slots.clear();
    document.removeEventListener("animationstart", appeared);
    context?.sessionContext.statusChanged.disconnect(statusChanged);
    context?.sessionContext.kernelChanged.disconnect(retire);
  }

  document.addEventListener("animationstart", appeared);
  context?.sessionContext.statusChanged.connect(statusChanged);
  context?.sessionContext.kernelChanged.connect(retire);
  model.on("comm:close", retire);
  model.on("msg:custom", receive);
  model.send({ do: "greet", client });
  return retire;
}

export default { initialize, render };
