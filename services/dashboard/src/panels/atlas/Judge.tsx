// An admin's disagreement with the gate: a regret, which is only recorded, or for an edition an override.
import { useState } from "react";
import type { Of } from "../../api/client";
import { useChange, useMay } from "../../api/queries";
import { Button } from "../../ui/Button";
import { Checkbox, Choices, Field, TextArea } from "../../ui/Form";
import { FormDialog } from "./parts";

interface Props {
  targetId: string;
  result: Of<"GateResult">;
}

const DECISIONS = [
  ["publish", "Worth publishing"],
  ["abstain", "Not worth it"],
] as const;

export function Judge(props: Props) {
  const [open, setOpen] = useState(false);
  // No judgement passes a red line.
  if (!useMay("admin") || props.result.decision === "stopped") return null;
  return (
    <>
      <Button onClick={() => setOpen(true)}>Disagree</Button>
      {open && <Disagree {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function Disagree({ targetId: target_id, result, onClose }: Props & { onClose: () => void }) {
  const [regret, override] = [useChange("RecordRegret"), useChange("OverrideGate")];
  const [decision, setDecision] = useState<"publish" | "abstain">(
    result.decision === "publish" ? "abstain" : "publish",
  );
  const [overriding, setOverriding] = useState(false);
  function send(field: (name: string) => string) {
    const about = { target_id, reason: field("reason") };
    if (overriding) override.mutate({ ...about, decision }, { onSuccess: onClose });
    else regret.mutate({ ...about, should_have: decision }, { onSuccess: onClose });
  }
  return (
    <FormDialog
      title="Disagree with the gate"
      verb={overriding ? "Override" : "Record a regret"}
      change={overriding ? override : regret}
      send={send}
      onClose={onClose}
    >
      <Choices label="What you hold right" value={decision} options={DECISIONS} onChange={setDecision} />
      <Field
        label="Why"
        hint="It counts towards a proposed change of the gate's weights, which never applies by itself."
      >
        <TextArea name="reason" required data-autofocus />
      </Field>
      {target_id.startsWith("edn_") && (
        <Checkbox checked={overriding} onChange={({ target }) => setOverriding(target.checked)}>
          Decide in the gate's place, for this edition as it now is
        </Checkbox>
      )}
    </FormDialog>
  );
}
