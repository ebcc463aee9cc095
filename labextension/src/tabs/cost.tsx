import { HTMLSelect } from "@jupyterlab/ui-components";
import * as React from "react";
import type { Link } from "../link";
import { counted, LeftOut, Query } from "../parts";
import type { Bar } from "../protocol";

const GROUPINGS = ["model", "role", "day", "session", "cell", "project"].map((by) => ({
  value: by,
  label: `By ${by}`,
}));
const PERIODS = [
  { value: "today", label: "Today" },
  { value: "7d", label: "Last 7 days" },
  { value: "30d", label: "Last 30 days" },
  { value: "all", label: "All time" },
];

export function Cost({ link }: { link: Link }) {
  const [by, setBy] = React.useState("model");
  const [period, setPeriod] = React.useState("30d");
  return (
    <>
      <div className="hivelab-toolbar">
        <HTMLSelect aria-label="Group by" options={GROUPINGS} value={by} onChange={(e) => setBy(e.target.value)} />
        <HTMLSelect aria-label="Period" options={PERIODS} value={period} onChange={(e) => setPeriod(e.target.value)} />
      </div>
      <div className="hivelab-scroll">
        <Query link={link} ask="costs" args={{ by, since: period === "all" ? null : period }}>
          {(table) => (
            <>
              <div className="hivelab-total">
                <h3>{table.summary[0]}</h3>
                <div className="hivelab-muted">In all projects. {table.summary.slice(1).join(" ")}</div>
              </div>
              <Chart bars={table.rows} />
              <LeftOut table={table} rest="%hive_cost has them all." />
            </>
          )}
        </Query>
      </div>
    </>
  );
}

function Chart({ bars }: { bars: Bar[] }) {
  const dearest = Math.max(...bars.map((bar) => bar.cost)) || 1;
  return bars.map((bar, index) => (
    <div key={index} className="hivelab-cost">
      <div className="hivelab-row">
        <span className="hivelab-grow hivelab-clipped" title={bar.label}>
          {bar.label}
        </span>
        <span>{bar.amount}</span>
      </div>
      <div className="hivelab-track">
        <div style={{ width: `${(100 * bar.cost) / dearest}%` }} />
      </div>
      <div className="hivelab-muted">
        {counted(bar.calls, "call")} · {counted(bar.tokens, "token")}
      </div>
    </div>
  ));
}
