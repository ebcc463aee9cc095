// Small pieces that the tabs share.

import { Dialog, showDialog } from "@jupyterlab/apputils";
import type { LabIcon } from "@jupyterlab/ui-components";
import * as React from "react";
import type { Link } from "./link";
import type { Requests, Rows } from "./protocol";

type Result<Name extends keyof Requests> = Requests[Name][1];

/** Draws a request's result, and asks again when the arguments or the kernel's records change. */
export function Query<Name extends keyof Requests>(props: {
  link: Link;
  ask: Name;
  args: Requests[Name][0];
  children: (result: Result<Name>) => React.ReactNode;
}) {
  const { link, ask } = props;
  const [outcome, setOutcome] = React.useState<{ ask: Name; result?: Result<Name>; error?: string }>();
  const question = JSON.stringify([props.args, link.revision]);
  React.useEffect(() => {
    let isWanted = true;
    link.request(ask, JSON.parse(question)[0]).then(
      (result) => isWanted && setOutcome({ ask, result }),
      (error: Error) => isWanted && setOutcome({ ask, error: error.message }),
    );
    return () => {
      isWanted = false;
    };
  }, [link, ask, question]);
  if (outcome?.ask !== ask) return <p className="hivelab-note">Asking the kernel…</p>;
  if (outcome.result === undefined) return <p className="hivelab-problem">{outcome.error}</p>;
  return <>{props.children(outcome.result)}</>;
}

export function Button(props: { primary?: boolean } & React.ButtonHTMLAttributes<HTMLButtonElement>) {
  const { primary, ...rest } = props;
  return <button type="button" className={`hivelab-button${primary ? " hivelab-primary" : ""}`} {...rest} />;
}

export function IconButton({ icon, label, onClick }: { icon: LabIcon; label: string; onClick: () => void }) {
  return (
    <button type="button" className="hivelab-icon-button" title={label} aria-label={label} onClick={onClick}>
      <icon.react tag="span" width="16px" height="16px" />
    </button>
  );
}

export function Placeholder({ title, children }: { title: string; children: React.ReactNode }) {
  return (
    <div className="hivelab-placeholder">
      <h3>{title}</h3>
      {children}
    </div>
  );
}

export function LeftOut({ table, rest }: { table: Rows<unknown>; rest: string }) {
  if (table.total <= table.rows.length) return null;
  return (
    <p className="hivelab-note">
      The first {table.rows.length} of {table.total.toLocaleString()}. {rest}
    </p>
  );
}

export async function confirmDeletion(title: string, body: string): Promise<boolean> {
  const buttons = [Dialog.cancelButton(), Dialog.warnButton({ label: "Delete" })];
  return (await showDialog({ title, body, buttons, defaultButton: 0 })).button.accept;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}
