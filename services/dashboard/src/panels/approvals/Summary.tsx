import { useLive } from "../../api/live";
import { useRead } from "../../api/queries";
import { Unheard } from "../../shell/Unheard";
import { count } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { useAgentsAsking, useAsking } from "./useAsking";
import { needsReview } from "./wording";

export default function Summary() {
  const { approvals, spend } = useLive();
  const asking = [...useAsking(), ...useAgentsAsking()];
  const rules = useRead("ListRules", { limit: 500 });
  if (!spend) return <Unheard />;
  return (
    <Loaded query={rules}>
      {({ rules, next_cursor }) => (
        <Figures
          figures={[
            ["Waiting", count(approvals.length)],
            ["Need review", count(approvals.filter(needsReview).length)],
            ["Need an answer", count(asking.length)],
            ["Rules", count(rules.length) + (next_cursor && "+")],
          ]}
        />
      )}
    </Loaded>
  );
}
