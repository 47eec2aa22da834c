import { Plus, UsersRound } from "lucide-react";
import { useState } from "react";
import { Link, useSearchParams } from "wouter";
import type { Of } from "../../api/client";
import { useMay, usePages, useRead } from "../../api/queries";
import { Button } from "../../ui/Button";
import { SearchBox } from "../../ui/Form";
import { words } from "../../ui/format";
import { Status, Time, type Tone } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { Table } from "../../ui/Table";
import { AddUser } from "./AddUser";

const TONES: Partial<Record<Of<"User">["status"], Tone>> = { active: "good", lapsed: "warn", no_token: "warn" };
const NOBODY = <Empty icon={UsersRound} title="Nobody matches" />;

export function UserStatus({ user }: { user: Of<"User"> }) {
  return <Status tone={TONES[user.status] ?? "neutral"}>{words(user.status)}</Status>;
}

export function People() {
  const [search, setSearch] = useSearchParams();
  const [adding, setAdding] = useState(false);
  const admin = useMay("admin");
  const query = search.get("q") ?? "";
  const actions = (
    <>
      <SearchBox
        label="Find a person"
        value={query}
        onChange={({ target }) => setSearch(target.value ? { q: target.value } : {}, { replace: true })}
      />
      {admin && (
        <Button look="primary" icon={Plus} onClick={() => setAdding(true)}>
          Add a user
        </Button>
      )}
    </>
  );
  return (
    <Section title="People" note="Each one's work is private until they share it." actions={actions}>
      <Loaded query={useRead("GetIdentity", {})}>
        {() => (admin ? <Users query={query} /> : <Teammates query={query} />)}
      </Loaded>
      {adding && <AddUser onClose={() => setAdding(false)} />}
    </Section>
  );
}

function Users({ query }: { query: string }) {
  const users = usePages("ListUsers", { query }, (page) => page.users, { keep: true });
  const name = ({ user, display_name }: Of<"User">) => (
    <>
      <Link href={`/team/people/${user}`}>{user}</Link> <span className="muted">{display_name}</span>
    </>
  );
  return (
    <>
      <Loaded query={users} empty={NOBODY}>
        {(rows) => (
          <Table
            label="Users"
            rows={rows}
            rowKey={({ user }) => user}
            columns={[
              { name: "Name", kind: "main", cell: name },
              { name: "Role", cell: ({ role }) => words(role) },
              { name: "Status", cell: (user) => <UserStatus user={user} /> },
              { name: "Signs in with", minor: true, cell: (user) => (user.oidc_subject ? "OIDC" : "A token") },
              { name: "Last seen", minor: true, cell: ({ last_seen_at: at }) => (at ? <Time at={at} /> : "Never") },
            ]}
          />
        )}
      </Loaded>
      <More query={users} />
    </>
  );
}

function Teammates({ query }: { query: string }) {
  const teammates = usePages("ListTeammates", { query }, (page) => page.teammates, { keep: true });
  const name = ({ user, display_name }: Of<"Teammate">) => (
    <>
      {user} <span className="muted">{display_name}</span>
    </>
  );
  return (
    <>
      <Loaded query={teammates} empty={NOBODY}>
        {(rows) => (
          <Table
            label="Teammates"
            rows={rows}
            rowKey={({ user }) => user}
            columns={[
              { name: "Name", kind: "main", cell: name },
              { name: "Role", cell: ({ role }) => words(role) },
            ]}
          />
        )}
      </Loaded>
      <More query={teammates} />
    </>
  );
}
