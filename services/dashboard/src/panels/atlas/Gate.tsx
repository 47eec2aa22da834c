// What the worthiness gate makes of a finding or an edition.
import { OctagonX } from "lucide-react";
import { useState } from "react";
import type { Of } from "../../api/client";
import { Button } from "../../ui/Button";
import { percent, visible, words } from "../../ui/format";
import { Status, Ticks } from "../../ui/Marks";
import { Card, Figures } from "../../ui/Page";
import { Bar } from "../models/charts";
import { Item, List } from "../research/parts";
import style from "./Atlas.module.css";

type Result = Of<"GateResult">;

const FIRST_WANTS = 5;
const DECISIONS = {
  "": ["neutral", "Not weighed"],
  publish: ["good", "Worth publishing"],
  ask: ["warn", "Wants evidence"],
  abstain: ["neutral", "Not worth publishing"],
  stopped: ["bad", "Stopped by a red line"],
} as const;

function Decision({ decision }: { decision: Result["decision"] }) {
  const [tone, text] = DECISIONS[decision];
  return <Status tone={tone}>{text}</Status>;
}

// Rounded down, so that a score under a threshold never reads as the threshold.
const score = (value: number) => (Math.floor(value * 100 + 1e-9) / 100).toFixed(2);

export function Gate({ result }: { result: Result }) {
  const { decision, reason, red_lines, wanted, scores, override_id, overridden } = result;
  return (
    <>
      <p>
        <strong>
          <Decision decision={decision} />.
        </strong>{" "}
        <Ticks text={visible(reason)} />
        {override_id && ` Without an admin's override: ${DECISIONS[overridden][1].toLowerCase()}.`}
      </p>
      {red_lines.length > 0 && (
        <ul className="stack" aria-label="Red lines">
          {red_lines.map(({ title, detail, remedy }, place) => (
            <li key={place} className={style.redLine}>
              <strong className="row">
                <OctagonX /> {title}
              </strong>
              <span>
                <Ticks text={visible(detail)} />
              </span>
              <span className="muted">
                <Ticks text={remedy} />
              </span>
            </li>
          ))}
        </ul>
      )}
      <Card className="stack">
        <Figures
          figures={[
            ["Score", score(result.score)],
            ["Claim coverage", percent(result.claim_coverage)],
            ["Replayability", percent(result.replayability)],
          ]}
        />
        <ul className={style.scores} aria-label="Scores">
          {scores.map(({ name, weight, value, basis }) => (
            <li key={name}>
              <span>
                <strong>{words(name)}</strong> <span className={style.small}>weighs {percent(weight)}</span>
              </span>
              <Bar share={value}>{score(value)}</Bar>
              <span className={style.small}>{basis}</span>
            </li>
          ))}
        </ul>
      </Card>
      {wanted.length > 0 && <Wanted wanted={wanted} />}
    </>
  );
}

function Wanted({ wanted }: Pick<Result, "wanted">) {
  const [all, showAll] = useState(false);
  return (
    <>
      <strong>What is wanted</strong>
      <List label="What is wanted">
        {wanted.slice(0, all ? undefined : FIRST_WANTS).map(({ helps, what, how }, place) => (
          <Item key={place} name={visible(what)} aside={`For ${words(helps).toLowerCase()}`}>
            <p className="muted">
              {how.startsWith("terret ") ? <code>{visible(how)}</code> : <Ticks text={visible(how)} />}
            </p>
          </Item>
        ))}
      </List>
      {wanted.length > FIRST_WANTS && (
        <div>
          <Button look="quiet" aria-expanded={all} onClick={() => showAll(!all)}>
            {all ? "Show fewer" : `Show all ${wanted.length}`}
          </Button>
        </div>
      )}
    </>
  );
}
