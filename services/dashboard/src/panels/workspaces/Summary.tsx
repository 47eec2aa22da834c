import { useRead } from "../../api/queries";
import { count } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";

export default function Summary() {
  return (
    <Loaded query={useRead("SummarizeWorkspaces", { limit: 1 })}>
      {({ total, failing, recent_steps, recent_undone }) => (
        <Figures
          figures={[
            ["Workspaces", count(total)],
            ["Failing checks", count(failing)],
            ["Edits, 7 days", count(recent_steps)],
            ["Undone", count(recent_undone)],
          ]}
        />
      )}
    </Loaded>
  );
}
