// The sidebar's list of chats, the most recently used first.
import { CircleAlert, CircleDot, Lock, Search, X } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import type { Of } from "../../api/client";
import { usePages } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Input } from "../../ui/Form";
import { Loaded, More, Spinner } from "../../ui/States";
import style from "./Sessions.module.css";

const PAGE = 30;

export function Sessions() {
  const [search, setSearch] = useState<string>();
  const [path] = useLocation();
  const sessions = usePages("ListSessions", { limit: PAGE, search: search || undefined }, (page) => page.sessions, {
    keep: true,
  });
  const searching = search !== undefined;
  return (
    <nav aria-label="Chats" className={style.sessions}>
      <div className={style.head}>
        {searching ? (
          <Input
            autoFocus
            className="grow"
            aria-label="Search titles"
            placeholder="Search titles"
            maxLength={200}
            value={search}
            onChange={({ target }) => setSearch(target.value)}
          />
        ) : (
          <span className="grow">Chats</span>
        )}
        <Button
          icon={searching ? X : Search}
          label={searching ? "End the search" : "Search chats"}
          onClick={() => setSearch(searching ? undefined : "")}
        />
      </div>
      <div className={style.list}>
        <Loaded query={sessions} empty={<p className={style.none}>{search ? "No title matches." : "None yet."}</p>}>
          {(found) => (
            <ul>
              {found.map((session) => (
                <li key={session.session_id}>
                  <Link
                    href={`/chat/${session.session_id}`}
                    title={`${session.title}\n${session.workspace}`}
                    aria-current={path === `/chat/${session.session_id}` ? "page" : undefined}
                  >
                    <span className="clip grow">{session.title}</span>
                    {session.local_only && (
                      <span role="img" aria-label="Local only">
                        <Lock />
                      </span>
                    )}
                    <Mark status={session.status} />
                  </Link>
                </li>
              ))}
            </ul>
          )}
        </Loaded>
        <More query={sessions} />
      </div>
    </nav>
  );
}

function Mark({ status }: { status: Of<"Session">["status"] }) {
  if (status === "completed" || status === "cancelled") return null;
  const [label, Icon] =
    status === "waiting"
      ? ["Waiting for you", CircleDot]
      : status === "failed"
        ? ["Failed", CircleAlert]
        : ["Working", Spinner];
  return (
    <span role="img" aria-label={label} title={label} data-status={status}>
      <Icon />
    </span>
  );
}
