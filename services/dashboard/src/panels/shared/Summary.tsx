import type { Of } from "../../api/client";
import { useRead } from "../../api/queries";
import { count } from "../../ui/format";
import { Time } from "../../ui/Marks";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";

const MOST = 100;

const howMany = ({ shared, next_cursor }: Of<"ListSharedResponse">) => `${count(shared.length)}${next_cursor && "+"}`;

export default function Summary() {
  const mine = useRead("ListShared", { by_me: true, limit: MOST }).data;
  return (
    <Loaded query={useRead("ListShared", { limit: MOST })}>
      {(theirs) => (
        <Figures
          figures={[
            ["With me", howMany(theirs)],
            ["By me", mine && howMany(mine)],
            ["Latest", theirs.shared[0] ? <Time at={theirs.shared[0].shared_at} /> : "None"],
          ]}
        />
      )}
    </Loaded>
  );
}
