import { addIcon, deleteIcon, editIcon, HTMLSelect } from "@jupyterlab/ui-components";
import * as React from "react";
import type { Link } from "../link";
import { Button, confirmDeletion, IconButton, LeftOut, Placeholder, Query } from "../parts";
import type { Memory, Wording } from "../protocol";
import { Graph } from "./graph";

const TYPING_PAUSE_MS = 200;
const BLANK = { text: "", type: "fact", importance: 5 };

export function Memories({ link }: { link: Link }) {
  const [typed, setTyped] = React.useState("");
  const [search, setSearch] = React.useState("");
  const [view, setView] = React.useState<"list" | "adding" | "graph">("list");

  React.useEffect(() => {
    const timer = setTimeout(() => setSearch(typed), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  return (
    <>
      <div className="hivelab-toolbar">
        <input
          className="hivelab-input hivelab-grow"
          type="search"
          aria-label="Search memories"
          placeholder="Search memories"
          value={typed}
          onChange={(event) => {
            setTyped(event.target.value);
            setView("list");
          }}
        />
        <Button
          aria-pressed={view === "graph"}
          onClick={() => {
            setTyped("");
            setView(view === "graph" ? "list" : "graph");
          }}
        >
          Graph
        </Button>
        <IconButton icon={addIcon} label="Add a memory" onClick={() => setView("adding")} />
      </div>
      <div className="hivelab-scroll">
        {view === "graph" ? (
          <Graph link={link} />
        ) : (
          <Query link={link} ask="memories" args={{ search }}>
            {(table) => (
              <>
                {view === "adding" && (
                  <Editor
                    start={BLANK}
                    types={table.types}
                    save={(wording) => link.act("add_memory", wording)}
                    close={() => setView("list")}
                  />
                )}
                {table.rows.map((memory) => (
                  <Entry key={memory.id} link={link} memory={memory} types={table.types} />
                ))}
                <LeftOut table={table} rest="Search to find the others." />
                {!table.total && view === "list" && (
                  <Placeholder title={search ? "No match" : "No memories yet"}>
                    <p>{search ? "Try other words." : "Tell Hive to remember something, or add it here."}</p>
                  </Placeholder>
                )}
              </>
            )}
          </Query>
        )}
      </div>
    </>
  );
}

function Entry({ link, memory, types }: { link: Link; memory: Memory; types: string[] }) {
  const [isEditing, setEditing] = React.useState(false);
  const { id, text, type, importance, scope, tags } = memory;

  async function remove(): Promise<void> {
    const warning = `"${text.slice(0, 200)}" will be removed from the disk. If it replaced another, that one comes back.`;
    if (await confirmDeletion("Delete this memory?", warning)) await link.act("delete_memory", { id });
  }

  if (isEditing) {
    const save = (wording: Wording) => link.act("edit_memory", { id, ...wording });
    return <Editor start={{ text, type, importance }} types={types} save={save} close={() => setEditing(false)} />;
  }
  return (
    <div className="hivelab-item hivelab-memory">
      <div className="hivelab-text">{text}</div>
      <div className="hivelab-row">
        <span className="hivelab-chip">{type}</span>
        <span className="hivelab-grow hivelab-muted hivelab-clipped">
          {[`importance ${importance}`, scope === "global" && scope, tags].filter(Boolean).join(" · ")}
        </span>
        <IconButton icon={editIcon} label="Edit" onClick={() => setEditing(true)} />
        <IconButton icon={deleteIcon} label="Delete" onClick={remove} />
      </div>
    </div>
  );
}

function Editor(props: { start: Wording; types: string[]; save(wording: Wording): Promise<boolean>; close(): void }) {
  const [wording, setWording] = React.useState(props.start);
  const focus = React.useCallback((box: HTMLElement | null) => box?.focus(), []);
  return (
    <form
      className="hivelab-item hivelab-editor"
      onSubmit={async (event) => {
        event.preventDefault();
        if (await props.save(wording)) props.close();
      }}
    >
      <textarea
        ref={focus}
        className="hivelab-input"
        rows={3}
        required
        aria-label="Memory"
        value={wording.text}
        onChange={(event) => setWording({ ...wording, text: event.target.value })}
      />
      <div className="hivelab-row">
        <HTMLSelect
          aria-label="Type"
          options={props.types}
          value={wording.type}
          onChange={(event) => setWording({ ...wording, type: event.target.value })}
        />
        <HTMLSelect
          aria-label="Importance"
          options={Array.from({ length: 10 }, (_, index) => ({
            value: `${index + 1}`,
            label: `importance ${index + 1}`,
          }))}
          value={wording.importance}
          onChange={(event) => setWording({ ...wording, importance: Number(event.target.value) })}
        />
      </div>
      <div className="hivelab-actions">
        <Button primary type="submit">
          Save
        </Button>
        <Button onClick={props.close}>Cancel</Button>
      </div>
    </form>
  );
}
