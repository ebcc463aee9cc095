// One notebook's line to the Hive in its kernel. It outlives restarts and changes of kernel.

import type { NotebookPanel } from "@jupyterlab/notebook";
import type { Kernel, KernelMessage } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";
import { type Card, type Incoming, type Order, type Requests, type Summary, TARGET } from "./protocol";

const PAGE = Math.random().toString(36).slice(2);
const MENTIONS_HIVE = /hive_nb|%hive/;
// A call made just before a Hive cell starts waits behind that cell. One made after it has started gets through.
const CALL_AGAIN_AFTER_MS = [300, 1500, 5000, 15000];

export class Link {
  state: "no-kernel" | "not-loaded" | "ready" = "no-kernel";
  summary: Summary | null = null;
  cards: Card[] = [];
  /** The latest thing that the user asked for and did not get. */
  problem = "";
  /** Goes up when what the kernel has stored may have changed. */
  revision = 0;
  /** What the user has typed in the chat and not sent. */
  draft = "";
  readonly changed = new Signal<this, void>(this);

  private comm: Kernel.IComm | null = null;
  private isWatched = false;
  private loadingCell = "";
  private lastId = 0;
  private readonly pending = new Map<number, { resolve(result: never): void; reject(error: Error): void }>();

  constructor(readonly notebook: NotebookPanel) {
    const session = notebook.sessionContext;
    session.kernelChanged.connect(this.onKernel, this);
    session.statusChanged.connect(this.onStatus, this);
    session.connectionStatusChanged.connect(this.onConnection, this);
    session.iopubMessage.connect(this.onMessage, this);
    // Otherwise the kernel would go on drawing runs for a page that is gone.
    const leave = () => {
      this.watch(false);
      this.hangUp();
    };
    window.addEventListener("pagehide", leave);
    notebook.disposed.connect(() => {
      window.removeEventListener("pagehide", leave);
      leave();
      Signal.clearData(this);
    });
    void notebook.context.ready.then(() => this.comm || this.onKernel());
  }

  request<Name extends keyof Requests>(ask: Name, args: Requests[Name][0]): Promise<Requests[Name][1]> {
    return new Promise((resolve, reject) => {
      if (!this.comm) throw new Error("This kernel has not loaded Hive. Run %load_ext hive_nb.");
      this.pending.set(++this.lastId, { resolve, reject });
      this.send({ id: this.lastId, ask, with: args });
    });
  }

  /** A request that changes something. Says whether it worked; if not, `problem` says why. */
  act<Name extends keyof Requests>(ask: Name, args: Requests[Name][0]): Promise<boolean> {
    return this.attempt(() => this.request(ask, args));
  }

  async attempt(action: () => Promise<unknown>): Promise<boolean> {
    try {
      await action();
      this.problem = "";
      return true;
    } catch (error) {
      this.problem = (error as Error).message;
      return false;
    } finally {
      this.refresh();
    }
  }

  order(order: Order): void {
    this.send(order);
  }

  refresh(): void {
    this.revision++;
    this.changed.emit();
  }

  report(problem: string): void {
    this.problem = problem;
    this.changed.emit();
  }

  /** The kernel draws runs only while they are watched. */
  watch(isWatched: boolean): void {
    if (isWatched === this.isWatched) return;
    this.isWatched = isWatched;
    if (this.comm) this.subscribe();
    else if (isWatched) void this.call();
  }

  /** Load Hive in the kernel, unless it is there. */
  async load(): Promise<void> {
    if (this.comm) return;
    if (!this.kernel) throw new Error("This notebook has no kernel. Start one, and try again.");
    const request = { code: "%load_ext hive_nb", silent: true, store_history: false, stop_on_error: false };
    const { content } = await this.kernel.requestExecute(request).done;
    if (content.status === "error") {
      throw new Error(`${content.ename}: ${content.evalue}. Hive needs a Python kernel that has hive-nb installed.`);
    }
    await this.call();
  }

  private get kernel(): Kernel.IKernelConnection | null {
    const kernel = this.notebook.sessionContext.session?.kernel;
    return kernel && !kernel.isDisposed && kernel.status !== "dead" && kernel.handleComms ? kernel : null;
  }

