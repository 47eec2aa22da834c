// Which model was picked for a prompt and why, with the runners-up and the models that could not serve.

import clsx from "clsx";
import { useState } from "react";
import { Link } from "wouter";
import type { Of } from "../../api/client";
import { Button } from "../../ui/Button";
import { count, duration, money, plural, words } from "../../ui/format";
import { Badge, Ticks } from "../../ui/Marks";
import { Table } from "../../ui/Table";
import style from "./ChoiceView.module.css";
import { Effects } from "./Effects";
import { modelUrl } from "./links";
import { ModelName } from "./ModelName";
import stacked from "./stacked.module.css";

const SHOWN = 5;

type Choice = Of<"Choice">;
type Candidate = Of<"Candidate">;

export function ChoiceView({ choice }: { choice: Choice }) {
  return (
    <div className={style.choice}>
      <div className={style.verdict}>
        <div className="row wrap">
          <Link href={modelUrl(choice.model)} className={style.model}>
            {choice.model}
          </Link>
          {choice.category && <Badge tone="accent">{words(choice.category)}</Badge>}
          {choice.category && <Badge>Complexity {choice.complexity.toFixed(2)}</Badge>}
          <Badge>{choice.named ? "Named" : `Prefer ${choice.preference || "balanced"}`}</Badge>
          {choice.exploring && <Badge tone="warn">Trying it out</Badge>}
          {choice.on_trial && <Badge tone="warn">On trial</Badge>}
        </div>
        <p className="muted">
          <Ticks text={choice.reason} />
        </p>
        {choice.warning && (
          <p className={style.warning}>
            <Ticks text={choice.warning} />
          </p>
        )}
      </div>
      {choice.candidates.length > 0 ? <Candidates choice={choice} /> : <Effects effects={choice.effects} />}
      {choice.rejected.length > 0 && <Rejections choice={choice} />}
    </div>
  );
}

function isGuess({ evidence }: Candidate): boolean {
  return evidence < 0.5;
}

function Candidates({ choice }: { choice: Choice }) {
  const [all, setAll] = useState(false);
  const notable = [choice.model, choice.without_traits, choice.with_traits];
  const first = choice.candidates.filter(({ model }, place) => place < SHOWN || notable.includes(model));
  const shown = all ? choice.candidates : first;
  const names = new Set(shown.map(({ model }) => model));
  const shadowed = !["", choice.model].includes(choice.with_traits) && !choice.on_trial && !choice.exploring;
  return (
    <div className={clsx(style.part, stacked.stacked)}>
      <Table
        label="Candidates, best first"
        rows={shown}
        rowKey={({ model }) => model}
        columns={[
          {
            name: "Candidate",
            kind: "main",
            cell: ({ model, held_back }) => (
              <div className={style.candidate}>
                <ModelName name={model} /> {model === choice.model && <Badge tone="good">Chosen</Badge>}
                {held_back && <small>{held_back}</small>}
              </div>
            ),
          },
          { name: "Score", kind: "number", cell: ({ score }) => score.toFixed(3) },
          {
            name: "Quality",
            kind: "number",
            cell: (candidate) => (
              <>
                {candidate.quality.toFixed(2)}{" "}
                <small>{isGuess(candidate) ? "a guess" : plural(Math.round(candidate.evidence), "outcome")}</small>
              </>
            ),
          },
          {
            name: "A call",
            kind: "number",
            cell: ({ cost_usd }) => (cost_usd === undefined ? "unknown" : cost_usd ? money(cost_usd) : "free"),
          },
          {
            name: "Latency",
            kind: "number",
            minor: true,
            cell: ({ latency_ms }) =>
              latency_ms === undefined ? <span className="muted">unknown</span> : duration(latency_ms),
          },
        ]}
      />
      {first.length < choice.candidates.length && (
        <Button look="quiet" aria-expanded={all} onClick={() => setAll(!all)}>
          {all ? "Show the best only" : `Show all ${count(choice.candidates.length)} candidates`}
        </Button>
      )}
      <small>
        {choice.more_candidates > 0 && `${plural(choice.more_candidates, "more candidate")} ranked lower. `}A score is
        quality less what price and latency are worth, and only the differences matter.
        {shown.some(isGuess) && " Without outcomes, quality is a guess from a model's name, size and price."}
      </small>
      <Effects named effects={choice.effects.filter(({ model }) => names.has(model))} />
      {shadowed && <small>If the traits in shadow acted, it would go to {choice.with_traits}.</small>}
    </div>
  );
}

function Rejections({ choice }: { choice: Choice }) {
  const [all, setAll] = useState(false);
  const groups = [...Map.groupBy(choice.rejected, ({ reason }) => reason)];
  return (
    <div className={style.part}>
      <strong>{plural(choice.rejected.length + choice.more_rejected, "model")} could not serve</strong>
      <ul className={style.reasons}>
        {(all ? groups : groups.slice(0, SHOWN)).map(([reason, rejected]) => (
          <Reason key={reason} reason={reason} models={rejected.map(({ model }) => model)} />
        ))}
      </ul>
      {groups.length > SHOWN && (
        <Button look="quiet" aria-expanded={all} onClick={() => setAll(!all)}>
          {all ? "Show fewer reasons" : `Show all ${count(groups.length)} reasons`}
        </Button>
      )}
      {choice.more_rejected > 0 && (
        <small>
          A run keeps only the first few, so {count(choice.more_rejected)} are not listed. “Explain a route”, under
          Models, lists them all.
        </small>
      )}
    </div>
  );
}

function Reason({ reason, models }: { reason: string; models: string[] }) {
  const [open, setOpen] = useState(false);
  return (
    <li>
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>
          <span className="grow">
            <Ticks text={reason} />
          </span>
          <span className="muted clip">{models.length === 1 ? models[0] : plural(models.length, "model")}</span>
        </summary>
        {open && (
          <ul className={style.names}>
            {models.map((model) => (
              <li key={model}>
                <Link href={modelUrl(model)}>{model}</Link>
              </li>
            ))}
          </ul>
        )}
      </details>
    </li>
  );
}
