import { useRead } from "../../api/queries";
import { cost, count } from "../../ui/format";
import { Figures } from "../../ui/Page";
import { Loaded } from "../../ui/States";
import { failingProviders, useCatalog } from "./catalog";

export default function Summary() {
  const catalog = useCatalog();
  const usage = useRead("GetUsage", { by: "day", days: 7 });
  return (
    <Loaded query={catalog}>
      {(listed) => (
        <Loaded query={usage}>
          {({ total }) => (
            <Figures
              figures={[
                ["Models", count(listed.models.length)],
                ["Providers", count(listed.providers.length)],
                ["Failing", count(failingProviders(listed).length)],
                ["Spent in 7 days", total && cost(total)],
              ]}
            />
          )}
        </Loaded>
      )}
    </Loaded>
  );
}
