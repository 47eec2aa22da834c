// Interruptions that still wait. Each request is shown whole, and those that are ticked are decided at once.
import { useQueries } from "@tanstack/react-query";
import { BellOff } from "lucide-react";
import { useRef, useState } from "react";
import { Link } from "wouter";
import { call, type Of } from "../../api/client";
import { useLive } from "../../api/live";
import { useChange, useMay } from "../../api/queries";
import { Unheard } from "../../shell/Unheard";
import { Button } from "../../ui/Button";
import { Checkbox, Input } from "../../ui/Form";
import { plural } from "../../ui/format";
import { Time } from "../../ui/Marks";
import { Section } from "../../ui/Page";
import { Empty, Loading, Problem } from "../../ui/States";
import { toast } from "../../ui/Toasts";
import { Paused, Question } from "./Asks";
import style from "./Asks.module.css";
import { Asker } from "./Attention";
import { MOVED } from "./Decide";
import { Request, Risk } from "./Request";
import { useSteady } from "./useSteady";
import { type Approval, needsReview, spelled, subject } from "./wording";

type Need = Of<"Need">;

export function Batches() {
  const { interruptions, spend } = useLive();
  if (!spend) return <Unheard />;
  if (!interruptions.length) {
    return (
      <Empty icon={BellOff} title="No interruption waits">
        What agents ask while you are away is gathered here, to be decided together. The inbox has each request at once.
      </Empty>
    );
  }
  return interruptions.map((each) => <Batch key={each.interruption_id} interruption={each} />);
}

function Batch({ interruption: { needs, summary, reason, created_at } }: { interruption: Of<"Interruption"> }) {
  const open = needs.filter((need) => !need.closed_at);
  const asked = open.filter((need) => need.approval_id);
  // Never from the feed, which leaves long diffs out.
  const read = useQueries({
    queries: asked.map(({ approval_id }) => ({
      queryKey: ["GetApproval", { approval_id }],
      queryFn: () => call("GetApproval", { approval_id }),
    })),
  });
  const [unticked, setUnticked] = useState<string[]>([]);
  const may = useMay("member");
  const together = asked.flatMap((need, place) => {
    const approval = read[place]?.data;
    const alone = need.route === "require_human" || !approval || needsReview(approval) || approval.proposal;
    return !may || alone || approval.status !== "pending" || approval.waits_for_others ? [] : approval;
  });
  return (
    <Section
      title={summary}
      note={
        <>
          <Time at={created_at} />. {reason}
        </>
      }
    >
      <div className={style.batch}>
        <ul>
          {open.map((need) => {
            const { approval_id: id } = need;
            const query = read[asked.indexOf(need)];
            const approval = together.find((each) => each.approval_id === id);
            const tick = (on: boolean) => setUnticked(on ? unticked.filter((each) => each !== id) : [...unticked, id]);
            return (
              <li key={need.need_id}>
                <p className="muted">
                  <Asker need={need} />
                </p>
                {approval ? (
                  <>
                    <div className="row">
                      <div className="grow">
                        <Checkbox checked={!unticked.includes(id)} onChange={({ target }) => tick(target.checked)}>
                          <strong>{approval.intent?.command ? "Run a command" : subject(approval)}</strong>
                        </Checkbox>
                      </div>
                      <Risk assessment={approval.assessment} />
                    </div>
                    <Request approval={approval} />
                  </>
                ) : query?.isPending ? (
                  <Loading />
                ) : (
                  <ByItself need={need} />
                )}
              </li>
            );
          })}
        </ul>
        {together.length > 0 && <Together ticked={together.filter((each) => !unticked.includes(each.approval_id))} />}
      </div>
    </Section>
  );
}

function ByItself({ need: { kind, text, options, run_id, task_id, approval_id } }: { need: Need }) {
  if (kind === "question") return <Question runId={run_id} text={text} options={options} />;
  if (kind === "pause") return <Paused runId={run_id} text={text} />;
  return (
    <>
      <strong>{spelled(text)}</strong>
      <p>
        <Link href={approval_id ? `/approvals/${approval_id}` : `/tasks/${task_id}`}>
          {approval_id ? "Look at this one by itself" : "Open the task"}
        </Link>
      </p>
    </>
  );
}

function Together({ ticked }: { ticked: Approval[] }) {
  const decide = useChange("DecideApprovals");
  const bar = useRef<HTMLDivElement>(null);
  const [reason, setReason] = useState("");
  const [ignored, setIgnored] = useState(false);
  const shown = ticked.map(({ approval_id, current_digest: digest }) => ({ approval_id, digest }));
  const steady = useSteady(bar, JSON.stringify(shown));
  const guarded = (request: Parameters<typeof decide.mutate>[0], word: string) => ({
    disabled: !shown.length,
    "aria-disabled": !steady || decide.isPending || undefined,
    onClick: async () => {
      setIgnored(!steady);
      if (!steady || decide.isPending) return;
      // By a toast, since the batch may be gone before the reply has come.
      const { outcomes = [] } = (await decide.mutateAsync(request).catch(() => undefined)) ?? {};
      const made = outcomes.filter(({ error }) => !error).length;
      if (made) toast({ topic: `batch ${shown[0]?.approval_id}`, text: `${word} ${plural(made, "request")}.` });
      for (const { error } of outcomes)
        if (error) toast({ topic: "batch", text: `Not decided: ${error}`, failure: true });
    },
  });
  return (
    <div ref={bar} className={style.decide}>
      <Button look="primary" {...guarded({ approve: shown }, "Approved")}>
        Approve {shown.length}
      </Button>
      <Button {...guarded({ deny: shown, reason }, "Denied")}>Deny {shown.length}</Button>
      <Input
        aria-label="Why you deny them"
        placeholder="Why, if you deny them"
        value={reason}
        onChange={({ target }) => setReason(target.value)}
      />
      <Problem error={ignored ? MOVED : decide.error} />
    </div>
  );
}
