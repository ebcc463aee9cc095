// One run: its prompt, the kernel's drawing of it, and whatever the user can do about it.

import * as React from "react";
import { applyFix, insertCode } from "./cells";
import { Html } from "./html";
import type { Link } from "./link";
import { Button } from "./parts";
import type { Card, Fix, Question } from "./protocol";

const MOST_WORKER_BUTTONS = 8;

export const isLive = (card: Card) => card.status === "running" || card.status === "stopping";

export const RunCard = React.memo(({ link, card }: { link: Link; card: Card }) => {
  const stop = (worker?: string) => link.order({ do: "stop", run: card.id, worker });
  const { code, fix, workers = [] } = card;
  return (
    <article className="hivelab-card" data-status={card.status}>
      <div className="hivelab-prompt" hidden={!card.prompt}>
        {card.prompt}
        {card.quoted && <pre>{card.quoted}</pre>}
      </div>
      <Html html={card.html} />
      {card.footer_html && <Html html={card.footer_html} />}
      {card.error && <p className="hivelab-error">{card.error}</p>}
      {card.questions?.map((question) => (
        <Asking key={question.id} link={link} run={card.id} question={question} />
      ))}
      {fix && <Offer link={link} card={card} fix={fix} />}
      <div className="hivelab-actions">
        {isLive(card) && (
          <Button disabled={card.status === "stopping"} onClick={() => stop()}>
            Stop
          </Button>
        )}
        {(workers.length > MOST_WORKER_BUTTONS ? [] : workers).map((worker) => (
          <Button key={worker} onClick={() => stop(worker)}>
            Stop {worker}
          </Button>
        ))}
        {code && <Button onClick={() => insertCode(link.notebook, code)}>Insert code</Button>}
      </div>
    </article>
  );
});

function Asking({ link, run, question }: { link: Link; run: string; question: Question }) {
  const [typed, setTyped] = React.useState("");
  const answer = (answer: string) => link.order({ do: "answer", run, question: question.id, answer });
  return (
    <form
      className="hivelab-asking"
      aria-label="Hive is waiting for you"
      onSubmit={(event) => {
        event.preventDefault();
        answer(typed);
      }}
    >
      <Html html={question.html} />
      <div className="hivelab-actions">
        {question.buttons.map(([label, value]) => (
          <Button key={value} primary={!question.typed && value === "yes"} onClick={() => answer(value)}>
            {label}
          </Button>
        ))}
      </div>
      {question.typed && (
        <div className="hivelab-actions">
          <input
            className="hivelab-input hivelab-grow"
            aria-label="Your answer"
            placeholder="Your answer"
            value={typed}
            onChange={(event) => setTyped(event.target.value)}
          />
          <Button type="submit">Answer</Button>
        </div>
      )}
    </form>
  );
}

function Offer({ link, card, fix }: { link: Link; card: Card; fix: Fix }) {
  const settle = (verdict: "accepted" | "rejected") =>
    link.attempt(async () => {
      if (verdict === "accepted") applyFix(link.notebook, fix);
      await link.request("settle_fix", { run: card.id, verdict });
    });
  return (
    <div className="hivelab-offer">
      <b>Proposed change</b>
      <Html html={fix.html} />
      {card.verdict ? (
        <span className="hivelab-muted">
          {card.verdict === "accepted" ? "Accepted. Run the cell to try it." : "Rejected."}
        </span>
      ) : (
        <div className="hivelab-actions">
          <Button primary onClick={() => settle("accepted")}>
            Accept
          </Button>
          <Button onClick={() => settle("rejected")}>Reject</Button>
        </div>
      )}
    </div>
  );
}
