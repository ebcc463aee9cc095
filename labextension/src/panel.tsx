import type { IRenderMime } from "@jupyterlab/rendermime";
import { closeIcon, ReactWidget, refreshIcon, UseSignal } from "@jupyterlab/ui-components";
import * as React from "react";
import { Sanitizer } from "./html";
import { hiveIcon } from "./icons";
import type { Link } from "./link";
import { type Model, TABS } from "./model";
import { Button, IconButton, Placeholder } from "./parts";
import { Chat } from "./tabs/chat";
import { Cost } from "./tabs/cost";
import { Memories } from "./tabs/memory";
import { Runs } from "./tabs/runs";
import { Sessions } from "./tabs/sessions";
import { Setup } from "./tabs/setup";

const PAGES = { Chat, Runs, Sessions, Memory: Memories, Cost, Setup };

export class SidePanel extends ReactWidget {
  constructor(
    private readonly model: Model,
    private readonly sanitizer: IRenderMime.ISanitizer,
  ) {
    super();
    this.id = "hive-panel";
    this.addClass("hivelab-panel");
    this.title.icon = hiveIcon;
    this.title.caption = "Hive";
    this.node.setAttribute("role", "region");
    this.node.setAttribute("aria-label", "Hive");
  }

  protected onAfterShow(): void {
    this.model.setVisible(true);
    this.update();
  }

  protected onAfterHide(): void {
    this.model.setVisible(false);
    this.update();
  }

  protected render() {
    return (
      <Sanitizer.Provider value={this.sanitizer}>
        <UseSignal signal={this.model.changed}>{() => this.isVisible && <Contents model={this.model} />}</UseSignal>
      </Sanitizer.Provider>
    );
  }
}

function Contents({ model }: { model: Model }) {
  const { link, tab } = model;
  const Page = PAGES[tab];
  return (
    <>
      <header className="hivelab-header">
        <h2>Hive</h2>
        <span className="hivelab-grow hivelab-muted hivelab-clipped">{link?.notebook.title.label}</span>
        {link?.state === "ready" && <IconButton icon={refreshIcon} label="Refresh" onClick={() => link.refresh()} />}
      </header>
      {link?.state === "ready" && <Tabs model={model} />}
      {link?.problem && (
        <div className="hivelab-problem hivelab-row" role="alert">
          <span className="hivelab-grow">{link.problem}</span>
          <IconButton icon={closeIcon} label="Dismiss" onClick={() => link.report("")} />
        </div>
      )}
      {link?.state === "ready" ? (
        <div className="hivelab-page" role="tabpanel" aria-label={tab}>
          <Page key={link.notebook.id} link={link} model={model} />
        </div>
      ) : (
        <NotReady link={link} />
      )}
    </>
  );
}

function Tabs({ model }: { model: Model }) {
  const summary = model.link?.summary;

  function move(event: React.KeyboardEvent<HTMLElement>): void {
    const step = { ArrowLeft: TABS.length - 1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const index = (TABS.indexOf(model.tab) + step) % TABS.length;
    model.show(TABS[index]);
    (event.currentTarget.children[index] as HTMLElement).focus();
  }

  return (
    <div className="hivelab-tabs" role="tablist" onKeyDown={move}>
      {TABS.map((tab) => (
        <button
          key={tab}
          type="button"
          role="tab"
          aria-selected={tab === model.tab}
          tabIndex={tab === model.tab ? 0 : -1}
          onClick={() => model.show(tab)}
        >
          {tab}
          {tab === "Runs" && !!summary?.running && (
            <span className="hivelab-dot" data-state={summary.waiting ? "degraded" : "running"} />
          )}
        </button>
      ))}
    </div>
  );
}

function NotReady({ link }: { link: Link | null }) {
  if (!link) {
    return (
      <Placeholder title="No notebook">
        <p>Open a notebook to work with its Hive.</p>
      </Placeholder>
    );
  }
  if (link.state === "no-kernel") {
    return (
      <Placeholder title="No kernel">
        <p>Start a Python kernel for this notebook.</p>
      </Placeholder>
    );
  }
  return (
    <Placeholder title="Hive is not loaded">
      <p>
        Run <code>%load_ext hive_nb</code> in a cell, or load it into this kernel now.
      </p>
      <Button primary onClick={() => link.attempt(() => link.load())}>
        Load Hive
      </Button>
    </Placeholder>
  );
}
