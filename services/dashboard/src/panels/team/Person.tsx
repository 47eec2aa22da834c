// One user, for an admin.
import { KeyRound, UserRoundCheck, UserRoundX } from "lucide-react";
import type { FormEvent } from "react";
import { call, type Of } from "../../api/client";
import { useChange, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Buttons, confirm } from "../../ui/Dialog";
import { Field, Input, Select } from "../../ui/Form";
import { words } from "../../ui/format";
import { Time } from "../../ui/Marks";
import { Page, Section } from "../../ui/Page";
import { Loaded, Problem } from "../../ui/States";
import { Row, Rows } from "../settings/Row";
import style from "../settings/Settings.module.css";
import { UserStatus } from "./People";
import { ROLE_NAMES, ROLES, type RoleName } from "./roles";
import { Secret } from "./Secret";
import { TokenList } from "./Tokens";

type User = Of<"User">;

const STATUSES: Partial<Record<User["status"], string>> = {
  disabled: "They cannot sign in. What they have made is kept.",
  lapsed: "Their tokens do not work until they next sign in through OIDC.",
  no_token: "They need a new token to sign in.",
};

export function Person({ name }: { name: string }) {
  return (
    <Page title={name} parent={["/team", "Team"]}>
      <Loaded query={useRead("GetUser", { user: name })}>
        {(user) => (
          <div className={style.column}>
            <Access user={user} />
            <Tokens user={user} />
            <Details key={user.user} user={user} />
          </div>
        )}
      </Loaded>
    </Page>
  );
}

function Access({ user: person }: { user: User }) {
  const { user, role, status, untold, last_seen_at } = person;
  const update = useChange("UpdateUser");
  const me = useRead("GetIdentity", {}).data?.user;
  async function setRole(next: RoleName) {
    const detail = user === me ? "You cannot undo this yourself." : next === "viewer" && "Their runs are cancelled.";
    if (!detail || (await confirm({ title: `Make ${user} ${next}?`, detail, verb: "Change the role" }))) {
      update.mutate({ user, role: next });
    }
  }
  const ask = {
    title: `Disable ${user}?`,
    detail: "Their tokens, browsers, runs and background commands end at once. What they have made is kept.",
    verb: "Disable",
  };
  const waiting = untold.length > 0 && ` Not confirmed yet by ${untold.join(", ")}.`;
  return (
    <Section title="Access">
      <Rows>
        <Row
          title="Role"
          about={person.role_follows_groups ? "It follows their groups at the provider." : ROLES[role as RoleName]}
        >
          <Select
            aria-label="Role"
            value={role}
            disabled={person.role_follows_groups}
            onChange={({ target }) => setRole(target.value as RoleName)}
          >
            {ROLE_NAMES.map((name) => (
              <option key={name} value={name}>
                {words(name)}
              </option>
            ))}
          </Select>
          <Problem error={update.error} />
        </Row>
        <Row title={<UserStatus user={person} />} about={[STATUSES[status], waiting]}>
          {status === "disabled" ? (
            <Action key="enable" icon={UserRoundCheck} run={() => call("EnableUser", { user })}>
              Enable
            </Action>
          ) : (
            <Action key="disable" icon={UserRoundX} ask={ask} run={() => call("DisableUser", { user })}>
              Disable
            </Action>
          )}
        </Row>
        <Row title="Signs in with">{person.oidc_subject ? `OIDC, as ${person.oidc_subject}` : "A token"}</Row>
        <Row title="Last seen">{last_seen_at ? <Time at={last_seen_at} /> : "Never"}</Row>
      </Rows>
    </Section>
  );
}

function Tokens({ user: { user, oidc_subject, status } }: { user: User }) {
  const issue = useChange("IssueToken");
  const give = !oidc_subject && status !== "disabled" && (
    <Button icon={KeyRound} busy={issue.isPending} onClick={() => issue.mutate({ user })}>
      Give a new token
    </Button>
  );
  return (
    <Section title="Tokens" actions={give}>
      <Problem error={issue.error} />
      <TokenList user={user} />
      {issue.data && (
        <Secret token={issue.data.token} expires={issue.data.details?.expires_at} user={user} onClose={issue.reset} />
      )}
    </Section>
  );
}

function Details({ user: { user, display_name, email } }: { user: User }) {
  const update = useChange("UpdateUser");
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    update.mutate({ user, display_name: String(form.get("shown")), email: String(form.get("email")) });
  }
  return (
    <Section title="Details">
      <form className="stack" onSubmit={submit}>
        <Field label="Display name">
          <Input name="shown" defaultValue={display_name} />
        </Field>
        <Field label="Email">
          <Input name="email" type="email" defaultValue={email} />
        </Field>
        <Problem error={update.error} />
        <Buttons>
          <span role="status">{update.isSuccess && "Saved."}</span>
          <Button type="submit" busy={update.isPending}>
            Save
          </Button>
        </Buttons>
      </form>
    </Section>
  );
}
