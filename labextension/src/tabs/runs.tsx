import * as React from "react";
import { isLive, RunCard } from "../card";
import type { Link } from "../link";
import { Placeholder } from "../parts";

export function Runs({ link }: { link: Link }) {
  const latestFirst = [...link.cards].reverse();
  const groups = {
    Running: latestFirst.filter(isLive),
    "Finished cells": latestFirst.filter((card) => card.origin === "cell" && !isLive(card)),
  };
  const shown = Object.entries(groups).filter(([, cards]) => cards.length);
  return (
    <div className="hivelab-scroll">
      {shown.map(([title, cards]) => (
        <section key={title}>
          <h3 className="hivelab-heading">{title}</h3>
          {cards.map((card) => (
            <RunCard key={card.id} link={link} card={card} />
          ))}
        </section>
      ))}
      {!shown.length && (
        <Placeholder title="No runs yet">
          <p>
            Run a <code>%%hive</code> cell to follow it, answer it and stop it here.
          </p>
        </Placeholder>
      )}
    </div>
  );
}
