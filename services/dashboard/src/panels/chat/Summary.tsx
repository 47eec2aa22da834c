import { useLive } from "../../api/live";
import { Unheard } from "../../shell/Unheard";
import { count } from "../../ui/format";
import { Figures } from "../../ui/Page";

export default function Summary() {
  const { runs, spend } = useLive();
  if (!spend) return <Unheard />;
  const unfinished = runs.filter((run) => !run.finished_at && !run.parent_run_id && !run.task_id);
  const waiting = unfinished.filter((run) => run.status === "waiting" && !run.waiting_for).length;
  return (
    <Figures
      figures={[
        ["Working now", count(unfinished.length - waiting)],
        ["Waiting for you", count(waiting)],
        ["Runs today", count(spend.runs)],
        ["Tokens today", count(spend.input_tokens + spend.output_tokens)],
      ]}
    />
  );
}
