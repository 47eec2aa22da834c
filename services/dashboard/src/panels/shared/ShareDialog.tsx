// Who can read one thing. Each change takes effect at once.
import { useMutation } from "@tanstack/react-query";
import { Plus, UserRound, UsersRound, X } from "lucide-react";
import { useRef, useState } from "react";
import { call, type Of } from "../../api/client";
import { queries, refresh, useMay, useRead } from "../../api/queries";
import { Button, CopyButton } from "../../ui/Button";
import { Buttons, Dialog } from "../../ui/Dialog";
import { SearchBox } from "../../ui/Form";
import { visible } from "../../ui/format";
import { Loaded, Problem } from "../../ui/States";
import { KINDS, type Kind } from "./kinds";
import style from "./Shared.module.css";

const OFFERED = 5;

type Whom = Partial<Of<"Readers">>;

export default function ShareDialog({ kind, id, onClose }: { kind: Kind; id: string; onClose: () => void }) {
  const { name, gives, path } = KINDS[kind];
  const thing = { [`${kind}_id`]: id };
  const query = useRead("GetShares", thing);
  const may = useMay("member");
  const list = useRef<HTMLUListElement>(null);
  const change = useMutation({
    mutationFn: ([rpc, whom]: ["Share" | "Unshare", Whom]) => call(rpc, { ...thing, ...whom }),
    onSuccess: (shares) => {
      queries.setQueryData(["GetShares", thing], shares);
      void refresh();
    },
  });
  const row = (Icon: typeof X, who: string, whom?: Whom) => (
    <li key={`${who} ${!whom}`} className="row">
      <Icon className="muted" />
      <span className="grow clip">{who}</span>
      {whom ? (
        <Button
          icon={X}
          label={`Stop sharing with ${who}`}
          onClick={() => {
            // This button is about to go.
            list.current?.focus();
            change.mutate(["Unshare", whom]);
          }}
        />
      ) : (
        <small className="muted">Through its chat</small>
      )}
    </li>
  );
  return (
    <Dialog title={`Share this ${name}`} onClose={onClose}>
      <p className="muted">{gives}</p>
      {may && <Adding has={query.data?.readers} add={(whom) => change.mutate(["Share", whom])} />}
      <Problem error={change.error} />
      <Loaded query={query}>
        {({ readers, inherited, local_only }) => (
          <div>
            <strong>Who can read it</strong>
            <ul ref={list} className={style.people} aria-label="Who can read it" aria-live="polite" tabIndex={-1}>
              <li className="row">
                <UserRound className="muted" />
                <span className="grow">You</span>
                <small className="muted">Owner</small>
              </li>
              {readers?.team && row(UsersRound, "The whole team", { team: true })}
              {readers?.users.map((user) => row(UserRound, user, { users: [user] }))}
              {inherited?.team && row(UsersRound, "The whole team")}
              {inherited?.users.map((user) => row(UserRound, user))}
            </ul>
            {local_only && (
              <small className="muted">It stays local-only: people can read it, and their agents cannot.</small>
            )}
          </div>
        )}
      </Loaded>
      <Buttons>
        <CopyButton text={`${location.origin}${path}/${id}`} label="Copy the link" />
        <Button look="primary" onClick={onClose}>
          Done
        </Button>
      </Buttons>
    </Dialog>
  );
}

function Adding({ has, add }: { has?: Of<"Readers">; add: (whom: Whom) => void }) {
  const [search, setSearch] = useState("");
  const box = useRef<HTMLInputElement>(null);
  const me = useRead("GetIdentity", {}).data?.user;
  const found = useRead("ListTeammates", { query: search.trim() }, { keep: true });
  const others = found.data?.teammates.filter(({ user }) => user !== me && !has?.users.includes(user)) ?? [];
  function choose(whom: Whom) {
    add(whom);
    setSearch("");
    box.current?.focus();
  }
  const offer = (who: string, whom: Whom, more?: string) => (
    <li key={who}>
      <Button look="quiet" icon={Plus} aria-label={`Share with ${who}`} onClick={() => choose(whom)}>
        <span className="clip">{who}</span>
        {more && <span className="clip muted">{visible(more)}</span>}
      </Button>
    </li>
  );
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        // Only a whole name, so that a slip of the keys shares with nobody.
        if (search.trim()) choose({ users: [search] });
      }}
    >
      <SearchBox
        ref={box}
        data-autofocus
        label="Add someone by name"
        maxLength={100}
        value={search}
        onChange={({ target }) => setSearch(target.value)}
      />
      <ul className={style.offers} aria-label="Those who can be added">
        {!search && has && !has.team && offer("The whole team", { team: true })}
        {others.slice(0, OFFERED).map(({ user, display_name }) => offer(user, { users: [user] }, display_name))}
      </ul>
      {others.length > OFFERED && <small className="muted">There are more. Type a part of a name.</small>}
      {search && found.data && !others.length && <small className="muted">Nobody else has such a name.</small>}
      <Problem error={found.error} />
    </form>
  );
}
