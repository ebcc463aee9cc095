// What the page and hive_nb/notebook/panel say to each other. A field ending in `html` was made safe by the kernel, and is
// sanitized again here. Every other string is plain text.

export const TARGET = "hive_nb.panel";

export type Question = { id: number; html: string; buttons: [label: string, answer: string][]; typed: boolean };
export type Fix = { cell: string; before: string; after: string; html: string };

export type Card = {
  id: string;
  origin?: "chat" | "cell";
  prompt: string;
  status: "running" | "stopping" | "done" | "failed" | "stopped" | "capped";
  html: string;
  footer_html?: string;
  error?: string | null;
  /** The cell that the prompt is about. */
  quoted?: string;
  /** The ids of those still running. */
  workers?: string[];
  questions?: Question[];
  /** Recreates the variables that the run kept. */
  code?: string;
  fix?: Fix;
  verdict?: "accepted" | "rejected";
};

export type Summary = { spend: string; running: number; waiting: number; finished: number };

export type Session = {
  id: string;
  name: string | null;
  current: boolean;
  first_prompt: string | null;
  runs: number;
  cost: string;
  last_used_at: string;
};

export type Wording = { text: string; type: string; importance: number };
export type Memory = Wording & { id: string; scope: "project" | "global"; tags: string; replaced_by?: string };
export type Edge = { source: string; type: string; target: string };
export type Bar = { label: string; cost: number; amount: string; calls: number; tokens: number };

export type Setup = {
  checks: { check: string; ok: boolean; detail: string }[];
  addons: { id: string; status: "ok" | "degraded" | "down"; details: string }[];
  providers: { id: string; name: string; ready: boolean; key_variable: string; strong: string | null }[];
};

/** The first rows of a table. */
export type Rows<Row> = { rows: Row[]; total: number };

type None = Record<string, never>;

/** Each request's arguments and result. */
export type Requests = {
  chat: [{ prompt: string }, null];
  explain: [{ source: string }, null];
  fix: [{ source: string; traceback: string; cell_id: string }, null];
  settle_fix: [{ run: string; verdict: "accepted" | "rejected" }, null];
  open_chat: [{ name: string | null }, null];
  sessions: [None, Rows<Session>];
  turns: [{ session: string }, Card[]];
  new_session: [None, null];
  resume_session: [{ session: string }, null];
  fork_session: [{ session: string }, null];
  delete_session: [{ session: string }, null];
  memories: [{ search: string }, Rows<Memory> & { types: string[] }];
  add_memory: [Wording, null];
  edit_memory: [Wording & { id: string }, null];
  delete_memory: [{ id: string }, null];
  memory_graph: [None, Rows<Memory> & { edges: Edge[] }];
  costs: [{ by: string; since: string | null }, Rows<Bar> & { summary: string[] }];
  setup: [None, Setup];
};

/** These get no reply. */
export type Order =
  | { do: "watch"; page: string; visible: boolean }
  | { do: "stop"; run: string; worker?: string }
  | { do: "answer"; run: string; question: number; answer: string };

export type Incoming =
  | { version: string }
  | { id: number; result?: unknown; error?: string }
  /** `cards` holds only the fields that have changed. */
  | { summary: Summary; order: string[]; cards: Record<string, Partial<Card>> };
