import { useRead } from "../../api/queries";
import { count } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";

export default function Summary() {
  const all = useRead("ListSkills", { limit: 1 });
  const skipped = useRead("ListSkills", { limit: 1, status: "skipped" });
  const open = useRead("ListCandidates", { limit: 100 });
  const query = {
    data: all.data && skipped.data && open.data && { all: all.data.total, skipped: skipped.data.total, ...open.data },
    error: all.error ?? skipped.error ?? open.error,
    refetch: () => [all, skipped, open].map((each) => each.refetch()),
  };
  return (
    <Loaded query={query}>
      {({ all, skipped, candidates, next_cursor }) => (
        <Figures
          figures={[
            ["Skills", count(all)],
            ["Skipped", count(skipped)],
            ["Candidates", count(candidates.length) + (next_cursor && "+")],
            ["To decide", count(candidates.filter(({ state }) => state === "waiting").length) + (next_cursor && "+")],
          ]}
        />
      )}
    </Loaded>
  );
}
