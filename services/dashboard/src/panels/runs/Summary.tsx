import { useLive } from "../../api/live";
import { useRead } from "../../api/queries";
import { Unheard } from "../../shell/Unheard";
import { count } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";

const MOST = 100;

export default function Summary() {
  const { runs, spend } = useLive();
  // The day on which the server counts runs.
  const since = `${new Date().toISOString().slice(0, 10)}T00:00:00Z`;
  const failed = useRead("ListRuns", { status: "failed", since, limit: MOST });
  const having = (...statuses: string[]) => count(runs.filter(({ status }) => statuses.includes(status)).length);
  if (!spend) return <Unheard />;
  return (
    <Loaded query={failed}>
      {(page) => (
        <Figures
          figures={[
            ["Runs today", count(spend.runs)],
            ["Failed today", `${page.runs.length}${page.next_cursor && "+"}`],
            ["Under way", having("queued", "running")],
            ["Waiting for you", having("waiting")],
          ]}
        />
      )}
    </Loaded>
  );
}
