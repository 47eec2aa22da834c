import { useRead } from "../../api/queries";
import { count } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { ALL } from "./parts";

export default function Summary() {
  return (
    <Loaded query={useRead("ListMcpServers", { limit: ALL })}>
      {({ servers }) => (
        <Figures
          figures={[
            ["Your servers", count(servers.length)],
            ["Tools", count(servers.reduce((sum, { tools }) => sum + tools, 0))],
            ["Failed", count(servers.filter(({ state }) => state === "failed").length)],
          ]}
        />
      )}
    </Loaded>
  );
}
