// Linked memories as an arc diagram, which stays readable in a narrow panel: one row a memory, one arc a link.

import * as React from "react";
import type { Link } from "../link";
import { LeftOut, Placeholder, Query } from "../parts";
import type { Edge, Memory } from "../protocol";

const ROW = 56;
const GUTTER = 56;
const DOT = GUTTER - 8;

export function Graph({ link }: { link: Link }) {
  return (
    <Query link={link} ask="memory_graph" args={{}}>
      {(graph) =>
        graph.total ? (
          <>
            <Diagram memories={graph.rows} edges={graph.edges} />
            <LeftOut table={graph} rest="%hive_memory graph ID shows one memory's neighbours." />
          </>
        ) : (
          <Placeholder title="No links yet">
            <p>
              Editing a memory links it to its old wording, and <code>%hive_memory link</code> adds other links.
            </p>
          </Placeholder>
        )
      }
    </Query>
  );
}

function Diagram({ memories, edges }: { memories: Memory[]; edges: Edge[] }) {
  const rows = new Map(memories.map(({ id }, index) => [id, index]));
  const middle = (id: string) => ((rows.get(id) ?? 0) + 0.5) * ROW;

  function arc({ source, target }: Edge): string {
    const [from, to] = [middle(source), middle(target)];
    const bulge = DOT - Math.min(GUTTER, 16 + Math.abs(to - from) / 4);
    return `M${DOT} ${from}C${bulge} ${from} ${bulge} ${to} ${DOT - 6} ${to}`;
  }

  return (
    <div className="hivelab-graph">
      <svg width={GUTTER} height={memories.length * ROW} role="img" aria-label="Links between memories">
        <marker id="hivelab-arrow" viewBox="0 0 6 6" refX="5" refY="3" markerWidth="5" markerHeight="5" orient="auto">
          <polygon points="0,0 6,3 0,6" />
        </marker>
        {edges.map((edge) => (
          <path key={Object.values(edge).join()} d={arc(edge)} data-type={edge.type} markerEnd="url(#hivelab-arrow)" />
        ))}
        {memories.map(({ id, replaced_by }) => (
          <circle key={id} cx={DOT} cy={middle(id)} r="4" data-replaced={!!replaced_by} />
        ))}
      </svg>
      <div className="hivelab-grow">
        {memories.map(({ id, text, type, replaced_by }, index) => {
          const own = edges.filter(({ source }) => source === id);
          const links = own.map((edge) => `${edge.type} ${(rows.get(edge.target) ?? 0) + 1}`);
          return (
            <div key={id} className="hivelab-node" style={{ height: ROW }} title={text} data-replaced={!!replaced_by}>
              <div className="hivelab-clipped">{text}</div>
              <div className="hivelab-muted hivelab-clipped">{[index + 1, type, ...links].join(" · ")}</div>
            </div>
          );
        })}
      </div>
    </div>
  );
}
