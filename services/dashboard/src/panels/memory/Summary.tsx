import { useRead } from "../../api/queries";
import { count } from "../../ui/format";
import { Time } from "../../ui/Marks";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";

export default function Summary() {
  const preferences = useRead("ListMemories", { kind: "preference", limit: 1 }).data;
  return (
    <Loaded query={useRead("ListMemories", { limit: 1 })}>
      {({ total, memories: [latest] }) => (
        <Figures
          figures={[
            ["Facts", preferences && count(total - preferences.total)],
            ["Preferences", preferences && count(preferences.total)],
            ["Latest", latest ? <Time at={latest.created_at} /> : "None"],
          ]}
        />
      )}
    </Loaded>
  );
}
