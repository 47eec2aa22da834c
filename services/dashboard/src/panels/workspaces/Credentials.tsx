import { KeyRound, Trash2 } from "lucide-react";
import { type FormEvent, useState } from "react";
import { call, type Of } from "../../api/client";
import { useChange, usePages } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Field, Input } from "../../ui/Form";
import { visible } from "../../ui/format";
import { Time } from "../../ui/Marks";
import { Page, Section } from "../../ui/Page";
import { Empty, Loaded, More, Problem } from "../../ui/States";
import { type Column, Table } from "../../ui/Table";
import style from "./View.module.css";

const BLANK = { host: "", token: "", username: "" };

const COLUMNS: Column<Of<"GitCredential">>[] = [
  { name: "Host", kind: "main", cell: ({ host }) => <div className="clip">{host}</div> },
  { name: "User name", minor: true, cell: ({ username }) => visible(username) },
  { name: "Stored", minor: true, cell: ({ stored_at }) => <Time at={stored_at} /> },
  {
    name: "Delete",
    cell: ({ host }) => (
      <Action
        icon={Trash2}
        label={`Delete the token for ${host}`}
        ask={{ title: `Delete the token for ${host}?`, detail: "It stays valid at the host itself.", verb: "Delete" }}
        run={() => call("RemoveGitCredential", { host })}
      />
    ),
  },
];

export function Credentials() {
  const query = usePages("ListGitCredentials", {}, (page) => page.credentials);
  const [given, setGiven] = useState(BLANK);
  const store = useChange("SetGitCredential");
  const submit = (event: FormEvent) => {
    event.preventDefault();
    store.mutate(given, { onSuccess: () => setGiven(BLANK) });
  };
  const bound = (name: keyof typeof BLANK) => ({
    autoCapitalize: "none",
    value: given[name],
    onChange: (event: { target: HTMLInputElement }) => setGiven({ ...given, [name]: event.target.value }),
  });
  const empty = (
    <Empty icon={KeyRound} title="No tokens yet">
      You need one to clone a private repository, and to push.
    </Empty>
  );
  return (
    <Page title="Git credentials" parent={["/workspaces?all=1", "Workspaces"]}>
      <Loaded query={query} empty={empty}>
        {(rows) => <Table label="Git credentials" rows={rows} rowKey={(row) => row.host} columns={COLUMNS} />}
      </Loaded>
      <More query={query} />
      <Section
        title="Store a token"
        note="It is encrypted, sent to this host alone, and never seen by a run’s commands."
      >
        <form className={`stack ${style.form}`} onSubmit={submit}>
          <Field label="Host">
            <Input required placeholder="github.com" {...bound("host")} />
          </Field>
          <Field label="Access token">
            <Input required type="password" {...bound("token")} />
          </Field>
          <Field label="User name" hint="Only if the host needs one with its tokens.">
            <Input {...bound("username")} />
          </Field>
          <Problem error={store.error} />
          <div className="row">
            <Button type="submit" look="primary" busy={store.isPending}>
              Store token
            </Button>
          </div>
        </form>
      </Section>
    </Page>
  );
}
