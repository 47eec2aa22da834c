import { useMutation } from "@tanstack/react-query";
import { Telescope } from "lucide-react";
import { useLocation } from "wouter";
import { create } from "zustand";
import { call } from "../../api/client";
import { Button } from "../../ui/Button";
import { Checkbox, Field, TextArea } from "../../ui/Form";
import { Problem } from "../../ui/States";

const BLANK = { prompt: "", local_only: false, idempotency_key: "" };

// A look at another tab loses nothing.
const useQuestion = create(() => BLANK);

function change(part: Partial<typeof BLANK>) {
  // Sending the same question again after a failure starts no second run.
  useQuestion.setState({ ...part, idempotency_key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
}

export function Ask() {
  const [, go] = useLocation();
  const question = useQuestion();
  const start = useMutation({
    mutationFn: () => call("StartRun", { ...question, research: true }),
    onSuccess: ({ session_id }) => {
      useQuestion.setState(BLANK);
      go(`/chat/${session_id}`);
    },
  });
  const ready = Boolean(question.prompt.trim());
  const send = () => ready && !start.isPending && start.mutate();
  return (
    <div className="stack">
      <Field
        label="Ask a question"
        hint={
          question.local_only
            ? "A local model searches your library alone. Nothing leaves this machine."
            : "The model searches your library and the outside sources that are on, without asking. Every citation is checked."
        }
      >
        <TextArea
          placeholder="What does the evidence say about…"
          value={question.prompt}
          onChange={({ target }) => change({ prompt: target.value })}
          onKeyDown={(event) => {
            // Safari reports the Enter that ends a composition only by this code.
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing || event.keyCode === 229)
              return;
            event.preventDefault();
            send();
          }}
        />
      </Field>
      <div className="row wrap">
        <Button look="primary" icon={Telescope} disabled={!ready} busy={start.isPending} onClick={send}>
          Research
        </Button>
        <Checkbox checked={question.local_only} onChange={({ target }) => change({ local_only: target.checked })}>
          Local only
        </Checkbox>
        <Problem error={start.error} />
      </div>
    </div>
  );
}
