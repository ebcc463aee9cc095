// What the panel and the status bar show: the active notebook's link, and the chosen tab.

import type { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import { Signal } from "@lumino/signaling";
import { Link } from "./link";

export const TABS = ["Chat", "Runs", "Sessions", "Memory", "Cost", "Setup"] as const;
export type Tab = (typeof TABS)[number];

export class Model {
  link: Link | null = null;
  tab: Tab = "Chat";
  readonly changed = new Signal<this, void>(this);
  private isVisible = false;
  private readonly links = new WeakMap<NotebookPanel, Link>();

  constructor(notebooks: INotebookTracker) {
    notebooks.currentChanged.connect((_, notebook) => this.follow(notebook));
    this.follow(notebooks.currentWidget);
  }

  show(tab: Tab): void {
    this.tab = tab;
    this.link?.report("");
    this.changed.emit();
  }

  setVisible(isVisible: boolean): void {
    this.isVisible = isVisible;
    this.link?.watch(isVisible);
  }

  private follow(notebook: NotebookPanel | null): void {
    this.link?.watch(false);
    this.link = notebook && (this.links.get(notebook) ?? this.connect(notebook));
    this.link?.watch(this.isVisible);
    this.changed.emit();
  }

  private connect(notebook: NotebookPanel): Link {
    const link = new Link(notebook);
    link.changed.connect(() => link === this.link && this.changed.emit());
    this.links.set(notebook, link);
    return link;
  }
}
