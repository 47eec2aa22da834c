import { KeyRound, Plus, Trash2 } from "lucide-react";
import { type FormEvent, useState } from "react";
import { call, type Of } from "../../api/client";
import { useChange, usePages, useRead } from "../../api/queries";
import { Action, Button } from "../../ui/Button";
import { Dialog, FormEnd } from "../../ui/Dialog";
import { Checkbox, Field, Input, Select } from "../../ui/Form";
import { plural, words } from "../../ui/format";
import { Badge, Time } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Empty, Loaded, More } from "../../ui/States";
import { Row, Rows } from "../settings/Row";
import { ROLE_NAMES, type RoleName } from "./roles";
import { Secret } from "./Secret";

const DAY_MS = 86_400_000;
const LIMITS = [
  ["read_only", "Read-only", "changes nothing and calls no model"],
  ["agent", "For an agent", "cannot approve, raise a mode, change settings or see local-only work"],
  ["openai_only", "OpenAI routes only", "for an editor or another model client"],
] as const;

export function YourTokens() {
  const [creating, setCreating] = useState(false);
  const note = (
    <>
      For scripts, editors and agents. <code>terret login {location.origin}</code> gets one for a terminal.
    </>
  );
  const create = (
    <Button look="primary" icon={Plus} onClick={() => setCreating(true)}>
      Create a token
    </Button>
  );
  return (
    <Section title="Your tokens" note={note} actions={create}>
      <TokenList />
      {creating && <CreateToken onClose={() => setCreating(false)} />}
    </Section>
  );
}

export function TokenList({ user }: { user?: string }) {
  const [ended, setEnded] = useState(false);
  const query = usePages("ListTokens", { user, ended }, (page) => page.tokens);
  return (
    <>
      <Loaded query={query} empty={<Empty icon={KeyRound} title="No tokens" />}>
        {(tokens) => (
          <Rows>
            {tokens.map((token) => (
              <TokenRow key={token.token_id} token={token} />
            ))}
          </Rows>
        )}
      </Loaded>
      <More query={query} />
      <Checkbox checked={ended} onChange={({ target }) => setEnded(target.checked)}>
        Show expired and revoked tokens
      </Checkbox>
    </>
  );
}

function TokenRow({ token }: { token: Of<"Token"> }) {
  const { token_id, name, status, role, ending, made_by, expires_at, last_used_at } = token;
  const inUse = useRead("GetIdentity", {}).data?.token_id === token_id;
  const limits = [role && `At most ${role}`, ...LIMITS.map(([key, label]) => token[key] && label)].filter(Boolean);
  const title = (
    <span className="row wrap">
      {name}
      {inUse && <Badge tone="accent">This browser</Badge>}
      {limits.map((limit) => (
        <Badge key={`${limit}`}>{limit}</Badge>
      ))}
    </span>
  );
  const about = (
    <>
      {ending && `Ends in ${ending} · `}
      {last_used_at ? "Last used " : "Never used"}
      <Time at={last_used_at} />
      {status === "active" && (expires_at ? " · Expires " : " · Never expires")}
      {status === "active" && <Time at={expires_at} />}
    </>
  );
  const refused = "Whatever uses it, or a token of the same user that was made with it, is refused from now on";
  const detail = `${refused}${inUse ? ", and this browser is signed out" : ""}.`;
  return (
    <Row title={title} about={about}>
      {status !== "active" ? (
        words(status)
      ) : made_by ? (
        <Action
          icon={Trash2}
          aria-label={`Revoke ${name}`}
          ask={{ title: `Revoke ${name}?`, detail, verb: "Revoke" }}
          run={() => call("RevokeToken", { token_id })}
        >
          Revoke
        </Action>
      ) : (
        <span className="muted">Set where the server starts</span>
      )}
    </Row>
  );
}

function CreateToken({ onClose }: { onClose: () => void }) {
  const me = useRead("GetIdentity", {}).data;
  const create = useChange("CreateToken");
  const limit = me?.token_expires_at;
  const daysLeft = limit ? (Date.parse(limit) - Date.now()) / DAY_MS : Number.POSITIVE_INFINITY;
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    if (create.isPending) return;
    const form = new FormData(event.currentTarget);
    const life = String(form.get("life"));
    create.mutate({
      name: String(form.get("name")),
      role: (form.get("role") as RoleName) || undefined,
      days: Number(life) || undefined,
      forever: life === "forever",
      ...Object.fromEntries(LIMITS.map(([key]) => [key, form.has(key)])),
    });
  }
  if (create.data)
    return <Secret token={create.data.token} expires={create.data.details?.expires_at} onClose={onClose} />;
  return (
    <Dialog title="Create a token" onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <Field label="Name" hint="What it is for.">
          <Input name="name" required data-autofocus />
        </Field>
        <Field label="Lasts" hint={limit && "It cannot outlive the token that signed this browser in."}>
          <Select name="life" defaultValue={daysLeft > 90 ? "90" : "rest"}>
            {[1, 7, 30, 90, 365]
              .filter((days) => days < daysLeft)
              .map((days) => (
                <option key={days} value={days}>
                  {plural(days, "day")}
                </option>
              ))}
            {limit && daysLeft <= 90 && <option value="rest">Until {new Date(limit).toLocaleDateString()}</option>}
            {!limit && <option value="forever">Until it is revoked</option>}
          </Select>
        </Field>
        <Field label="Highest role">
          <Select name="role">
            <option value="">The same as mine</option>
            {ROLE_NAMES.slice(0, ROLE_NAMES.indexOf(me?.role as RoleName)).map((name) => (
              <option key={name} value={name}>
                {words(name)}
              </option>
            ))}
          </Select>
        </Field>
        {LIMITS.map(([key, label, about]) => (
          <Checkbox key={key} name={key}>
            {label}: <span className="muted">{about}</span>
          </Checkbox>
        ))}
        <FormEnd verb="Create" error={create.error} busy={create.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
