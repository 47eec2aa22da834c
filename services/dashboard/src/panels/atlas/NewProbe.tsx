// Starting a probe. It cannot be started until the estimate for exactly these options is on show.
import { Lock } from "lucide-react";
import { type FormEvent, useState } from "react";
import { useLocation } from "wouter";
import type { Of } from "../../api/client";
import { useChange, useMay, usePages, useRead } from "../../api/queries";
import { Button, LinkButton } from "../../ui/Button";
import { Buttons } from "../../ui/Dialog";
import { Checkbox, Field, Input, Select } from "../../ui/Form";
import { count, money } from "../../ui/format";
import { Card, Figures, Page } from "../../ui/Page";
import { Empty, Loaded, Problem } from "../../ui/States";
import { useCatalog } from "../models/catalog";
import { useOptions } from "../models/useOptions";
import style from "./Atlas.module.css";
import { probeUrl } from "./links";
import { useTitles } from "./traits";

export function NewProbe() {
  const admin = useMay("admin");
  return (
    <Page title="Probe a model" parent={["/atlas/probes", "Probes"]}>
      <Loaded query={useRead("GetProbeSuite", {}, { fixed: true })}>
        {({ probes }) => (admin ? <Form suite={probes} /> : <Empty icon={Lock} title="Probing takes the admin role" />)}
      </Loaded>
    </Page>
  );
}

function Form({ suite }: { suite: Of<"SuiteProbe">[] }) {
  const [option, setOption] = useOptions();
  const [, go] = useLocation();
  const titleOf = useTitles();
  const catalog = useCatalog();
  const sets = usePages("ListPrivateSets", {}, (page) => page.sets);
  const [probes, setProbes] = useState(suite.map(({ name }) => name));
  const [samples, setSamples] = useState("");
  const [budget, setBudget] = useState("");
  const model = option("model");
  const options = { model, probes, samples: Number(samples), budget_usd: budget ? Number(budget) : undefined };
  const complete = !!model && probes.length > 0;
  const estimate = useRead("EstimateProbe", { options }, { enabled: complete, keep: true, fixed: true });
  const shown = complete && estimate.isSuccess && !estimate.isPlaceholderData;
  const start = useChange("StartProbe");
  const offered = [
    ...suite.map(({ name, trait, description }) => ({ name, title: titleOf(trait), description })),
    ...(sets.data?.some(({ retired_at }) => !retired_at)
      ? [{ name: "private", title: "Private set", description: "" }]
      : []),
  ];
  function submit(event: FormEvent) {
    event.preventDefault();
    if (!shown || start.isPending) return;
    start.mutate({ options }, { onSuccess: ({ probe_id }) => go(probeUrl(probe_id), { replace: true }) });
  }
  return (
    <form className={style.form} onSubmit={submit}>
      <Field label="Model" hint="The tasks go to this model alone, with no fallback.">
        <Select required value={model} onChange={({ target }) => setOption("model", target.value)}>
          <option value="">Choose a model</option>
          {[...new Set([...(catalog.data?.models.map(({ name }) => name) ?? []), model])]
            .filter(Boolean)
            .map((name) => (
              <option key={name}>{name}</option>
            ))}
        </Select>
      </Field>
      <Problem error={catalog.error} />
      <fieldset className={style.columns}>
        <legend>What to measure</legend>
        {offered.map(({ name, title, description }) => (
          <Checkbox
            key={name}
            title={description}
            checked={probes.includes(name)}
            onChange={({ target }) =>
              setProbes(target.checked ? [...probes, name] : probes.filter((it) => it !== name))
            }
          >
            {title}
          </Checkbox>
        ))}
      </fieldset>
      <div className={style.columns}>
        <Field label="Samples (optional)" hint="Of each rate. More give a narrower interval.">
          <Input type="number" min={1} max={1000} value={samples} onChange={({ target }) => setSamples(target.value)} />
        </Field>
        <Field label="Most to spend, in USD (optional)" hint="The probe stops there.">
          <Input type="number" min={0} step="any" value={budget} onChange={({ target }) => setBudget(target.value)} />
        </Field>
      </div>
      <div role="status">
        {complete ? (
          <Loaded query={estimate}>{(estimate) => <Estimate estimate={estimate} />}</Loaded>
        ) : (
          <p className="muted">Choose {model ? "something to measure" : "a model"} to see what it would cost.</p>
        )}
      </div>
      <Problem error={start.error} />
      <Buttons>
        <LinkButton href="/atlas/probes">Cancel</LinkButton>
        <Button type="submit" look="primary" disabled={!shown} busy={start.isPending}>
          Start the probe
        </Button>
      </Buttons>
    </form>
  );
}

function Estimate({ estimate }: { estimate: Of<"ProbeEstimate"> }) {
  const { cost_usd, budget_usd, calls, input_tokens, output_tokens } = estimate;
  return (
    <Card className="stack">
      <Figures
        figures={[
          ["Estimated cost", cost_usd === undefined ? "Unknown" : cost_usd ? money(cost_usd) : "Free"],
          ["Calls", count(calls)],
          ["Tokens", count(input_tokens + output_tokens)],
        ]}
      />
      <p className={style.small}>
        For a model that passes every task and does not reason at length.{" "}
        {cost_usd === undefined
          ? "Its price is not known, so no cap can hold."
          : !!budget_usd && `It stops at ${money(budget_usd)}.`}
      </p>
    </Card>
  );
}
