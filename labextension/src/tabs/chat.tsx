import * as React from "react";
import { isLive, RunCard } from "../card";
import type { Link } from "../link";
import { Button, Placeholder } from "../parts";

const NEAR_THE_END_PX = 40;

export function Chat({ link }: { link: Link }) {
  const cards = link.cards.filter((card) => card.origin === "chat");
  const [draft, setDraft] = React.useState(link.draft);
  const [isSending, setSending] = React.useState(false);
  const log = React.useRef<HTMLDivElement>(null);
  const isAtEnd = React.useRef(true);
  const isBusy = isSending || cards.some(isLive);

  React.useLayoutEffect(() => {
    if (isAtEnd.current) log.current?.scrollTo(0, log.current.scrollHeight);
  });

  function type(text: string): void {
    link.draft = text;
    setDraft(text);
  }

  async function send(): Promise<void> {
    if (isBusy || !draft.trim()) return;
    isAtEnd.current = true;
    setSending(true);
    // A prompt that is refused stays in the box, and so does whatever was typed meanwhile.
    if ((await link.act("chat", { prompt: draft })) && link.draft.startsWith(draft))
      type(link.draft.slice(draft.length));
    setSending(false);
  }

  return (
    <>
      <div
        ref={log}
        className="hivelab-scroll"
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          isAtEnd.current = scrollHeight - scrollTop - clientHeight < NEAR_THE_END_PX;
        }}
      >
        {cards.map((card) => (
          <RunCard key={card.id} link={link} card={card} />
        ))}
        {!cards.length && (
          <Placeholder title="Ask about your data">
            <p>
              Hive works on a private copy of this notebook's variables. Mention one as <code>@name</code>.
            </p>
          </Placeholder>
        )}
      </div>
      <div className="hivelab-composer">
        <textarea
          className="hivelab-input"
          rows={3}
          aria-label="Message to Hive"
          placeholder="Ask Hive. Shift+Enter adds a line."
          value={draft}
          onChange={(event) => type(event.target.value)}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            void send();
          }}
        />
        <div className="hivelab-row">
          <Button disabled={isBusy || !cards.length} onClick={() => link.act("open_chat", { name: null })}>
            New chat
          </Button>
          <span className="hivelab-grow" />
          <Button primary disabled={isBusy || !draft.trim()} onClick={send}>
            Send
          </Button>
        </div>
      </div>
    </>
  );
}
