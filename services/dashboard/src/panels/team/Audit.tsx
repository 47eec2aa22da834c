// Who did what, and when.
import { ScrollText } from "lucide-react";
import { Link } from "wouter";
import { call, type Of } from "../../api/client";
import { useMay, usePages, useRead, useTeam } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Field, Input, Select } from "../../ui/Form";
import { visible, words } from "../../ui/format";
import { Badge, Ticks, Time, type Tone } from "../../ui/Marks";
import { Empty, Loaded, More, Problem } from "../../ui/States";
import { midnight } from "../runs/filters";
import style from "./Audit.module.css";
import { Export } from "./Export";
import { useFilters } from "./useFilters";

// Offered beside the kinds of the entries in view.
const KINDS = ["approval", "rule", "sign_in", "access", "user", "token", "settings", "provider", "share", "export"];
const OUTCOMES: Record<string, [Tone, string]> = {
  refused: ["bad", "Refused"],
  too_late: ["neutral", "Too late, so no effect"],
  unknown: ["warn", "Outcome unknown"],
};
const SIGN_INS: Record<string, string> = {
  token: "Sign-in by token",
  oidc: "Sign-in by OIDC",
  terminal: "Sign-in of a terminal",
  ended: "Sign-out",
};

export function Audit() {
  const { get, bind, any, clear } = useFilters();
  const [admin, team] = [useMay("admin"), useTeam()];
  const request = {
    user: get("user"),
    action: get("action"),
    outcome: get("outcome"),
    target: get("target"),
    session_id: get("session"),
    since: midnight(0, get("from")),
    until: midnight(1, get("to")),
  };
  const query = usePages("ListAudit", request, (page) => [page], { keep: true });
  const entries = query.data?.flatMap((page) => page.entries);
  const kinds = new Set([...KINDS, ...(entries ?? []).map(({ action }) => action.split(".")[0] ?? ""), get("action")]);
  const empty = (
    <Empty icon={ScrollText} title={any ? "No entry matches" : "The audit log is empty"}>
      {!any && "It records sign-ins, decisions, and changes to rules, settings and accounts."}
    </Empty>
  );
  return (
    <div className="stack">
      <div className="row wrap">
        <p className={style.lead}>
          {admin ? "All that was recorded." : "What you did, and what concerns you."} Entries cannot be changed.
        </p>
        <Export name="audit" read={(piece) => call("ExportAudit", { ...request, ...piece })} />
      </div>
      <div className={style.filters}>
        <Field label="Kind">
          <Select {...bind("action")}>
            <option value="">All</option>
            {[...kinds].filter(Boolean).map((kind) => (
              <option key={kind} value={kind}>
                {words(kind)}
              </option>
            ))}
          </Select>
        </Field>
        <Field label="Outcome">
          <Select {...bind("outcome")}>
            <option value="">All</option>
            <option value="ok">Done</option>
            {Object.keys(OUTCOMES).map((outcome) => (
              <option key={outcome} value={outcome}>
                {words(outcome)}
              </option>
            ))}
          </Select>
        </Field>
        {admin && team && (
          <Field label="User">
            <Input {...bind("user")} placeholder="Anyone" />
          </Field>
        )}
        <Field label="From">
          <Input type="date" {...bind("from")} />
        </Field>
        <Field label="To">
          <Input type="date" {...bind("to")} />
        </Field>
      </div>
      {any && (
        <div className="row wrap">
          {["target", "session"].map((name) => get(name) && <Badge key={name}>Only {get(name)}</Badge>)}
          <Button look="quiet" onClick={clear}>
            Clear the filters
          </Button>
        </div>
      )}
      <Problem error={query.data?.[0]?.notice} />
      <Loaded query={{ ...query, data: entries }} empty={empty}>
        {(shown) => (
          <ul className={style.entries} aria-label="Audit log">
            {shown.map((entry) => (
              <Entry key={entry.entry_id} entry={entry} />
            ))}
          </ul>
        )}
      </Loaded>
      <More query={query} />
    </div>
  );
}

function Entry({ entry }: { entry: Of<"AuditEntry"> }) {
  const { action, actor, owner, target, detail, address } = entry;
  const me = useRead("GetIdentity", {}).data?.user;
  const [kind, verb = ""] = action.split(".");
  const [tone, outcome] = OUTCOMES[entry.outcome] ?? [];
  const who = [actor && `by ${actor}`, owner && owner !== actor && `for ${owner}`, address && `from ${address}`];
  const isId = /^[a-z]+_[0-9a-f]{21}$/.test(target);
  const link = target && (
    <Link href={`/team/audit?${new URLSearchParams({ target })}`} title="All that was done to it">
      {visible(target)}
    </Link>
  );
  return (
    <li>
      <div className="row">
        <div className="row wrap grow">
          <strong>{(kind === "sign_in" && SIGN_INS[verb]) || words(`${kind}_${verb}`)}</strong>
          {!isId && link}
          {outcome && <Badge tone={tone}>{outcome}</Badge>}
          <span className="muted">{visible(who.filter(Boolean).join(" "))}</span>
        </div>
        <span className="muted">
          <Time at={entry.created_at} />
        </span>
      </div>
      {detail && (
        <span className={style.detail}>
          <Ticks text={visible(detail)} />
        </span>
      )}
      {isId && (
        <small className="row wrap">
          {link}
          {kind === "approval" && owner === me && <Link href={`/approvals/${target}`}>Open the request</Link>}
        </small>
      )}
    </li>
  );
}