  private send(message: Parameters<Kernel.IComm["send"]>[0]): void {
    // The kernel may take it with no change of status, which is what its future would wait for.
    if (this.kernel && this.comm && !this.comm.isDisposed) this.comm.send(message).dispose();
  }

  private onKernel(): void {
    this.hangUp();
    this.onConnection();
  }

  private onStatus(_: unknown, status: Kernel.Status): void {
    if (["restarting", "autorestarting", "dead"].includes(status)) {
      this.comm = null;
      this.hangUp();
    }
  }

  private onConnection(): void {
    if (this.kernel?.connectionStatus !== "connected") return;
    // A kernel with no Hive logs each call, so other notebooks are left alone.
    const cells = [...(this.notebook.model?.cells ?? [])];
    if (this.comm) this.subscribe();
    else if (this.isWatched || cells.some((cell) => MENTIONS_HIVE.test(cell.sharedModel.getSource()))) void this.call();
  }

  private onMessage(_: unknown, { header, parent_header, content }: KernelMessage.IMessage): void {
    if (this.comm) return;
    const cell = "msg_id" in parent_header ? parent_header.msg_id : null;
    const code = header.msg_type === "execute_input" && "code" in content ? String(content.code) : "";
    if (MENTIONS_HIVE.test(code)) {
      this.loadingCell = cell ?? "";
      for (const delay of code.includes("%hive") ? CALL_AGAIN_AFTER_MS : []) {
        setTimeout(() => this.loadingCell === cell && this.call(), delay);
      }
    } else if (cell === this.loadingCell && "execution_state" in content && content.execution_state === "idle") {
      this.loadingCell = "";
      void this.call();
    }
  }

  /** Open a comm. A kernel that has not loaded Hive closes it. */
  private call(): Promise<void> {
    const kernel = this.kernel;
    if (this.comm || !kernel || this.notebook.isDisposed) return Promise.resolve();
    return new Promise((settle) => {
      const comm = kernel.createComm(TARGET);
      comm.onClose = () => {
        if (comm === this.comm) this.comm = null;
        if (!this.comm) this.hangUp();
        settle();
      };
      comm.onMsg = ({ content }) => {
        const message = content.data as Incoming;
        if (comm === this.comm) this.hear(message);
        else if ("version" in message) this.adopt(comm);
        if ("version" in message) settle();
      };
      comm.open({ do: "hello" });
    });
  }

  private adopt(comm: Kernel.IComm): void {
    if (this.comm || this.notebook.isDisposed) {
      comm.close();
      return;
    }
    this.comm = comm;
    this.problem = "";
    this.subscribe();
    this.become("ready");
  }

  private subscribe(): void {
    this.order({ do: "watch", page: `${PAGE} ${this.notebook.id}`, visible: this.isWatched });
  }

  private hear(message: Incoming): void {
    if ("id" in message) {
      const waiting = this.pending.get(message.id);
      this.pending.delete(message.id);
      if (message.error === undefined) waiting?.resolve(message.result as never);
      else waiting?.reject(new Error(message.error));
    } else if ("summary" in message) {
      const known = new Map(this.cards.map((card) => [card.id, card]));
      this.cards = message.order
        .map((id) => (message.cards[id] ? { ...known.get(id), ...message.cards[id] } : known.get(id)))
        .filter((card): card is Card => card?.id !== undefined);
      if (this.summary && message.summary.finished !== this.summary.finished) this.revision++;
      this.summary = message.summary;
      this.changed.emit();
    }
  }

  private hangUp(): void {
    const comm = this.comm;
    this.comm = this.summary = null;
    this.cards = [];
    if (comm && !comm.isDisposed && this.kernel?.hasComm(comm.commId)) comm.close();
    for (const { reject } of this.pending.values()) reject(new Error("The kernel stopped before it answered."));
    this.pending.clear();
    this.become(this.kernel ? "not-loaded" : "no-kernel");
  }

  private become(state: Link["state"]): void {
    this.state = state;
    this.changed.emit();
  }
}
