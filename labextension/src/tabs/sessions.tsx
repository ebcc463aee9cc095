import { caretDownIcon, caretRightIcon } from "@jupyterlab/ui-components";
import * as React from "react";
import { RunCard } from "../card";
import type { Link } from "../link";
import type { Model } from "../model";
import { Button, confirmDeletion, counted, LeftOut, Placeholder, Query } from "../parts";
import type { Session } from "../protocol";

export function Sessions({ link, model }: { link: Link; model: Model }) {
  return (
    <>
      <div className="hivelab-toolbar">
        <span className="hivelab-grow hivelab-muted">This project's conversations</span>
        <Button title="Cells start an empty conversation" onClick={() => link.act("new_session", {})}>
          New session
        </Button>
      </div>
      <div className="hivelab-scroll">
        <Query link={link} ask="sessions" args={{}}>
          {(table) => (
            <>
              {table.rows.map((session) => (
                <Entry key={session.id} link={link} model={model} session={session} />
              ))}
              <LeftOut table={table} rest="%hive_session list has them all." />
              {!table.total && (
                <Placeholder title="No sessions yet">
                  <p>A Hive cell or a chat starts one.</p>
                </Placeholder>
              )}
            </>
          )}
        </Query>
      </div>
    </>
  );
}

function Entry({ link, model, session }: { link: Link; model: Model; session: Session }) {
  const [isOpen, setOpen] = React.useState(false);
  const { name } = session;
  const title = session.first_prompt?.split("\n")[0] || name || "Empty session";
  const when = new Date(session.last_used_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const args = { session: session.id };
  const caret = isOpen ? caretDownIcon : caretRightIcon;

  async function remove(): Promise<void> {
    const warning = `"${title}" and its recordings will be removed from the disk. What it spent still counts.`;
    if (await confirmDeletion("Delete this session?", warning)) await link.act("delete_session", args);
  }

  async function chat(): Promise<void> {
    if (await link.act("open_chat", { name })) model.show("Chat");
  }

  return (
    <div className="hivelab-session">
      <button
        type="button"
        className="hivelab-item hivelab-row"
        aria-expanded={isOpen}
        onClick={() => setOpen(!isOpen)}
      >
        <caret.react tag="span" width="16px" height="16px" />
        <span className="hivelab-grow">
          <span className="hivelab-row">
            <span className="hivelab-grow hivelab-clipped">{title}</span>
            {session.current && <span className="hivelab-chip">in cells</span>}
          </span>
          <span className="hivelab-muted">
            {[name ?? when, counted(session.runs, "run"), session.cost].join(" · ")}
          </span>
        </span>
      </button>
      {isOpen && (
        <div className="hivelab-opened">
          <div className="hivelab-actions">
            {!session.current && <Button onClick={() => link.act("resume_session", args)}>Resume in cells</Button>}
            {name && !session.current && <Button onClick={chat}>Continue in chat</Button>}
            <Button onClick={() => link.act("fork_session", args)}>Fork in cells</Button>
            <Button onClick={remove}>Delete</Button>
          </div>
          <Query link={link} ask="turns" args={args}>
            {(turns) => turns.map((turn) => <RunCard key={turn.id} link={link} card={turn} />)}
          </Query>
        </div>
      )}
    </div>
  );
}
