import { ChevronDown, ChevronUp, X } from "lucide-react";
import { useEffect, useRef } from "react";
import { useLocation } from "wouter";
import type { Of } from "../../api/client";
import { Button } from "../../ui/Button";
import { visible } from "../../ui/format";
import { Badge } from "../../ui/Marks";
import { Empty } from "../../ui/States";
import { Overview } from "./Overview";
import style from "./Run.module.css";
import { StepBody } from "./StepBody";
import type { Step } from "./steps";

interface Props {
  run: Of<"Run">;
  list: Step[];
  /** The step's place, or -1 where the URL names none that there is. Without it, the whole run is shown. */
  chosen?: number;
  draft: string;
  now: number;
}

export function Details({ run, list, chosen, draft, now }: Props) {
  const [, navigate] = useLocation();
  const pane = useRef<HTMLElement>(null);
  const open = chosen !== undefined;
  const step = list[chosen ?? 0];
  useEffect(() => {
    // Where the details take the list's place, the focus cannot stay in it.
    const steps = pane.current?.previousElementSibling;
    if (open && steps && getComputedStyle(steps).visibility === "hidden") pane.current?.focus();
  }, [open]);
  const close = () => navigate(`/runs/${run.run_id}`);
  const go = (by: number) => {
    const next = list[(chosen ?? 0) + by];
    if (next) navigate(`/runs/${run.run_id}/steps/${next.id}`, { replace: true });
  };
  return (
    <section ref={pane} className={style.details} aria-label="Details" tabIndex={-1}>
      {open && (
        <div className={style.heading}>
          <strong className="clip">{visible(step?.name ?? "Step")}</strong>
          {step?.trouble && <Badge tone="bad">{step.trouble}</Badge>}
          <span className="grow" />
          <Button icon={ChevronUp} label="Previous step" onClick={() => go(-1)} />
          <Button icon={ChevronDown} label="Next step" onClick={() => go(1)} />
          <Button icon={X} label="Close the details" onClick={close} />
        </div>
      )}
      <div key={step?.call ?? `step ${step?.id}`} className={style.body} tabIndex={0}>
        {!step ? (
          <Empty title="This run has no such step" />
        ) : step === list[0] || step.kind === "end" ? (
          <Overview run={run} list={list} />
        ) : (
          <StepBody run={run} step={step} since={list[0]?.start ?? 0} draft={draft} now={now} />
        )}
      </div>
    </section>
  );
}
