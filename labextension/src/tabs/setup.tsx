import * as React from "react";
import type { Link } from "../link";
import { Query } from "../parts";

export function Setup({ link }: { link: Link }) {
  return (
    <div className="hivelab-scroll">
      <Query link={link} ask="setup" args={{}}>
        {({ checks, addons, providers }) => (
          <>
            <Group title="This kernel">
              {checks.map(({ check, ok, detail }) => (
                <Health key={check} name={check} state={ok ? "ok" : "down"} detail={detail} />
              ))}
            </Group>
            <Group title="Addons">
              {addons.map(({ id, status, details }) => (
                <Health key={id} name={id} state={status} detail={details} />
              ))}
            </Group>
            <Group title="Providers">
              {[...providers]
                .sort((a, b) => Number(b.ready) - Number(a.ready))
                .map(({ id, name, ready, key_variable }) => (
                  <Health
                    key={id}
                    name={id}
                    state={ready ? "ok" : "unset"}
                    detail={ready || !key_variable ? name : `Needs ${key_variable}`}
                  />
                ))}
            </Group>
            <p className="hivelab-note">Green means that no key or address is missing. No provider was contacted.</p>
          </>
        )}
      </Query>
    </div>
  );
}

function Group({ title, children }: { title: string; children: React.ReactNode }) {
  return (
    <section aria-label={title}>
      <h3 className="hivelab-heading">{title}</h3>
      <div className="hivelab-healths">{children}</div>
    </section>
  );
}

function Health({ name, state, detail }: { name: string; state: string; detail: string }) {
  return (
    <div className="hivelab-health">
      <span className="hivelab-dot" data-state={state} role="img" aria-label={state} title={state} />
      <span>{name}</span>
      <span className="hivelab-muted">{detail}</span>
    </div>
  );
}
