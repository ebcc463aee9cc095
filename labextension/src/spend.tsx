import type { IStatusBar } from "@jupyterlab/statusbar";
import { ReactWidget, UseSignal } from "@jupyterlab/ui-components";
import * as React from "react";
import { hiveIcon } from "./icons";
import type { Model, Tab } from "./model";

type Props = { model: Model; open: (tab: Tab) => void };

/** Shown only for a notebook whose kernel has loaded Hive. */
export function spendItem({ model, open }: Props): IStatusBar.IItem {
  const item = ReactWidget.create(
    <UseSignal signal={model.changed}>{() => <Spend model={model} open={open} />}</UseSignal>,
  );
  item.addClass("jp-mod-highlighted");
  return { item, align: "left", rank: 10, isActive: () => !!model.link?.summary, activeStateChanged: model.changed };
}

function Spend({ model, open }: Props) {
  const summary = model.link?.summary;
  if (!summary) return null;
  const { spend, running, waiting } = summary;
  return (
    <button
      type="button"
      className="hivelab-spend"
      title="What Hive's cells and chat have spent since this kernel started"
      onClick={() => open(running ? "Runs" : "Cost")}
    >
      <hiveIcon.react tag="span" width="14px" height="14px" />
      {spend}
      {waiting ? " · waiting for you" : running ? ` · ${running} running` : ""}
    </button>
  );
}
