import { useRead } from "../../api/queries";
import { count } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";

export default function Summary() {
  return (
    <Loaded query={useRead("ListTeammates", { limit: 1 })}>
      {({ counts }) => (
        <Figures
          figures={[
            ["People", count(Object.values(counts).reduce((sum, each) => sum + each, 0))],
            ["Approvers", count(counts.approver ?? 0)],
            ["Admins", count(counts.admin ?? 0)],
          ]}
        />
      )}
    </Loaded>
  );
}
